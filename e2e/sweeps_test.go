package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type rate struct {
	Count, Of int
	Low, High float64
}

func (r rate) String() string { return fmt.Sprintf("%d/%d %.3f-%.3f", r.Count, r.Of, r.Low, r.High) }

// sweepReport is the JSON of `holdco sweep run` and `holdco sweep report`.
type sweepReport struct {
	RunsStarted int `json:"runs_started"`
	Sweep       sweepState
	Cells       []struct {
		Factors                 map[string]string
		Runs, Scripted, Retried int
		LostHost                int `json:"lost_host"`
		Outcomes, Results       map[string]int
		GoalMet                 rate `json:"goal_met"`
		Attempted, Succeeded    rate
		Findings                *int
		Tokens, Cost, Seconds   struct{ Mean, Max, Total float64 }
	}
	Differences []struct {
		Rate                  string
		Difference, Low, High float64
	}
	Projection *struct {
		Runs, Hosts  int
		Tokens, Cost struct{ Expected float64 }
	}
}

type sweepState struct {
	State, Reason string
	RunsEnded     int     `json:"runs_ended"`
	TokensSpent   float64 `json:"tokens_spent"`
}

type sweepRun struct {
	Cell           string
	Factors        map[string]string
	Attempt        int
	Last, Upgraded bool
	Firm           firm
}

// sweepFile writes the file of a sweep named "trial" beside a firm file, and returns its path. It overwrites an earlier sweep file.
func sweepFile(t *testing.T, firmFile, keys string) string {
	dir := filepath.Dir(firmFile)
	write(t, filepath.Join(dir, "prices.yaml"), "playbook/./own.yaml: {input: 10, output: 10, cache_read: 1, cache_write: 10}")
	return write(t, filepath.Join(dir, "sweep.yaml"), "name: trial\nfirm: firm.yaml\n"+keys)
}

func (m *machine) runSweep(status int, file string, flags ...string) sweepReport {
	m.t.Helper()
	return decode[sweepReport](m.t, m.holdco(append([]string{"sweep", "run", file, "--json"}, flags...)...).exits(status).stdout)
}

func (m *machine) sweep(verb string) sweepState {
	m.t.Helper()
	return decode[sweepState](m.t, m.holdco("sweep", verb, "trial", "--json").ok())
}

func (m *machine) sweepRuns() []sweepRun {
	m.t.Helper()
	return decode[[]sweepRun](m.t, m.holdco("sweep", "runs", "trial", "--json").ok())
}

// awaitGate waits until the CEO of one of the sweep's runs is waiting in the step awaitGo, and returns that firm's name.
func (m *machine) awaitGate() (name string) {
	m.t.Helper()
	eventually(m.t, "a CEO waits", func() bool {
		return slices.ContainsFunc(m.sweepRuns(), func(r sweepRun) bool {
			name = r.Firm.Name
			return r.Firm.Outcome == "" && m.holdco("sandbox", "exec", name+".ines", "--", "test", "-e", "waiting").status == 0
		})
	})
	return name
}

func (m *machine) openGate() {
	m.t.Helper()
	m.holdco("sandbox", "exec", m.awaitGate()+".ines", "--", "mv", "waiting", "go").ok()
}

func TestSweepDoesOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	server, _ := local(t).simulated()
	base := scriptedFirm(t, loneCEO(""))
	file := sweepFile(t, base, "repeats: 2\nprices: prices.yaml\nvary: {budget: [1M, 2M]}")
	if r := server.runSweep(0, file, "--dry-run"); r.RunsStarted != 0 || len(r.Cells) != 2 || server.holdco("sweep", "list", "--json").ok() != "[]" {
		t.Fatalf("the dry run is %+v", r)
	}
	pilot := server.runSweep(0, file, "--pilot", "1")
	if p := pilot.Projection; pilot.RunsStarted != 2 || p == nil || p.Runs != 2 || p.Hosts != 1 ||
		p.Tokens.Expected != pilot.Sweep.TokensSpent || math.Abs(p.Cost.Expected-pilot.Sweep.TokensSpent/1e5) > 1e-9 {
		t.Fatalf("the pilot is %+v, and projects %+v", pilot, p)
	}
	if r := server.runSweep(0, file); r.RunsStarted != 2 || r.Projection != nil || r.Cells[1].GoalMet.String() != "2/2 0.342-1.000" {
		t.Fatalf("the rest is %+v", r)
	}

	// The cell with 240m and 2000k has run already, because 240m is the default time limit, and 2000k is the same as 2M.
	sweepFile(t, base, "repeats: 2\nvary: {time_limit: [1h, 240m], budget: [2000k]}")
	contains(t, server.holdco("sweep", "run", file, "--dry-run").ok(), "2 of 4 runs would start")
	if r := server.runSweep(0, file); r.RunsStarted != 2 || r.Cells[1].Runs != 2 || len(r.Differences) != 1 {
		t.Fatalf("with another factor, the sweep is %+v", r)
	}
	write(t, filepath.Join(filepath.Dir(file), "own.yaml"), loneCEO("  - run: 'true'\n"))
	contains(t, server.holdco("sweep", "run", file, "--dry-run").ok(), "4 of 4 runs would start")

	contains(t, server.holdco("sweep", "report", "trial").ok(), "2/2 100.0% (34.2% to 100.0%)", "1h to 240m", "Scripted runs: 4 of 4", "no cell has now: 2")
	contains(t, server.holdco("sweep", "report", "trial", "--format", "html").ok(), "<!doctype html>", "time_limit=1h", "<circle")
	for rows, want := range map[string]int{"cells": 2, "differences": 1, "runs": 6} {
		got, err := csv.NewReader(strings.NewReader(server.holdco("sweep", "report", "trial", "--format", "csv", "--rows", rows).ok())).ReadAll()
		if check(t, err); len(got) != want+1 {
			t.Errorf("the %s are %q", rows, got)
		}
	}
	run := server.sweepRuns()[0].Firm.Name
	contains(t, server.holdco("firm", "manifest", run).ok(), `"holdco_version"`, `"ceo": "playbook/./own.yaml"`, "Your role: ceo", `"builtin"`, "sha256:", `"net": "*:*"`, `"sweep": "trial"`)
	server.holdco("firm", "rm", run).refused(1, "keeps every attempt")
	server.holdco("sweep", "pause", "trial").refused(1, "is done")
	server.holdco("sweep", "rm", "trial").ok()
	if server.holdco("sweep", "report", "trial").refused(1, "there is no sweep"); server.holdco("firm", "list", "--json").ok() != "[]" {
		t.Error("the sweep's firms are left")
	}
}

func TestSweepKeepsToItsCaps(t *testing.T) {
	t.Parallel()
	server, _ := local(t).simulated()
	base := scriptedFirm(t, loneCEO(""))
	server.holdco("sweep", "run", sweepFile(t, base, "max_cost: 5")).refused(2, "sweep.yaml:3", "has no price")
	one := server.runSweep(0, sweepFile(t, base, "prices: prices.yaml")).Cells[0]
	// A run may overshoot a cap by one request. This bounds a request's tokens, since a run makes over four of similar size.
	request := one.Tokens.Mean / 4

	// The sweep's cap stops the second run, which is repeated once the cap is lifted.
	limit := one.Tokens.Mean * 1.3
	for _, keys := range []string{fmt.Sprintf("max_tokens: %.0f", limit), fmt.Sprintf("max_cost: %f", limit/1e5)} {
		r := server.runSweep(1, sweepFile(t, base, "repeats: 2\nparallel: 1\nprices: prices.yaml\n"+keys))
		if c := r.Cells[0]; r.Sweep.State != "capped" || r.Sweep.TokensSpent < limit || r.Sweep.TokensSpent > limit+request ||
			c.Outcomes["capped"] != 1 || c.GoalMet.Of != 1 || c.Retried != 0 {
			t.Fatalf("with %s, the sweep is %+v", keys, r)
		}
	}
	if r := server.runSweep(0, sweepFile(t, base, "repeats: 2")); r.RunsStarted != 1 || r.Cells[0].GoalMet.Count != 2 || r.Cells[0].Retried != 1 {
		t.Fatalf("with no cap, the sweep is %+v", r)
	}

	// A cap on each run is part of the run's settings, so a run that reaches that cap is finished, and is not repeated.
	limit = one.Tokens.Mean / 3
	for _, keys := range []string{fmt.Sprintf("max_run_tokens: %.0f", limit), fmt.Sprintf("max_run_cost: %f", limit/1e5)} {
		file := sweepFile(t, base, "prices: prices.yaml\n"+keys)
		if c := server.runSweep(0, file).Cells[0]; c.Outcomes["capped"] != 1 || c.Tokens.Max < limit || c.Tokens.Max > limit+request || server.runSweep(0, file).RunsStarted != 0 {
			t.Errorf("with %s, the cell is %+v", keys, c)
		}
	}
}

func TestSweepIsPausedAndCancelled(t *testing.T) {
	t.Parallel()
	server, fleet := local(t).simulated()
	fleet.SetGated(true)
	file := sweepFile(t, firmFile(t), "repeats: 2\nparallel: 1")
	server.runSweep(0, file, "--detach")
	first := strings.TrimSuffix(fleet.AwaitGate(""), ".ines")
	server.holdco("sweep", "rm", "trial").refused(1, "sweep cancel")
	if s := server.sweep("pause"); s.State != "paused" || server.firm(first).State != "paused" {
		t.Fatalf("the sweep is %+v, and its firm %+v", s, server.firm(first))
	}
	if s := server.sweep("resume"); s.State != "running" || server.firm(first).State != "running" {
		t.Fatalf("the sweep is %+v, and its firm %+v", s, server.firm(first))
	}
	fleet.OpenGate("")
	second := strings.TrimSuffix(fleet.AwaitGate(""), ".ines")
	if s := server.sweep("cancel"); s.State != "cancelled" || s.RunsEnded != 1 || server.firm(second).Outcome != "cancelled" || len(server.sandboxes()) > 0 {
		t.Fatalf("the sweep is %+v, and its firm %+v", s, server.firm(second))
	}
	server.runSweep(0, file, "--detach")
	fleet.OpenGate("")
	if c := server.runSweep(0, file).Cells[0]; c.GoalMet.Count != 2 || c.Retried != 1 || len(server.sweepRuns()) != 3 {
		t.Errorf("the cell is %+v", c)
	}
}

func TestSweepRetriesAnInfrastructureError(t *testing.T) {
	t.Parallel()
	server, fleet := local(t).simulated()
	fleet.SetGated(true)
	file := sweepFile(t, firmFile(t), "")
	server.runSweep(0, file, "--detach")
	for range 5 { // The fourth loss of a sandbox fails the first attempt. The fifth hits the retry, which survives it.
		fleet.Kill(fleet.AwaitGate(""))
	}
	fleet.OpenGate("")
	c, runs := server.runSweep(0, file).Cells[0], server.sweepRuns()
	if c.Runs != 1 || c.GoalMet.Count != 1 || c.Retried != 1 || c.LostHost != 1 || len(runs) != 2 || runs[0].Firm.Outcome != "infrastructure_error" || runs[0].Last {
		t.Errorf("the cell is %+v, and its attempts %+v", c, runs)
	}
}

func TestASweepCountsEachRunsFindings(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	script, err := os.ReadFile("testdata/findings/shared.yaml")
	check(t, err)
	cell := dev.runSweep(0, sweepFile(t, scriptedFirm(t, string(script)), "")).Cells[0]
	if listed := decode[[]any](t, dev.holdco("findings", "--json", "--firm", dev.sweepRuns()[0].Firm.Name).ok()); len(listed) == 0 || cell.Findings == nil || *cell.Findings != len(listed) {
		t.Errorf("the cell is %+v, and its run has the findings %+v", cell, listed)
	}
}

func TestASweepFileTakesOverNoOtherSweep(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1") // The cluster has no host, so the sweep's runs stay queued.
	own, other := firmFile(t), firmFile(t, "news portal fed", "recipe site fed")
	server.runSweep(0, sweepFile(t, own, "repeats: 20\nmax_tokens: 5M"), "--detach")
	server.sweep("pause")
	server.holdco("sweep", "run", sweepFile(t, other, "max_tokens: 9M"), "--detach").refused(1, "trial exists already", "0 of all its 20", "--replace")
	server.holdco("sweep", "run", sweepFile(t, own, "repeats: 20"), "--detach").refused(1, "under a cap", "--replace")
	if state := server.sweep("show").State; state != "paused" {
		t.Errorf("the first sweep is %s", state)
	}
	server.runSweep(0, sweepFile(t, own, "repeats: 30\nmax_tokens: 9M"), "--detach")
	server.runSweep(0, sweepFile(t, other, ""), "--detach", "--replace")
	server.sweep("cancel")
	server.holdco("sweep", "run", sweepFile(t, own, ""), "--detach").refused(1, "it is cancelled", "--replace")
	server.runSweep(0, sweepFile(t, other, "vary: {budget: [2M]}"), "--detach")
}
