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
	row := tx.scoreIn(c.Sandbox)
	if row.GetScore().GetModel() == "" {
		return Result{}, refuse("this sandbox has no model to ask")
	}
	if slices.ContainsFunc(row.Flights, hasID(c.ID)) {
		return Result{}, nil
	}
	spent := lists.Sum(tx.scoreRows(), func(other *rows.Score) int64 {
		if other.Score.GetScorer() != row.Score.GetScorer() || other.Round != row.Round || other.Reopenings != row.Reopenings {
			return 0
		}
		return other.Score.GetTokens() + other.Usage.GetTokensUnreported() + lists.Sum(other.Flights, outputBeyondEstimate)
	})
	flight := &rows.Flight{Id: c.ID, Estimate: clampTokens(c.Estimate), OutputLimit: clampTokens(c.OutputLimit), AdmittedAt: tx.timestamp()}
	if budget := spec.ScorerBudget(tx.checkOf(row).GetScorer()); spent+flight.Estimate > budget {
		return Result{}, fmt.Errorf("%w: a request of about %s tokens would take the check past its `budget` of %s; raise that, and score the firm again",
			ErrBudgetSpent, tokens(flight.Estimate), tokens(budget))
	}
	if row.Usage == nil {
		row.Usage = &api.Worker{Model: row.Score.GetModel()}
	}
	row.Flights = append(row.Flights, flight)
	row.Usage.TokensUnsettled += flight.Estimate
	row.Score.Tokens += flight.Estimate
	return Result{}, nil
}

func hasID(id string) func(*rows.Flight) bool {
	return func(f *rows.Flight) bool { return f.GetId() == id }
}

// judgeFlight returns a judge's unsettled request and the number of its score's row. The request is nil if there is none.
func (tx *txn) judgeFlight(id string) (*rows.Flight, uint64) {
	for i, row := range slices.Backward(tx.scoreRows()) {
		if flight := lists.Find(row.Flights, hasID(id)); flight != nil {
			return flight, uint64(i + 1)
		}
	}
	return nil, 0
}

// SettleJudge replaces the estimate for a judge's request with its real cost, even if the try has ended. Worker is not used.
type SettleJudge SettleModel

func (c SettleJudge) apply(tx *txn) (Result, error) {
	flight, number := tx.judgeFlight(c.ID)
	if flight == nil {
		return Result{}, nil
	}
	row := get[*rows.Score](tx, numberKey(number))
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
		if usage := row.GetUsage(); usage != nil {
			dollars, priced := Cost([]*api.Worker{usage}, map[string]*api.Price{usage.GetModel(): row.GetPrice()})
			total = Spend{total.Tokens + row.Score.GetTokens(), total.Dollars + dollars, total.Unpriced || !priced}
		}
	}
	return total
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
