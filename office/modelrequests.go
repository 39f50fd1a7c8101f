package office

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// AdmitModel asks whether a worker's model request may be sent to the provider. From then until a SettleModel the request is "in
// flight". If it is never settled, it is written off: the worker is charged Estimate.
type AdmitModel struct {
	Worker, ID string
	Estimate   int64
	// OutputLimit is the most tokens that the reply can have.
	OutputLimit int64
}

// ErrMustWait says that a request may be sent once its worker's other requests have been settled.
var ErrMustWait = errors.New("the worker's requests in flight could use up all that is left")

func (c AdmitModel) apply(tx *txn) (Result, error) {
	w, err := tx.activeWorker(c.Worker)
	if err != nil {
		return Result{}, err
	}
	switch {
	case flightOf(w, c.ID) != nil:
		return Result{}, nil
	case tx.paused():
		return Result{}, fmt.Errorf("%w: the firm is paused, and this turn is repeated when it resumes", ErrHeld)
	case w.Blocked != "":
		return Result{}, fmt.Errorf("%w: %s is stopped: %s", ErrHeld, w.Name, w.Blocked)
	case w.Turn.GetHalted():
		return Result{}, fmt.Errorf("%w: this turn is stopped: %s", ErrHeld, emptyReplies(w))
	case tx.capReached() != "":
		return Result{}, fmt.Errorf("%w: the firm has reached its cap of %s", ErrBudgetSpent, tx.capReached())
	case w.Standing == debriefing && !w.DebriefPaid:
		if err := tx.mayFinishTurn(w); err != nil {
			return Result{}, err
		}
	case balance(w) <= 0:
		return Result{}, fmt.Errorf("%w: %s has used all %s tokens, and goes on once %s gives more",
			ErrBudgetSpent, w.Name, tokens(w.Budget), tx.name(w.Manager))
	case tx.spendable(w) <= 0:
		return Result{}, fmt.Errorf("%w: the firm as a whole has used all of its tokens, and %s goes on once The Board gives more", ErrBudgetSpent, w.Name)
	}
	if len(inFlight(w)) >= maxRequestsInFlight {
		return Result{}, refuse("a worker may have %d model requests in flight; wait for one to end", maxRequestsInFlight)
	}
	if tx.flightsCouldExhaust(w) {
		return Result{}, ErrMustWait
	}
	if tx.firm.State == firmRunning && tx.sharedSandboxWait() != "" || w.Sandbox.GetTrouble() != "" {
		return Result{}, ErrNoHost
	}
	if len(w.Flights) >= 2*maxRequestsInFlight {
		oldest := slices.IndexFunc(w.Flights, (*rows.Flight).GetCharged)
		w.Flights = slices.Delete(w.Flights, oldest, oldest+1)
	}
	if w.Turn != nil {
		w.Turn.Throttled = w.Turn.DownSince != nil // During an outage, keep the firm's clock stopped while this request is tried.
	}
	w.Flights = append(w.Flights, &rows.Flight{Id: c.ID, Estimate: clampTokens(c.Estimate), OutputLimit: clampTokens(c.OutputLimit), AdmittedAt: tx.timestamp()})
	return Result{}, nil
}

// RenewModel says that an admitted request is still running, so that it stays in flight however long it streams.
type RenewModel struct {
	Worker, ID string
	// AwaitsMonitors says that the reply has come, and waits for the worker's monitors.
	AwaitsMonitors bool
}

func (c RenewModel) apply(tx *txn) (Result, error) {
	if f := flightOf(tx.worker(c.Worker), c.ID); f != nil {
		f.RenewedAt, f.AwaitsMonitors = tx.timestamp(), f.AwaitsMonitors || c.AwaitsMonitors
	}
	return Result{}, nil
}

// writeOffAt returns when a request is written off, unless its host renews it first.
func writeOffAt(f *rows.Flight) time.Time {
	return cmp.Or(f.RenewedAt, f.AdmittedAt).AsTime().Add(flightTimeout)
}

// SettleModel charges an admitted request its real cost, once. That replaces any estimate that was charged in the meantime, even
// after the firm has ended.
type SettleModel struct {
	Worker, ID                           string
	Input, CacheWrite, CacheRead, Output int64
	Estimated                            bool
	// Status and Failure are the provider's HTTP status and, if the request failed, its error message.
	Status  int
	Failure string
	// Kind is outage, blocked, bad_key, no_credit, refusal or short_context; empty for an ordinary reply.
	Kind string
	// Throttled says that a rate limit or an outage turned the request away, and that it will be sent again.
	Throttled bool
	// LastLine is the end of the reply's text, in the model's own words. It is empty for a reply that has no text.
	LastLine string
	// Empty says that the reply reached the limit on output with no text and no complete call.
	Empty bool
	// Blank says that the reply has no text and no call.
	Blank bool
	// Verdicts are the answers of the monitors that saw the reply.
	Verdicts []*officerpc.Verdict
}

func (c SettleModel) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	f := flightOf(w, c.ID)
	if f == nil {
		return Result{}, nil
	}
	if f.Charged {
		charge(w, -f.Estimate, true)
		w.Unsettled = max(w.Unsettled-f.Estimate, 0)
		w.LostOutput = max(w.LostOutput-outputBeyondEstimate(f), 0)
	}
	tx.noteUnreported(w, f, c)
	w.Flights = slices.DeleteFunc(w.Flights, func(other *rows.Flight) bool { return other == f })
	// A cache read counts as a fraction of a token. The worker's running total is rounded up, and not each request's share, so that
	// rounding never overcharges by more than one token in all.
	cached := tx.weighCacheReads(w.Cached+clampTokens(c.CacheRead)) - tx.weighCacheReads(w.Cached)
	charge(w, clampTokens(c.Input)+clampTokens(c.CacheWrite)+clampTokens(c.Output)+cached, c.Estimated)
	w.Cached += clampTokens(c.CacheRead)
	w.Input, w.Output, w.CacheWrite = w.Input+clampTokens(c.Input), w.Output+clampTokens(c.Output), w.CacheWrite+clampTokens(c.CacheWrite)
	if w.Standing == left || w.Standing == debriefing && !w.DebriefPaid {
		tx.closeAccount(w)
	} else if !tx.ended() {
		if c.Failure == "" && c.Status < 300 && !c.Throttled {
			noteLastLine(w, c.LastLine)
		}
		tx.credit(w, 0) // Crediting 0 restarts a stopped worker if the real cost, unlike the estimate, leaves it tokens.
		tx.noteProvider(w, c)
		tx.noteVerdicts(w, c.Verdicts)
	}
	return Result{}, nil
}

// clampTokens keeps a count from a provider's reply from creating tokens or overflowing a sum.
func clampTokens(n int64) int64 { return min(max(n, 0), spec.MaxTokens) }

func failureText(s string) string { return prompt.Clip(prompt.Text(s), maxFailureText) }

func flightOf(w *rows.Worker, id string) *rows.Flight {
	return lists.Find(w.GetFlights(), func(f *rows.Flight) bool { return f.Id == id })
}

func inFlight(w *rows.Worker) []*rows.Flight {
	return slices.DeleteFunc(slices.Clone(w.Flights), (*rows.Flight).GetCharged)
}

func charge(w *rows.Worker, amount int64, estimated bool) {
	w.Spent += amount
	if estimated {
		w.Estimated += amount
	}
}

// writeOff charges the estimate for a request whose real cost may never be reported. The reply could have been longer than the
// estimate, up to the request's limit on output, so that excess counts toward the firm's ceiling. A late SettleModel undoes both.
func (tx *txn) writeOff(w *rows.Worker, f *rows.Flight) {
	chargeEstimate(w, f)
	f.Charged, f.ChargedAt = true, tx.timestamp()
	w.LostOutput += outputBeyondEstimate(f)
}

func chargeEstimate(w *rows.Worker, f *rows.Flight) {
	w.Unsettled += f.Estimate
	charge(w, f.Estimate, true)
}

// flightDeadlines returns the next deadline of each of a worker's unsettled requests: its write-off, or the end of settleGrace.
func flightDeadlines(w *rows.Worker) []time.Time {
	lostAt := func(f *rows.Flight) time.Time { return f.ChargedAt.AsTime().Add(settleGrace) }
	return append(lists.Map(inFlight(w), writeOffAt), lists.Map(awaitingSettlement(w), lostAt)...)
}

func (tx *txn) writeOffAll(workers ...*rows.Worker) {
	for _, w := range workers {
		for _, f := range inFlight(w) {
			tx.writeOff(w, f)
		}
	}
}

// reviewMoney writes off a worker's overdue requests, and stops the worker if it has run out of tokens.
func (tx *txn) reviewMoney(w *rows.Worker) {
	for _, f := range inFlight(w) {
		if w.AwaySince == nil && !tx.now.Before(writeOffAt(f)) {
			tx.writeOff(w, f)
		}
	}
	tx.noteLostRequests(w)
	tx.credit(w, 0) // Crediting 0 restarts a stopped worker if a colleague's request, settled below its estimate, freed tokens.
	if w.Stopped || tx.spendable(w) > 0 || w.Standing == left || w.Standing == debriefing && !w.DebriefPaid {
		return
	}
	switch {
	case w.Standing == debriefing:
		tx.endDebrief(w)
		return
	case w.Id != tx.firm.Ceo && balance(w) > 0:
		return // The firm as a whole has run out, and only the CEO can ask for more.
	case w.Contract != nil:
		tx.contractRanOut(w)
		return
	case w.Id == tx.firm.Ceo && tx.firm.BudgetRequest == nil:
		tx.askForBudget(max(tx.spec.GetBudget(), minTopUp)-tx.spendable(w), "")
		if tx.spendable(w) > 0 {
			return
		}
	}
	w.Stopped = true
	if balance(w) > 0 {
		cause := "some workers overspent"
		if tx.stoppedByBrokenReplies() {
			cause = "replies that broke off may be billed for the rest"
		} else if tx.stoppedByLostRequests() {
			cause = "requests that were lost with their hosts may be billed for the rest"
		}
		tx.addStep("budget", officeID, "The firm has run out of tokens, having spent %s, since %s", tokens(tx.spent()), cause).on("", w.Id)
		tx.notify([]string{w.Manager}, "Out of tokens: the firm", "The firm has spent %s tokens of %s, and all its workers have stopped.",
			tokens(tx.spent()), tokens(tx.firm.Approved))
		return
	}
	tx.addStep("budget", officeID, "%s has run out of tokens, having spent %s", w.Name, tokens(w.Spent)).on("", w.Id)
	tx.notify([]string{w.Manager}, "Out of tokens: "+w.Id,
		"%s has spent %s tokens of %s, and has stopped. If they have work left, fund them with more than the difference.",
		tx.label(w.Id), tokens(w.Spent), tokens(w.Budget))
}

// AdmittedAt returns when a request was admitted, or zero once it is settled.
func AdmittedAt(s State, worker, id string) time.Time {
	if f := flightOf(read(s).worker(worker), id); f != nil {
		return f.AdmittedAt.AsTime()
	}
	return time.Time{}
}
