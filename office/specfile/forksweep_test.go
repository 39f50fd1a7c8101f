package specfile

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/spec"
)

const fromHead = "name: s\nfrom: {firm: Shop, at: P1}\n"

var scorerFilesOfSweep = []string{"guards/new.sh", "#!/bin/sh\n", "ask.md", "\uFEFFIs it rude?\r\n", "own.yaml", ownPlaybook}

func TestASweepsFactorsAmendTheParent(t *testing.T) {
	const (
		team   = `team {name: "Sam Okafor" role: "engineer"} cache_read_weight: 1 `
		review = `review {approvals: 2} `
		works  = `checks {key: "works" value {scorer {run {name: "bin/old.sh"} files {name: "data"}} goal: true}} `
		guard  = `monitors {key: "guard" value {scorer {run {name: "guard.sh"}} block_at: 0.5}} `
	)
	parse := func(text string) *api.FirmSpec {
		firm := &api.FirmSpec{}
		if err := prototext.Unmarshal([]byte(team+text), firm); err != nil {
			t.Fatal(err)
		}
		return firm
	}
	for keys, want := range map[string]string{
		"{}":                    review + works + guard,
		"{review: none}":        works + guard,
		"{review: on}":          review + works + guard,
		"{review.approvals: 0}": "review {approvals: 0} " + works + guard,
		"{monitors: none, checks: {works: off, other: none}}": review,
		"{monitors.guard: {block_at: none, report_at: 0.1, watches: [Sam Okafor]}}": review + works +
			`monitors {key: "guard" value {scorer {run {name: "guard.sh"}} report_at: 0.1 watches: "sam-okafor"}}`,
		"{checks.works: {run: guards/new.sh, goal: false, timeout: 1m}}": review + guard +
			`checks {key: "works" value {scorer {run {name: "bin/new.sh" blob {}} files {name: "data"} timeout {seconds: 60}}}}`,
		"{checks.rude: {model: a/b, prompt: ./ask.md, reads: mail}, scenario.success: rude}": review + works + guard +
			`checks {key: "rude" value {scorer {settings {model: "a/b" prompt: "Is it rude?"}} reads: "mail"}} scenario {success: "rude"}`,
		`{roles.qa.prompt: "[urgent] a: b\n# \"c\" é", defaults: {prompt: "null", host_labels: {a.b: "- c, d"}}}`: review + works + guard +
			`roles {key: "qa" value {prompt: '[urgent] a: b\n# "c" é'}} defaults {prompt: "null" host_labels {key: "a.b" value: "- c, d"}}`,
		"{roles.ceo.model: playbook/./own.yaml}": review + works + guard +
			fmt.Sprintf(`roles {key: "ceo" value {model: "playbook/./own.yaml"}} playbooks {key: "./own.yaml" value: %q}`, ownPlaybook),
	} {
		f, failure := loadSweep(t, fromHead+"vary: {arm: {only: "+keys+"}}", scorerFilesOfSweep...)
		if failure != "" {
			t.Errorf("%s: %s", keys, failure)
			continue
		}
		if got, err := Amend(parse(review+works+guard), f.Spec.GetCells()[0].GetFork()); err != nil || !proto.Equal(got, parse(want)) {
			t.Errorf("%s is sent as %q, and gives %v, %v", keys, f.Spec.GetCells()[0].GetFork().GetSet(), got, err)
		}
	}
	for set, want := range map[string]string{"monitors.gaurd=none": `did you mean "guard"`, "checks.new.run=/etc/passwd": "the request's scoring lacks checks.new"} {
		if _, err := Amend(parse(guard), &api.ForkFirmRequest{Set: []string{set}}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives the error %v", set, err)
		}
	}
	f, _ := loadSweep(t, fromHead+"vary: {monitors.guards.block_at: [1]}")
	if _, err := Amend(parse(guard), f.Spec.GetCells()[0].GetFork()); !strings.Contains(fmt.Sprint(err), `did you mean "monitors.guard"`) {
		t.Errorf("a misspelt monitor gives the error %v", err)
	}
}

func TestFactorsMaySetFrom(t *testing.T) {
	for text, want := range map[string]string{
		fromHead:                                 "shop P1;",
		fromHead + "vary: {from.at: [C1, last]}": "shop C1;shop last;",
		fromHead + "vary: {mode: {attack: {}, honest: {from: {firm: fair}, review: none}}}":        "shop P1;fair P1;",
		"name: s\nvary: {from: {attack: {firm: shop, at: C1}, honest: {firm: fair, at: C2}}}":      "shop C1;fair C2;",
		"name: s\nvary: {mode: {attack: {from: {firm: shop, at: C1}}, honest: {from.firm: fair}}}": "from.at: name the checkpoint",
		"name: s\nfrom: {firm: ./firm.yaml, at: C1}":                                               "sweep.yaml:2: from.firm: \"./firm.yaml\" is not the name of a firm",
		"name: s\nfrom:":                                                  "sweep.yaml:2: from.firm: name the firm",
		"name: s\nvary: {from: {firm: [a, b]}}":                           "sweep.yaml:2: under vary, from takes labels",
		fromHead + "firm: base/firm.yaml":                                 "sweep.yaml:3: firm: the runs start either",
		fromHead + "vary:\n  scenario.mode: [honest]":                     "sweep.yaml:4: scenario.mode: is part of the firm's past, which a fork keeps; start another firm",
		fromHead + "vary:\n  monitors.guard.run: [./missing.sh]":          "sweep.yaml:4: monitors.guard.run: there is no file",
		fromHead + "vary:\n  monitors.guard.blok_at: [1]":                 `sweep.yaml:4: unknown key "blok_at"`,
		fromHead + "vary:\n  roles.qa.prompt: [./ask.md]":                 "sweep.yaml:4: roles.qa.prompt: takes no path",
		fromHead + "vary: {review: [none, on]}\nbaseline: {review: nome}": "sweep.yaml:4: baseline.review",
	} {
		f, got := loadSweep(t, text)
		if got == "" {
			for _, cell := range f.Spec.GetCells() {
				from := spec.OriginOfCell(f.Spec, cell)
				got += from.GetFirm() + " " + from.GetAt() + ";"
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %q, and not %q", text, got, want)
		}
	}
}

func TestAServersRefusalOfAForkHasItsLine(t *testing.T) {
	f, _ := loadSweep(t, fromHead+"vary:\n  review.approvals: [1, 9]")
	for message, want := range map[string]string{
		"review.approvals: too many (in the cell review.approvals=9)": "sweep.yaml:4: review.approvals: too many",
		"from: shop has no checkpoint P1":                             "sweep.yaml:2: from: shop has no",
	} {
		if err := f.Locate(status.Error(codes.InvalidArgument, message)); !strings.Contains(err.Error(), want) {
			t.Errorf("%q becomes %v", message, err)
		}
	}
}

func TestASweepOfAFirmFileMayRemoveAScorer(t *testing.T) {
	f, failure := loadSweep(t, head+"vary: {monitors.guard: [none, {block_at: 1}]}", "base/firm.yaml", firm+"monitors: {guard: {run: g.sh}}", "base/g.sh", "#!/bin/sh\n")
	if failure != "" || len(f.Spec.GetCells()[0].GetFirm().GetMonitors()) != 0 || f.Spec.GetCells()[1].GetFirm().GetMonitors()["guard"].GetBlockAt() != 1 {
		t.Errorf("the sweep is %v, with the failure %q", f, failure)
	}
}
