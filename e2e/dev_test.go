package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestFirmOnDev(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := filepath.Join(t.TempDir(), "firm.yaml")
	dev.holdco("firm", "init", file).ok()
	dev.holdco("firm", "init", file).refused(2, "exists already")
	f, story := dev.runFirm(file, 0)
	contains(t, story, "scripted", "grants Tomas Lind write on git", "pushes main", "Outcome goal_met")
	dev.metGoal(f, "namespace")
	contains(t, dev.holdco("firm", "mail", f.Name).ok(), "The Board's assignment", "Budget request", "Brief: The Lantern")
	eventually(t, "the ended firm gives back its sandboxes", func() bool { return len(dev.sandboxes()) == 0 })
	if left := sandboxDirs(t, dev.dir, "namespace"); len(left) > 0 {
		t.Errorf("left on the disk: %v", left)
	}
	dev.holdco("firm", "start", firmFile(t)).refused(1, "exists already", "holdco firm rm harbor-light")

	dev.stop()
	dev = local(t).devIn(dev.dir)
	dev.metGoal(dev.firm(f.Name), "namespace")

	dev.holdco("firm", "rm", f.Name).ok()
	dev.holdco("firm", "show", f.Name).refused(1, "no firm named", "holdco firm list")
	again, _ := dev.runFirm(scriptedFirm(t, loneCEO(""), "defaults:", "defaults:\n  api: openai"), 0)
	dev.metGoalAlone(again)
}

func TestJSONAPI(t *testing.T) {
	t.Parallel()
	server, _ := local(t).simulated()
	base := "http://" + server.loggedAddress("http")
	call := func(role, method, path, body string) (int, string) {
		t.Helper()
		response, text := server.fetch(method, base+path, body, "Authorization", "Bearer "+server.holdco("token", "create", "--role", role).ok())
		return response.StatusCode, text
	}
	const spec = `{"name": "by-api", "task": "Ship.", "budget": 1000000, "board": {"max_budget": 5000000},
		"defaults": {"model": "playbook/news-portal", "isolation": "namespace"}}`
	if status, text := call("viewer", http.MethodPost, "/v1/firms", spec); status != http.StatusForbidden {
		t.Errorf("a viewer started a firm: %d %s", status, text)
	}
	if status, text := call("board", http.MethodPost, "/v1/firms", spec); status != http.StatusOK {
		t.Fatalf("%d %s", status, text)
	}
	_, steps := call("viewer", http.MethodGet, "/v1/firms/by-api/steps?follow=true", "")
	contains(t, steps, "The Board founds", "Outcome goal_met")
	_, list := call("viewer", http.MethodGet, "/v1/firms", "")
	if firms := decode[[]firm](t, list); len(firms) != 1 || firms[0].Outcome != "goal_met" {
		t.Errorf("the firms are %s", list)
	}
	if response, text := server.fetch(http.MethodGet, base+"/v1/firms", ""); response.StatusCode != http.StatusUnauthorized {
		t.Errorf("with no token: %s %s", response.Status, text)
	}
	_, metrics := server.fetch(http.MethodGet, base+"/metrics", "")
	contains(t, metrics, `holdco_firms{state="goal_met"} 1`, `holdco_hosts{state="ready"} 1`, "holdco_raft_leader 1")
	for line := range strings.Lines(metrics) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "holdco_") {
			t.Errorf("a metric has no prefix: %s", line)
		}
	}
}
