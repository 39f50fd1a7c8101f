package e2e

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"testing"
)

// firmCosts holds the fields about tokens and money in a firm's JSON.
type firmCosts struct {
	Name, Outcome string
	TokensSpent   int64 `json:"tokens_spent"`
	TokensCached  int64 `json:"tokens_cached"`
	Cost          float64
	Ceiling       struct {
		Tokens int64
		Cost   float64
		Weight float64 `json:"cache_read_weight"`
	}
}

func TestFirmEndsAtItsMaxCost(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, loneCEO(""), "budget: 1M", "budget: 1M\nprices: prices.yaml\nmax_cost: $0.0001\ncheckpoint_before: admin")
	prices := filepath.Join(filepath.Dir(file), "prices.yaml")
	const price = "playbook/./own.yaml: {input: %[1]v, output: %[1]v, cache_read: 1, cache_write: %[1]v}"

	write(t, prices, fmt.Sprintf(price, 1e-5))
	dev.holdco("firm", "start", file).refused(2, "prices.yaml:1", "for a million")

	write(t, prices, fmt.Sprintf(price, 10))
	run := dev.holdco("firm", "start", file, "--wait", "--json").exits(1)
	contains(t, run.stderr, "at most 5,000,000 tokens and $0.0001", "Outcome capped: it reached its max_cost")
	f := decode[firmCosts](t, run.stdout)
	if requests := dev.events("--firm", f.Name, "--kind", "model"); f.Outcome != "capped" || f.Cost <= 0.0001 || len(requests) != 1 {
		t.Errorf("after %d requests, the firm is %+v", len(requests), f)
	}
	dev.holdco("firm", "assign", f.Name, "Go on.").refused(1, "max_cost")
	dev.holdco("firm", "rm", f.Name).ok()

	// Run the firm again with no max_cost, so that it finishes, and then fork it at twice the prices.
	parent := scriptedFirm(t, loneCEO(""), "budget: 1M", "budget: 1M\nprices: "+prices+"\ncheckpoint_before: admin")
	f = decode[firmCosts](t, dev.holdco("firm", "start", parent, "--wait", "--json").ok())
	if f.Ceiling.Cost != 50 || math.Abs(f.Cost-float64(f.TokensSpent)*10/1e6) > 1e-4 {
		t.Errorf("the firm is %+v", f)
	}
	contains(t, dev.holdco("firm", "show", f.Name).ok(), "Cost:", "at most 5,000,000 tokens and $50.00")
	write(t, prices, fmt.Sprintf(price, 20))
	contains(t, dev.holdco("firm", "fork", f.Name, "--at", "last", "--set", "prices="+prices, "--set", "max_cost=75").ok(), "at most 5,000,000 tokens and $75.00")
}

func TestJSONTellsAWeightOfZeroFromNone(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	address, token := "http://"+server.loggedAddress("http"), server.holdco("token", "create", "--role", "board").ok()
	post := func(route, body string) string {
		head, reply := server.fetch("POST", address+route, body, "Authorization", "Bearer "+token)
		if head.StatusCode != http.StatusOK {
			t.Fatalf("%s gives %s: %s", body, head.Status, reply)
		}
		return reply
	}
	spec := func(name, weight string) string {
		return fmt.Sprintf(`{"name": %q, "task": "Wait.", "budget": 1000, "defaults": {"model": "playbook/news-portal", "isolation": "namespace"}%s}`, name, weight)
	}
	for i, c := range []struct {
		written string
		want    float64
	}{{"", 0.1}, {`, "cache_read_weight": null`, 0.1}, {`, "cache_read_weight": 0`, 0}, {`, "cacheReadWeight": "0"`, 0}, {`, "cache_read_weight": 0.5`, 0.5}} {
		if f := decode[firmCosts](t, post("/v1/firms", spec(fmt.Sprint("f", i), c.written))); f.Ceiling.Weight != c.want || f.Ceiling.Tokens != 1000 {
			t.Errorf("with %q, the firm is %+v", c.written, f)
		}
	}
	// A cell's id is a digest of its settings, with the defaults filled in. So equal ids show that two weights were read as the
	// same.
	cell := func(weight string) string {
		body := `{"dry_run": true, "sweep": {"name": "s", "repeats": 1, "parallel": 1, "cells": [{"firm": ` + spec("f", weight) + `}]}}`
		return decode[struct{ Cells []struct{ ID string } }](t, post("/v1/sweeps", body)).Cells[0].ID
	}
	if unset := cell(""); unset != cell(`, "cache_read_weight": 0.1`) || unset == cell(`, "cache_read_weight": 0`) {
		t.Error("in a sweep, no weight is not 0.1, or is 0")
	}
}
