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
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/turns"
)

const (
	// maxClaims and maxClaimText bound what a guest can put in the record, in one turn, by saying that it made calls.
	maxClaims    = 2000
	maxClaimText = 4000
	maxClaimName = 128

	usualShellSeconds = 600
	// hangMargin is added to the longest that a shell command may take.
	hangMargin = 2 * time.Minute
)

// driver gives a worker's harness its turns, for one session.
type driver struct {
	*worker
	guest *channel.Client
	clerk *clerk
	// kept is the process that holds an agent program, between turns, and keptFor what it was started with.
	kept    *process
	keptFor string
	// selfInflicted is as in officerpc.TurnEnd, for the last turn.
	selfInflicted bool
	// neverRan is whether the last turn's harness could not be started, which the worker or the host may have brought about.
	neverRan bool
}

func (d *driver) stop() {
	if d.kept != nil {
		d.kept.close()
		d.kept = nil
	}
}

func (d *driver) settings(brief *officerpc.Brief) harnessrpc.Turn {
	s, routing := brief.GetSettings(), brief.GetSettings().GetRouting()
	provider, _, _ := strings.Cut(s.GetModel(), "/")
	t := harnessrpc.Turn{System: brief.GetSystem(), Harness: cmp.Or(s.GetHarness(), models.Builtin), Handbook: brief.GetHandbook(),
		Provider: provider, API: brief.GetApi(), BaseURL: brief.GetBaseUrl(), Model: brief.GetModel(), KeyEnv: brief.GetKeyEnv(),
		Shell: slices.Contains(d.box.Profile.GetPermit(), "model-shell"), ShellSeconds: float64(d.box.Profile.GetShellTimeoutSeconds()),
		Effort: s.GetEffort(), ContextWindow: s.GetContextWindow(), MaxOutput: s.GetMaxOutput(),
		Routing: harnessrpc.Routing{Order: routing.GetProviders(), Quantizations: routing.GetQuantizations(), AllowFallbacks: routing.GetAllowFallbacks()}}
	if s != nil {
		t.Temperature = s.Temperature
	}
	if base, err := url.Parse(t.BaseURL); err == nil {
		t.Subscription = strings.HasPrefix(strings.TrimSpace(d.box.Secret(base.Hostname())), prompt.SubscriptionPrefix)
	}
	return t
}

// play has the harness play one turn, and returns why that failed, if it did. An error means that the
// session is over.
func (d *driver) play(ctx context.Context, brief *officerpc.Brief, turn *officerpc.Turn) (failure string, err error) {
	t := d.settings(brief)
	// A program reads its prompt, its tools and its key only as it starts.
	now := fmt.Sprint(t.System, t.Handbook, t.Subscription, brief.GetSettings(), brief.GetTools())
	if d.kept != nil && (now != d.keptFor || !d.kept.idle()) {
		d.stop()
	}
	if d.kept == nil {
		d.kept, d.keptFor = startHarness(ctx, d.guest, d.gitEnv(brief)), now
	}
	began := turns.Boundary{State: turns.Began, Number: turn.GetNumber(), Harness: t.Harness, Model: brief.GetSettings().GetModel(), Prompt: turn.GetPrompt(),
		Founded: brief.GetFoundedAt().AsTime()}
	d.box.Record(turns.KindTurn, turns.Detail(began))
	t.Number, t.Prompt = int(turn.GetNumber()), turn.GetPrompt()
	once := t.Harness == models.Builtin // It starts at once, so an idle worker need not hold it in memory.
	d.kept.give(t, once)

	limit := time.Duration(brief.GetSettings().GetHangTimeoutSeconds()) * time.Second
	limit = cmp.Or(limit, time.Duration(cmp.Or(t.ShellSeconds, usualShellSeconds))*time.Second+hangMargin)
	ending, failure := d.listen(limit)
	if err = over(ctx, d.guest); err != nil {
		ending, failure = turns.Interrupted, ""
		d.clerk.flush()
	}
	d.box.Record(turns.KindTurn, turns.Detail(turns.Boundary{State: turns.Ended, Number: turn.GetNumber(), Ending: ending, Failure: failure}))
	if ending == turns.Crashed && d.neverRan {
		d.box.CheckHost(ctx)
	}
	if ending == turns.Crashed || ending == turns.Hung {
		d.kept.kill()
		d.stop()
		d.kept = startHarness(ctx, d.guest, nil) // Given no turn, it only ends what the last one left running.
		d.stop()
	} else if once {
		d.stop()
	}
	return failure, err
}

// listen records what the harness claims, until its turn ends.
func (d *driver) listen(limit time.Duration) (ending, failure string) {
	d.selfInflicted, d.neverRan = false, false
	// A kill by the host's kernel looks the same as one by the worker's command.
	killsBefore := d.box.MemoryKills()
	defer func() { d.selfInflicted = d.selfInflicted && d.box.MemoryKills() == killsBefore }()
	d.pulse.beat()
	watch := time.NewTimer(limit)
	defer watch.Stop()
	for claims := 0; ; {
		select {
		case <-watch.C:
			silence := d.pulse.silence()
			if silence >= limit {
				d.selfInflicted = false // The worker may have stopped it, or it may have a bug.
				return turns.Hung, fmt.Sprintf("the harness showed no sign of life for %s, and was killed", limit)
			}
			watch.Reset(limit - silence)
		case report, open := <-d.kept.reports:
			d.pulse.beat()
			d.selfInflicted = report.End != nil && report.End.SelfInflicted
			switch call, end := report.Call, report.End; {
			case !open:
				d.selfInflicted, d.neverRan = d.kept.signalled || d.kept.neverRan, d.kept.neverRan
				return turns.Crashed, cmp.Or(d.kept.failure, "the harness ended before its turn did")
			case end != nil && end.Crashed:
				return turns.Crashed, prompt.Clip(cmp.Or(end.Failure, "the harness crashed"), maxComplaint)
			case end != nil:
				if d.box.Record(turns.KindClaim, turns.Detail(turns.Claim{Tokens: turns.Tokens(end.Tokens), ReportedBy: "guest"})); end.Failure != "" {
					return turns.Failed, prompt.Clip(end.Failure, maxComplaint)
				}
				return turns.Finished, ""
			case call != nil && claims < maxClaims:
				claims++
				d.box.Record(turns.KindCall, turns.Detail(turns.Call{ID: prompt.Clip(call.ID, maxClaimName), Name: prompt.Clip(call.Name, maxClaimName),
					Input: prompt.Clip(call.Input, maxClaimText), ReportedBy: "guest"}))
			}
		}
	}
}
