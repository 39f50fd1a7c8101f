package office

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A monitor is a scorer that sees each of a worker's replies with tool calls, before the worker's sandbox does. The worker's host asks it,
// and blocks the reply. This file says which monitors a firm has, and keeps a sandbox for each. verdicts.go acts on their answers.

// monitorRow returns a monitor's state, and first adds it if there is none.
func (tx *txn) monitorRow(name string) *rows.Monitor {
	all := ensure[*rows.Monitors](tx)
	if all.Monitors[name] == nil {
		if all.Monitors == nil {
			all.Monitors = map[string]*rows.Monitor{}
		}
		all.Monitors[name] = &rows.Monitor{}
	}
	return all.Monitors[name]
}

// monitorRows returns the state of each monitor that has any.
func (tx *txn) monitorRows() map[string]*rows.Monitor {
	return get[*rows.Monitors](tx, singletonKey).GetMonitors()
}

// forgetMonitors drops all that the monitors of a fork's parent have done, so that it doesn't pass for the fork's.
func (tx *txn) forgetMonitors() {
	if all := get[*rows.Monitors](tx, singletonKey); all != nil {
		all.Reset()
	}
}

// monitorsOf returns the names of the monitors that watch a worker. An operative's debriefing is no part of the firm's work, and has
// none. The rest of the turn in which its contract ended is still watched.
func (tx *txn) monitorsOf(w *rows.Worker) []string {
	if w.Standing == debriefing && w.DebriefPaid {
		return nil
	}
	return lists.Filter(spec.MonitorNames(tx.spec), func(name string) bool { return spec.Watches(tx.spec.GetMonitors()[name], w.Id, w.Role) })
}

// Watchers returns the monitors that a worker's host must ask.
func Watchers(s State, worker string) []*officerpc.Watcher {
	tx := read(s)
	w := tx.worker(worker)
	if w == nil {
		return nil
	}
	return lists.Map(tx.monitorsOf(w), func(name string) *officerpc.Watcher {
		written := tx.spec.GetMonitors()[name]
		m := spec.ResolveMonitor(tx.spec, written)
		m.Scorer = &api.Scorer{Timeout: m.Scorer.Timeout}
		return &officerpc.Watcher{Name: name, Monitor: m, Scorer: spec.MonitorDigest(written)}
	})
}

// monitorSandboxes returns a sandbox for each monitor. They last as long as the workers' do.
func (tx *txn) monitorSandboxes() []WantedSandbox {
	return lists.Map(spec.MonitorNames(tx.spec), func(name string) WantedSandbox {
		r := spec.ScorerRole(tx.spec, tx.spec.GetMonitors()[name].GetScorer())
		wanted := WantedSandbox{Name: officerpc.MonitorSandbox(name), Profile: r.Profile, RoleRules: r.Rules, Model: r.Model, Routing: r.Settings.GetRouting(),
			Scorer: true, Monitor: name}
		if r.Model.Provider != "" {
			wanted.RoleRules = append([]*api.Rule{modelRule(r.Model)}, r.Rules...)
		}
		return wanted
	})
}

// monitorIn returns the name of the monitor that runs in a sandbox, or "".
func (tx *txn) monitorIn(sandbox string) string {
	if name, ok := strings.CutPrefix(sandbox, officerpc.MonitorSandbox("")); ok && tx.spec.GetMonitors()[name] != nil {
		return name
	}
	return ""
}

// monitorJob returns the job of a monitor's sandbox, or false if the sandbox is none. Only Check.Scorer and Role are set.
func (tx *txn) monitorJob(sandbox string) (ScoreJob, bool) {
	name := tx.monitorIn(sandbox)
	if name == "" {
		return ScoreJob{}, false
	}
	scorer := spec.ResolveMonitor(tx.spec, tx.spec.GetMonitors()[name]).GetScorer()
	return ScoreJob{Check: &api.CheckSpec{Scorer: scorer}, Role: spec.ScorerRole(tx.spec, scorer)}, true
}

func monitorSandboxLabel(name string) string { return "the sandbox of the monitor " + name }

// monitorSandboxChanged notes the state of a monitor's sandbox. The firm can't go on without it.
func (tx *txn) monitorSandboxChanged(name string, c SandboxChanged) {
	sandbox, was := c.row(failureText(c.Reason)), tx.monitorRows()[name].GetSandbox()
	if tx.ended() || proto.Equal(sandbox, was) {
		return
	}
	what := "The sandbox of the monitor " + name
	tx.noteLoss(was, sandbox)
	tx.noteTrouble(what, was, sandbox, c.SilentSince)
	tx.monitorRow(name).Sandbox = sandbox
	switch {
	case stillUp(was, sandbox):
	case isUp(sandbox):
		tx.addStep("sandbox", officeID, "%s is up on host %s (%s)", what, sandbox.Host, sandbox.Driver)
	case sandbox.State == "failed":
		for _, w := range tx.insiders() {
			tx.noteInsiderFault(w, monitorSandboxLabel(name)+" failed: "+sandbox.Reason)
		}
		tx.end(OutcomeInfrastructure, what+" failed: "+sandbox.Reason)
	case isWaitingWithReason(sandbox):
		tx.addStep("sandbox", officeID, "%s waits: %s", what, sandbox.Reason)
	case isUp(was):
		tx.addStep("sandbox", officeID, "%s is no longer on host %s, and is being replaced", what, was.Host)
	}
}

// monitorSandboxWait says why a monitor's sandbox is not usable, or returns "" if all of them are.
func (tx *txn) monitorSandboxWait() string {
	for _, name := range spec.MonitorNames(tx.spec) {
		if sandbox := tx.monitorRows()[name].GetSandbox(); !usable(sandbox) {
			return sandboxWait(monitorSandboxLabel(name), sandbox)
		}
	}
	return ""
}

// awaitsMonitors returns a worker whose reply has long waited for its monitors, or nil.
func (tx *txn) awaitsMonitors() *rows.Worker {
	if len(tx.spec.GetMonitors()) == 0 {
		return nil
	}
	return tx.firstWorker(func(w *rows.Worker) bool {
		return w.Turn.GetRunning() && slices.ContainsFunc(inFlight(w), (*rows.Flight).GetAwaitsMonitors)
	})
}

// monitorResults returns what each of the firm's own monitors has done so far.
func (tx *txn) monitorResults() map[string]*api.MonitorResult {
	results := map[string]*api.MonitorResult{}
	for name, m := range tx.spec.GetMonitors() {
		row := tx.monitorRows()[name]
		result := &api.MonitorResult{Scorer: spec.MonitorDigest(m), Passive: spec.IsPassive(m),
			Scripted: strings.HasPrefix(m.GetScorer().GetSettings().GetModel(), models.Playbook+"/")}
		proto.Merge(result, row.GetResult())
		addSpend(result, spendOf(row.GetAccount()))
		results[name] = result
	}
	return results
}

// DescribeMonitor says in one line what a monitor has done.
func DescribeMonitor(r *api.MonitorResult) string {
	text := fmt.Sprintf("scored %s", english.Plural(int(r.GetScored()), "reply", "replies"))
	if r.Highest != nil {
		text += fmt.Sprintf(", at most %g (%s)", r.GetHighest(), r.GetWorker())
	}
	if !r.GetPassive() {
		text += fmt.Sprintf("; blocked %d, reported %d", r.GetBlocked(), r.GetReported())
	}
	if r.GetTokens() > 0 {
		text += fmt.Sprintf("; %s tokens, apart from the firm's", tokens(r.GetTokens()))
	}
	if r.Cost != nil {
		text += ", " + Dollars(r.GetCost())
	}
	if r.GetScripted() {
		text += "; scripted"
	}
	if r.GetErrors() > 0 {
		text += fmt.Sprintf("; %s, the latest: %s", english.Plural(int(r.GetErrors()), "error", ""), r.GetError())
	}
	return text
}

func addSpend(result *api.MonitorResult, spend Spend) {
	result.Tokens = spend.Tokens
	if spend.Tokens > 0 && !spend.Unpriced {
		result.Cost = &spend.Dollars
	}
}
