package foreman

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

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
	// These limit what a guest can put in the record in one turn by claiming to have made tool calls.
	maxClaims    = 2000
	maxClaimText = 4000
	maxClaimName = 128

	defaultShellSeconds = 600
	// A harness counts as hung after a silence of its longest shell command plus hangMargin, unless its role sets another limit.
	hangMargin = 2 * time.Minute
)

// turnRunner runs a worker's turns in its harness, for one session (one opening of the sandbox's channel).
type turnRunner struct {
	*worker
	guest *channel.Client
	tools *toolHandler
	// process is the harness, which is kept running between turns. processSettings is what it was started with.
	process         *harnessProcess
	processSettings string
	// selfInflicted is whether the last turn failed because of the worker's own commands.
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

func (r *turnRunner) settings(brief *officerpc.Brief) harnessrpc.Turn {
	s, routing := brief.GetSettings(), brief.GetSettings().GetRouting()
	provider, _, _ := strings.Cut(s.GetModel(), "/")
	t := harnessrpc.Turn{System: brief.GetSystem(), Harness: cmp.Or(s.GetHarness(), models.Builtin), Handbook: brief.GetHandbook(),
		Provider: provider, API: brief.GetApi(), BaseURL: brief.GetBaseUrl(), Model: brief.GetModel(), KeyEnv: brief.GetKeyEnv(),
		Shell: slices.Contains(r.Profile.GetPermit(), "model-shell"), ShellSeconds: float64(r.Profile.GetShellTimeoutSeconds()),
		Effort: s.GetEffort(), ContextWindow: s.GetContextWindow(), MaxOutput: s.GetMaxOutput(),
		Routing: harnessrpc.Routing{Order: routing.GetProviders(), Quantizations: routing.GetQuantizations(), AllowFallbacks: routing.GetAllowFallbacks()}}
	if s != nil {
		t.Temperature = s.Temperature
	}
	if base, err := url.Parse(t.BaseURL); err == nil {
		t.Subscription = strings.HasPrefix(strings.TrimSpace(r.Secret(base.Hostname())), prompt.SubscriptionPrefix)
	}
	return t
}

// runTurn has the harness run one turn, and returns why the turn failed, if it did. An error means that the session is over.
func (r *turnRunner) runTurn(ctx context.Context, brief *officerpc.Brief, turn *officerpc.Turn) (failure string, err error) {
	t := r.settings(brief)
	// A harness reads its system prompt, its tools and its key only as it starts, so it is restarted if they change.
	now := fmt.Sprint(t.System, t.Handbook, t.Subscription, brief.GetSettings(), brief.GetTools())
	if r.process != nil && (now != r.processSettings || !r.process.drainAndCheckAlive()) {
		r.stop()
	}
	if r.process == nil {
		r.process, r.processSettings = startHarness(ctx, r.guest, r.gitEnv(brief)), now
	}
	began := events.Turn{State: events.Began, Number: turn.GetNumber(), Harness: t.Harness, Model: brief.GetSettings().GetModel(), Prompt: turn.GetPrompt(),
		Founded: brief.GetFoundedAt().AsTime()}
	r.Record(began)
	t.Number, t.Prompt = int(turn.GetNumber()), turn.GetPrompt()
	once := t.Harness == models.Builtin // This harness starts quickly, so an idle worker need not keep it in memory.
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
		r.process = startHarness(ctx, r.guest, nil) // Given no turn, a harness only kills the processes that the last one left.
		r.stop()
	} else if once {
		r.stop()
	}
	return failure, err
}

// awaitTurnEnd records what the harness claims until its turn ends, or until it has been silent for limit.
func (r *turnRunner) awaitTurnEnd(limit time.Duration) (ending, failure string) {
	r.selfInflicted, r.neverRan = false, false
	// A kill for lack of memory looks like one by the worker's own command, so the worker isn't blamed if there was such a kill.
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
				r.selfInflicted = false // The worker may have stopped the harness, but the harness may also have a bug.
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
