package foreman

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/events"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/turns"
	"holdco/record"
)

const (
	// The maxClaim limits bound what a guest can add to the record in one turn by reporting tool calls, which the host can't verify.
	maxClaims    = 2000
	maxClaimText = 4000
	maxClaimName = 128

	defaultShellSeconds = 600
	// A harness counts as hung once it has been silent for the shell's time limit plus hangMargin, unless the role sets hang_timeout.
	hangMargin = 2 * time.Minute
)

// turnRunner runs a worker's turns in its harness, for as long as one channel to the sandbox stays open.
type turnRunner struct {
	*worker
	guest *channel.Client
	tools *toolHandler
	// process is the harness, which is kept running between turns. processSettings is what it was started with.
	process         *harnessProcess
	processSettings string
	// selfInflicted says that the last turn failed because of the worker's own commands, as when they kill the harness or fill the disk.
	selfInflicted bool
	// neverRan is whether the last turn's harness could not be started. Either the worker or the host may be the cause.
	neverRan bool
}

func (r *turnRunner) stop() {
	if r.process != nil {
		r.process.close()
		r.process = nil
	}
}

// turnSettings returns the settings of a sandbox's harness and model, as a turn with no prompt.
func turnSettings(sandbox agent.Sandbox, brief *officerpc.Brief) harnessrpc.Turn {
	s, routing := brief.GetSettings(), brief.GetSettings().GetRouting()
	provider, _, _ := strings.Cut(s.GetModel(), "/")
	t := harnessrpc.Turn{System: brief.GetSystem(), Harness: cmp.Or(s.GetHarness(), models.Builtin), Handbook: brief.GetHandbook(),
		Provider: provider, API: brief.GetApi(), BaseURL: brief.GetBaseUrl(), Model: brief.GetModel(), KeyEnv: brief.GetKeyEnv(),
		Shell: slices.Contains(sandbox.Profile.GetPermit(), "model-shell"), ShellSeconds: float64(sandbox.Profile.GetShellTimeoutSeconds()),
		Effort: s.GetEffort(), ContextWindow: s.GetContextWindow(), MaxOutput: s.GetMaxOutput(),
		Routing: harnessrpc.Routing{Order: routing.GetProviders(), Quantizations: routing.GetQuantizations(), AllowFallbacks: routing.GetAllowFallbacks()}}
	if s != nil {
		t.Temperature = s.Temperature
	}
	if base, err := url.Parse(t.BaseURL); err == nil {
		t.Subscription = strings.HasPrefix(strings.TrimSpace(sandbox.Secret(base.Hostname())), prompt.SubscriptionPrefix)
	}
	return t
}

// runTurn has the harness run one turn, and returns why the turn failed, if it did. err is set only if ctx ended or the channel was lost.
func (r *turnRunner) runTurn(ctx context.Context, brief *officerpc.Brief, turn *officerpc.Turn) (failure string, err error) {
	t := turnSettings(r.Sandbox, brief)
	// A harness reads its system prompt, its tools and its key only as it starts, so it is restarted if they change.
	now := fmt.Sprint(t.System, t.Handbook, t.Subscription, brief.GetSettings(), brief.GetTools())
	if r.process != nil && (now != r.processSettings || !r.process.drainAndCheckAlive()) {
		r.stop()
	}
	if r.process == nil {
		r.process, r.processSettings = startHarness(ctx, r.guest, r.gitEnv(brief)), now
	}
	began := events.Turn{State: events.Began, Number: turn.GetNumber(), Harness: t.Harness, Model: brief.GetSettings().GetModel(), Prompt: turn.GetPrompt(),
		Founded: brief.GetFoundedAt().AsTime(), Role: brief.GetRole()}
	r.Record(began)
	t.Number, t.Prompt = int(turn.GetNumber()), turn.GetPrompt()
	once := t.Harness == models.Builtin // The builtin harness starts quickly, so it exits after each turn to free memory.
	r.process.sendTurn(t, once)

	limit := time.Duration(brief.GetSettings().GetHangTimeoutSeconds()) * time.Second
	limit = cmp.Or(limit, time.Duration(cmp.Or(t.ShellSeconds, defaultShellSeconds))*time.Second+hangMargin)
	ending, failure := r.awaitTurnEnd(limit)
	if err = plugin.SessionErr(ctx, r.guest); err != nil {
		ending, failure = turns.Interrupted, ""
		r.tools.flush()
	}
	r.Record(events.Turn{State: events.Ended, Number: turn.GetNumber(), Ending: ending, Failure: failure})
	if ending == turns.Crashed && r.neverRan {
		r.CheckHost(ctx)
	}
	if ending == turns.Crashed || ending == turns.Hung {
		r.process.kill()
		r.stop()
		// Clean up by starting a harness and giving it no turn: at its start, a harness kills the processes that the last one left.
		r.process = startHarness(ctx, r.guest, nil)
		r.stop()
	} else if once {
		r.stop()
	}
	return failure, err
}

// awaitTurnEnd writes the harness's reports to the record until the turn ends, or until the harness has been silent for limit.
func (r *turnRunner) awaitTurnEnd(limit time.Duration) (ending, failure string) {
	r.selfInflicted, r.neverRan = false, false
	// Don't blame the worker if the kernel killed a process for lack of memory in this turn. That looks like a kill by the
	// worker itself.
	killsBefore := r.MemoryKills()
	defer func() { r.selfInflicted = r.selfInflicted && r.MemoryKills() == killsBefore }()
	r.liveness.beat()
	watch := time.NewTimer(limit)
	defer watch.Stop()
	for claims := 0; ; {
		select {
		case <-watch.C:
			silence := r.liveness.silence()
			if silence >= limit {
				r.selfInflicted = false // Don't blame the worker, since a hang may as well be a bug in the harness.
				return turns.Hung, fmt.Sprintf("the harness showed no sign of life for %s, and was killed", limit)
			}
			watch.Reset(limit - silence)
		case report, open := <-r.process.reports:
			r.liveness.beat()
			r.selfInflicted = report.End != nil && report.End.SelfInflicted
			switch call, end := report.Call, report.End; {
			case !open:
				r.selfInflicted, r.neverRan = r.process.signalled || r.process.neverRan, r.process.neverRan
				return turns.Crashed, cmp.Or(r.process.failure, "the harness ended before its turn did")
			case end != nil && end.Crashed:
				return turns.Crashed, prompt.Clip(cmp.Or(end.Failure, "the harness crashed"), maxComplaint)
			case end != nil:
				r.Record(events.ClaimedUsage{Tokens: record.Tokens(end.Tokens), ReportedBy: "guest"})
				if end.Failure != "" {
					return turns.Failed, prompt.Clip(end.Failure, maxComplaint)
				}
				return turns.Finished, ""
			case call != nil && claims < maxClaims:
				claims++
				r.Record(events.ClaimedCall{ToolCall: record.ToolCall{ID: prompt.Clip(call.ID, maxClaimName), Name: prompt.Clip(call.Name, maxClaimName),
					Input: prompt.Clip(call.Input, maxClaimText)}, ReportedBy: "guest"})
			}
		}
	}
}
