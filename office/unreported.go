package office

import (
	"slices"
	"time"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file counts toward a firm's ceiling the output that a provider may bill but has not reported. That is the output of
// replies that are still in flight, of replies that broke off, and of requests that were lost with their hosts.

// spending is a number of tokens and their cost, which is 0 if the model has no price.
type spending struct {
	tokens  int64
	dollars float64
}

func (a spending) plus(o spending) spending {
	return spending{a.tokens + o.tokens, a.dollars + o.dollars}
}

func (a spending) minus(o spending) spending {
	return spending{a.tokens - o.tokens, a.dollars - o.dollars}
}

// priced gives the cost of n of a worker's tokens. price picks one of the prices of the worker's model.
func (tx *txn) priced(w *rows.Worker, n int64, price func(*api.Price) float64) spending {
	if n == 0 {
		return spending{}
	}
	return spending{n, float64(n) * price(tx.prices()[tx.roleOf(w).Model.String()]) / 1e6}
}

// flightsCouldExhaust reports whether the replies that a worker awaits could use up what it may spend. Its next request then
// waits for them, so that a worker exceeds a cap by at most one request, however many its shell starts.
func (tx *txn) flightsCouldExhaust(w *rows.Worker) bool {
	awaited := lists.Sum(inFlight(w), (*rows.Flight).GetOutputLimit)
	if awaited > 0 && awaited >= tx.spendable(w) {
		return true
	}
	// No worker's balance pays for the rest of a request that was written off, so only the firm's limits count for it.
	awaited += lists.Sum(awaitingSettlement(w), outputBeyondEstimate)
	return awaited > 0 && (awaited >= tx.tokensBelowCeiling() || tx.capReachedWith(tx.priced(w, awaited, (*api.Price).GetOutput)) != "")
}

// noteUnreported handles a reply that ended before the provider gave its count of tokens. The model's hidden reasoning may have
// run up to the request's limit. That is not the worker's doing, so it counts toward the ceiling, but not against the worker's
// balance.
func (tx *txn) noteUnreported(w *rows.Worker, f *rows.Flight, c SettleModel) {
	unseen := f.OutputLimit - clampTokens(c.Output)
	if tx.gatewayGaveUp(f, c) {
		unseen = f.Estimate + outputBeyondEstimate(f) // Nothing was charged for its input either.
	} else if !c.Estimated || c.Failure == "" {
		return
	}
	if unseen <= 0 {
		return
	}
	w.Unreported += unseen
	if !tx.ended() {
		tx.addStep("provider", officeID, "A reply to %s broke off before its count. The provider may bill up to %s more tokens for it, which count toward the firm's ceiling",
			w.Name, tokens(unseen)).on("", w.Id)
	}
}

// gatewayGaveUp reports whether a request failed with a gateway's timeout, after the model had time to work on it. The provider
// behind the gateway then goes on, and bills for the reply.
func (tx *txn) gatewayGaveUp(f *rows.Flight, c SettleModel) bool {
	// leastWait is below the timeouts of common gateways, which start at 29 s.
	const leastWait = 25 * time.Second
	timeouts := []int{408, 502, 504, 524} // These are HTTP statuses, and 524 is Cloudflare's.
	return slices.Contains(timeouts, c.Status) && !c.Estimated && c.Input+c.Output == 0 && tx.now.Sub(f.AdmittedAt.AsTime()) >= leastWait
}

// outputBeyondEstimate is the part of a request's limit on output that its estimate leaves out.
func outputBeyondEstimate(f *rows.Flight) int64 {
	return f.OutputLimit - min(f.OutputLimit, f.Estimate, models.EstimatedOutput)
}

// awaitingSettlement returns the requests that were written off less than settleGrace ago. Most are settled within that time, for
// example when their worker has just left, so they don't stop any worker yet.
func awaitingSettlement(w *rows.Worker) []*rows.Flight {
	return lists.Filter(w.Flights, func(f *rows.Flight) bool { return f.ChargedAt != nil })
}

// noteLostRequests ends the wait for settlements that have not come within settleGrace.
func (tx *txn) noteLostRequests(w *rows.Worker) {
	for _, f := range awaitingSettlement(w) {
		if tx.now.Sub(f.ChargedAt.AsTime()) < settleGrace {
			continue
		}
		f.ChargedAt = nil
		if rest := outputBeyondEstimate(f); rest > 0 {
			tx.addStep("provider", officeID, "No host has reported how a request of %s's ended. The provider may bill up to %s tokens beyond its estimate, which count toward the firm's ceiling",
				w.Name, tokens(rest)).on("", w.Id)
		}
	}
}

// lostOutputOf returns the output that may be billed for a worker's lost requests. It leaves out requests that may still be settled.
func lostOutputOf(w *rows.Worker) int64 {
	return max(w.LostOutput-lists.Sum(awaitingSettlement(w), outputBeyondEstimate), 0)
}

// pricedTotal adds up the tokens that count returns for each worker, and their cost.
func (tx *txn) pricedTotal(count func(*rows.Worker) int64, price func(*api.Price) float64) (sum spending) {
	for _, w := range tx.workers() {
		sum = sum.plus(tx.priced(w, count(w), price))
	}
	return sum
}

func (tx *txn) lostOutput() spending { return tx.pricedTotal(lostOutputOf, (*api.Price).GetOutput) }

func (tx *txn) brokenOutput() spending {
	return tx.pricedTotal((*rows.Worker).GetUnreported, (*api.Price).GetOutput)
}

// awaitedEstimates returns what was charged for the requests that may still be settled. Like Cost, it takes the highest price.
func (tx *txn) awaitedEstimates() spending {
	awaited := func(w *rows.Worker) int64 { return lists.Sum(awaitingSettlement(w), (*rows.Flight).GetEstimate) }
	return tx.pricedTotal(awaited, spec.HighestPrice)
}

// lostRequests returns all that counts toward the ceiling for lost requests: their estimates, and their possible output beyond those.
func (tx *txn) lostRequests() spending {
	return tx.pricedTotal((*rows.Worker).GetUnsettled, spec.HighestPrice).minus(tx.awaitedEstimates()).plus(tx.lostOutput())
}

// stoppedOnlyBy reports whether the firm is at its ceiling or its cap, and would be below that if the spending in part were not
// counted.
func (tx *txn) stoppedOnlyBy(part spending) bool {
	if tx.capReached() != "" {
		return tx.capReachedWith(spending{}.minus(part)) == ""
	}
	left := tx.tokensBelowCeiling()
	return left <= 0 && left+part.tokens > 0
}

func (tx *txn) stoppedByBrokenReplies() bool { return tx.stoppedOnlyBy(tx.brokenOutput()) }

// stoppedByLostRequests is also true if only the lost requests and the broken replies together bring the firm to its limit.
func (tx *txn) stoppedByLostRequests() bool {
	return tx.stoppedOnlyBy(tx.lostRequests().plus(tx.brokenOutput()))
}
