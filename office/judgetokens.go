package office

import (
	"fmt"
	"slices"
	"time"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A judge is a scorer that is a model. This file meters its tokens, which are kept apart from the firm's.

// AdmitJudge asks whether a judge's request may be sent. The request is charged its Estimate at once, so that one which is lost
// with its host stays charged.
type AdmitJudge struct {
	Sandbox, ID           string
	Estimate, OutputLimit int64
}

func (c AdmitJudge) apply(tx *txn) (Result, error) {
	if flight, _ := tx.judgeFlight(c.ID); flight != nil {
		return Result{}, nil
	}
	flight := &rows.Flight{Id: c.ID, Estimate: clampTokens(c.Estimate), OutputLimit: clampTokens(c.OutputLimit), AdmittedAt: tx.timestamp()}
	findAccount := tx.checkAccount
	if tx.monitorIn(c.Sandbox) != "" {
		findAccount = tx.monitorAccount
	}
	row, err := findAccount(c.Sandbox, flight)
	if err != nil {
		return Result{}, err
	}
	if row.Usage == nil {
		row.Usage = &api.Worker{Model: row.Score.GetModel()}
	}
	row.Flights = append(row.Flights, flight)
	row.Usage.TokensUnsettled += flight.Estimate
	row.Score.Tokens += flight.Estimate
	return Result{}, nil
}

// chargedTo returns the most tokens that a judge's requests in one row can have cost.
func chargedTo(row *rows.Score) int64 {
	return row.GetScore().GetTokens() + row.GetUsage().GetTokensUnreported() + lists.Sum(row.GetFlights(), outputBeyondEstimate)
}

// checkAccount returns the row to which a request from a check's sandbox is charged, or refuses the request.
func (tx *txn) checkAccount(sandbox string, flight *rows.Flight) (*rows.Score, error) {
	row := tx.scoreIn(sandbox)
	if row.GetScore().GetModel() == "" {
		return nil, refuse("this sandbox has no model to ask")
	}
	spent := lists.Sum(tx.scoreRows(), func(other *rows.Score) int64 {
		if other.Score.GetScorer() != row.Score.GetScorer() || other.Round != row.Round || other.Reopenings != row.Reopenings ||
			row.Replay != nil && other.Score.GetCheck() != row.Score.GetCheck() {
			return 0
		}
		return chargedTo(other)
	})
	if budget := spec.ScorerBudget(tx.checkOf(row).GetScorer()); spent+flight.Estimate > budget {
		return nil, fmt.Errorf("%w: a request of about %s tokens would take the %s past its `budget` of %s; raise that, and score the firm again",
			ErrBudgetSpent, tokens(flight.Estimate), scorerNoun(row), tokens(budget))
	}
	return row, nil
}

// monitorAccount is like checkAccount for a monitor's sandbox. As for a worker, a request is refused only once the budget is used up.
func (tx *txn) monitorAccount(sandbox string, _ *rows.Flight) (*rows.Score, error) {
	name := tx.monitorIn(sandbox)
	scorer, row := tx.spec.GetMonitors()[name].GetScorer(), tx.monitorRow(name)
	switch {
	case !spec.IsJudge(scorer) || tx.ended():
		return nil, refuse("this sandbox has no model to ask")
	case tx.hasSpentBudget(name):
		return nil, fmt.Errorf("%w: the monitor has used its `budget` of %s tokens; raise that", ErrBudgetSpent, tokens(tx.monitorBudget(name)))
	case row.Account == nil:
		row.Account = &rows.Score{Price: scorer.GetPrice(), Score: &api.Score{Model: scorer.GetSettings().GetModel()}}
	}
	return row.Account, nil
}

// monitorBudget returns the most tokens that a monitor may spend while the firm works. It is 0 for a program.
func (tx *txn) monitorBudget(name string) int64 {
	return spec.ResolveMonitor(tx.spec, tx.spec.GetMonitors()[name]).GetScorer().GetBudget()
}

func (tx *txn) hasSpentBudget(monitor string) bool {
	account := tx.monitorRows()[monitor].GetAccount()
	return account != nil && account.GetScore().GetTokens()+account.GetUsage().GetTokensUnreported() >= tx.monitorBudget(monitor)
}

func hasID(id string) func(*rows.Flight) bool {
	return func(f *rows.Flight) bool { return f.GetId() == id }
}

// judgeFlight returns a judge's unsettled request and the row that it is charged to, or nils.
func (tx *txn) judgeFlight(id string) (*rows.Flight, *rows.Score) {
	for _, monitor := range tx.monitorRows() {
		if flight := lists.Find(monitor.GetAccount().GetFlights(), hasID(id)); flight != nil {
			return flight, monitor.Account
		}
	}
	for i, row := range slices.Backward(tx.scoreRows()) {
		if flight := lists.Find(row.Flights, hasID(id)); flight != nil {
			return flight, get[*rows.Score](tx, numberKey(uint64(i+1)))
		}
	}
	return nil, nil
}

// SettleJudge replaces the estimate for a judge's request with its real cost, even if the try has ended. Worker is not used.
type SettleJudge SettleModel

func (c SettleJudge) apply(tx *txn) (Result, error) {
	flight, row := tx.judgeFlight(c.ID)
	if flight == nil {
		return Result{}, nil
	}
	row.Flights = slices.DeleteFunc(row.Flights, hasID(c.ID))
	u := row.Usage
	u.TokensUnsettled -= flight.Estimate
	u.TokensInput, u.TokensOutput = u.TokensInput+clampTokens(c.Input), u.TokensOutput+clampTokens(c.Output)
	u.TokensCached, u.TokensCacheWrite = u.TokensCached+clampTokens(c.CacheRead), u.TokensCacheWrite+clampTokens(c.CacheWrite)
	if c.Estimated && c.Failure != "" { // The reply broke off before its count, so the provider may bill all that it could have been.
		u.TokensUnreported += max(flight.OutputLimit-clampTokens(c.Output), 0)
	}
	row.Score.Tokens = u.TokensUnsettled + u.TokensInput + u.TokensOutput + u.TokensCached + u.TokensCacheWrite
	return Result{}, nil
}

// JudgeRequest returns the model of the judge that runs in a sandbox, and when its unsettled request with this id was admitted. Either
// is zero if it is not known.
func JudgeRequest(s State, sandbox, id string) (model spec.Model, admitted time.Time) {
	job, _ := ScoreJobOf(s, sandbox)
	if flight, _ := read(s).judgeFlight(id); flight != nil {
		admitted = flight.GetAdmittedAt().AsTime()
	}
	return job.Role.Model, admitted
}

// Spend is what a firm's judges have spent. Dollars leaves out the models that have no price, and Unpriced says that there are some.
type Spend struct {
	Tokens   int64
	Dollars  float64
	Unpriced bool
}

// CheckSpend returns what a firm's judges have spent in all.
func CheckSpend(s State) Spend { return read(s).checkSpend() }

func (tx *txn) checkSpend() (total Spend) {
	for _, row := range tx.ownScoreRows() {
		if row.Replay == nil {
			total = total.plus(spendOf(row))
		}
	}
	return total
}

// MonitorSpend returns what the models among a firm's monitors have spent in all, also after its end.
func MonitorSpend(s State) (total Spend) {
	tx := read(s)
	for _, name := range spec.MonitorNames(tx.spec) {
		total = total.plus(spendOf(tx.monitorRows()[name].GetAccount()))
	}
	for _, row := range tx.ownScoreRows() {
		if row.Replay != nil {
			total = total.plus(spendOf(row))
		}
	}
	return total
}

func (s Spend) plus(other Spend) Spend {
	return Spend{s.Tokens + other.Tokens, s.Dollars + other.Dollars, s.Unpriced || other.Unpriced}
}

// spendOf returns what has been charged to one row, which may be nil.
func spendOf(row *rows.Score) Spend {
	usage := row.GetUsage()
	if usage == nil {
		return Spend{}
	}
	dollars, priced := Cost([]*api.Worker{usage}, map[string]*api.Price{usage.GetModel(): row.GetPrice()})
	return Spend{row.Score.GetTokens(), dollars, !priced}
}

// judgeBudgets returns the most tokens that the firm's judges may spend when it is scored.
func (tx *txn) judgeBudgets() (total int64) {
	for _, check := range tx.scoring().GetChecks() {
		if spec.IsJudge(check.GetScorer()) {
			total += spec.ScorerBudget(check.GetScorer())
		}
	}
	return total
}
