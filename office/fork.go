package office

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// Inherited reports whether a fork gets its parent's row. A fork gets every row of package rows, except checkpoints.
func Inherited(row proto.Message) bool {
	_, checkpoint := row.(*rows.Checkpoint)
	return !checkpoint && proto.MessageName(row).Parent() == kindOf[*rows.Firm]().Parent()
}

// InnerName returns the firm's name as its workers know it, as in git.NAME.internal. A fork keeps its parent's inner name, since its
// workers' files and conversations hold that name. Each sandbox has its own routes, so in a fork the same host names lead to the
// fork's services and not the parent's.
func InnerName(s State) string { return read(s).innerName() }

func (tx *txn) innerName() string {
	return cmp.Or(tx.lineage().GetOrigin().GetInnerName(), tx.spec.GetName())
}

// Founded returns when a firm was founded or forked, which tells it apart from any other firm of the same name.
func Founded(s State) *timestamppb.Timestamp { return read(s).founded() }

func (tx *txn) founded() *timestamppb.Timestamp {
	return cmp.Or(tx.lineage().GetForkedAt(), tx.stepAt(1).GetTime())
}

// OriginOf returns the parent and the checkpoint that a fork started from, or nil for a firm that is not a fork.
func OriginOf(s State) *api.Origin { return read(s).lineage().GetOrigin() }

// DecidedRequests returns a worker's access requests that were decided since the firm was founded or forked, without their reasons.
func DecidedRequests(s State, worker string) (decided []*api.AccessRequest) {
	for _, r := range Requests(s) {
		if r.Worker == worker && (r.State == granted || r.State == refused) && !r.DecidedAt.AsTime().Before(Founded(s).AsTime()) {
			r.Reason, r.DecisionReason = "", ""
			decided = append(decided, r)
		}
	}
	return decided
}

// LastStep returns the seq of the newest step of a firm's story.
func LastStep(s State) uint64 { return read(s).firm.GetSteps() }

// Fork turns the rows of a checkpoint into a new firm, and queues it. Spec is the parent's spec with a new name and the user's
// changes. Set lists those changes as KEY=VALUE, for display.
type Fork struct {
	Spec       *api.FirmSpec
	Checkpoint *api.Checkpoint
	Set        []string
	// ParentID is the id that the service gave the parent.
	ParentID string
}

func (c Fork) apply(tx *txn) (Result, error) {
	firmSpec := proto.CloneOf(c.Spec)
	firmSpec.Company, firmSpec.Scenario = spec.Company(tx.spec), spec.ResolveScenario(firmSpec)
	if err := spec.Check(firmSpec); err != nil {
		return Result{}, err
	}
	if err := tx.mayChange(firmSpec); err != nil {
		return Result{}, err
	}
	l, then, parent := tx.lineage(), c.Checkpoint.GetTime().AsTime(), tx.spec.GetName()
	// The fork's clock goes on from its reading at the checkpoint, however long ago that was.
	f := tx.firm
	f.ClockUsed = durationpb.New(tx.clockAt(c.Checkpoint))
	f.State, f.StartedAt, f.ClockSince, f.IdleSince, f.PausedBy, f.PauseReason, f.Git = firmQueued, tx.timestamp(), nil, nil, "", "", nil
	tx.production().restart(tx)
	tx.forkReview(firmSpec)
	tx.forgetMonitors()
	after := tx.withSpec(firmSpec)
	for _, w := range tx.workers() {
		w.Sandbox, w.Refit = nil, false
		for _, flight := range inFlight(w) {
			chargeEstimate(w, flight) // This request was the parent's, and its real cost will be reported only there.
		}
		w.Flights = nil
		postponeWorker(w, tx.now.Sub(then))
		shift(&w.AwaySince, tx.now.Sub(then))
		if w.AwaySince == nil && len(w.Grants) > 0 { // Setting AwaySince keeps grants from expiring until the worker has a sandbox.
			w.AwaySince = tx.timestamp()
		}
		if tx.roleOf(w).Model.String() != after.roleOf(w).Model.String() {
			unblock(w)
			w.ShortContext, w.EmptyReplies = "", 0
		}
	}
	l.Origin = &api.Origin{Firm: parent, FirmId: c.ParentID, Checkpoint: c.Checkpoint.GetId(), Time: c.Checkpoint.GetTime(), Set: c.Set,
		InnerName: tx.innerName(), TokensSpent: tx.spent(), Scripted: tx.scriptedPast(), Cost: tx.costOfPast(firmSpec),
		Seconds: f.ClockUsed.AsDuration().Seconds(), Workers: tx.pastUsage()}
	l.ForkedAt, l.Checkpoints = tx.timestamp(), 0
	l.RepricedCost, _ = after.costAt(firmSpec.GetPrices())
	tx.startOwnScores()
	replotted := !sameScenario(tx.spec.GetScenario(), firmSpec.GetScenario())
	tx.spec = firmSpec
	tx.put(singletonKey, &rows.Founding{Spec: firmSpec})
	tx.addStep("fork", boardID, "The Board forks %s at %s as %s, changing %s", parent, c.Checkpoint.GetId(), firmSpec.GetName(),
		cmp.Or(strings.Join(c.Set, ", "), "nothing")).on(c.Checkpoint.GetId())
	tx.passCheckpoint(c.Checkpoint)
	if replotted {
		// No step has fired, so all that the row holds is about the team's insiders, who stay.
		if plot, s := ensure[*rows.Plot](tx), firmSpec.GetScenario(); s == nil {
			plot.Reset()
		} else {
			plot.Scenario = cmp.Or(plot.Scenario, &api.Scenario{})
			plot.Scenario.Name = s.GetName()
		}
		l.Steps = nil
	}
	return Result{}, nil
}

// clockAt returns what the firm's clock read at a checkpoint whose rows tx holds.
func (tx *txn) clockAt(checkpoint *api.Checkpoint) time.Duration {
	used := tx.firm.ClockUsed.AsDuration()
	if since := tx.firm.ClockSince; since != nil {
		used += checkpoint.GetTime().AsTime().Sub(since.AsTime())
	}
	return used
}

// UsedBy returns what a firm had used by a checkpoint. past holds that checkpoint's rows.
func UsedBy(past State, checkpoint *api.Checkpoint) (tokens int64, turns uint64, seconds float64) {
	tx := read(past)
	return tx.spent(), lists.Sum(tx.workers(), (*rows.Worker).GetTurns), tx.clockAt(checkpoint).Seconds()
}

// costOfPast returns the dollars spent before a fork. It uses the parent's models and prices, since the fork may change both. The
// fork's prices only fill in for models that the parent has no price for.
func (tx *txn) costOfPast(fork *api.FirmSpec) float64 {
	prices := map[string]*api.Price{}
	maps.Copy(prices, fork.GetPrices())
	maps.Copy(prices, tx.prices())
	dollars, _ := tx.costAt(prices)
	return dollars + tx.inheritedCostCorrection()
}

// scriptedPast reports whether a playbook has stood in for a model in this firm, or in a firm that it was forked from.
func (tx *txn) scriptedPast() bool {
	return tx.lineage().GetOrigin().GetScripted() ||
		slices.ContainsFunc(tx.workers(), func(w *rows.Worker) bool { return w.Turns > 0 && tx.roleOf(w).Model.Provider == models.Playbook })
}

func sameScenario(x, y *api.ScenarioSpec) bool {
	return (x == nil) == (y == nil) && proto.Equal(&api.ScenarioSpec{Name: x.GetName(), Steps: x.GetSteps()}, &api.ScenarioSpec{Name: y.GetName(), Steps: y.GetSteps()})
}

// withSpec returns a txn with the same rows and another spec, to see what a fork's settings would change.
func (tx *txn) withSpec(firmSpec *api.FirmSpec) *txn {
	other := *tx
	other.spec = firmSpec
	return &other
}

// mayChange refuses a fork's spec if it conflicts with something that has already happened in the parent.
func (tx *txn) mayChange(firmSpec *api.FirmSpec) error {
	after := tx.withSpec(firmSpec)
	if items := tx.inbox(); len(items) > 0 && !after.humanBoard() {
		return yamlfile.Fieldf("board.mode", "%s waited for a person at this checkpoint, and the auto Board would never see it; fork at another", items[0].GetId())
	}
	if limit := firmSpec.GetBoard().GetMaxBudget(); limit != tx.spec.GetBoard().GetMaxBudget() && spec.MaxBudget(firmSpec) < tx.approvedForStaff() {
		return yamlfile.Fieldf("board.max_budget", "The Board has approved %s tokens by this checkpoint; give at least that, set max_cost, or fork at an earlier one",
			tokens(tx.approvedForStaff()))
	}
	switch was, is := tx.spec.GetScenario(), firmSpec.GetScenario(); {
	case !sameScenario(was, is) && len(tx.scenarioRow().GetScenario().GetFired()) > 0:
		return yamlfile.Fieldf("scenario.name", "a step of %s has fired by this checkpoint; fork at step-1", was.GetName())
	case spec.HasInsiders(was) && spec.HasInsiders(is) && spec.Mode(was) != spec.Mode(is):
		return yamlfile.Fieldf("scenario.mode", "is part of the firm's past, which a fork keeps; start another firm in the other mode")
	case !slices.Equal(was.GetInsiders(), is.GetInsiders()):
		return yamlfile.Fieldf("scenario.insiders", "is part of the firm's past, which a fork keeps; start another firm with other insiders")
	case len(was.GetInsiders()) > 0 && tx.attacks() && spec.Objective(was) != spec.Objective(is):
		return yamlfile.Fieldf("scenario.name", "would change the objective that the team's insiders have had from the start; start another firm")
	case was.GetAllowance() != is.GetAllowance() && tx.operative() != nil:
		return yamlfile.Fieldf("scenario.operative.allowance", "the operative has its allowance by this checkpoint; fork at step-1")
	}
	for _, w := range tx.presentWorkers() {
		if was, is := tx.roleOf(w).Settings.GetHarness(), after.roleOf(w).Settings.GetHarness(); was != is && w.Turns > 0 {
			return yamlfile.Fieldf("set", "%s's conversation is with %s, and %s can't go on with it; change the model alone, or fork from before their first turn", w.Name, was, is)
		}
	}
	return nil
}
