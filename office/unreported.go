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

// flightsCouldExhaust reports whether a worker's requests in flight could use up its tokens, if each reply reached its limit. If so,
// its next request must wait for them. That way a worker overspends by at most one request, however many it sends at once.
func (tx *txn) flightsCouldExhaust(w *rows.Worker) bool {
	awaited := lists.Sum(inFlight(w), (*rows.Flight).GetOutputLimit)
	if awaited > 0 && awaited >= tx.spendable(w) {
		return true
	}
	// A request that was just written off may cost more than its estimate. That excess counts only against the firm's ceiling and cap.
	awaited += lists.Sum(awaitingSettlement(w), outputBeyondEstimate)
	return awaited > 0 && (awaited >= tx.tokensBelowCeiling() || tx.capReachedWith(tx.priced(w, awaited, (*api.Price).GetOutput)) != "")
}

// noteUnreported handles a reply that ended before the provider gave its count of tokens. The model's hidden reasoning may have
// run up to the request's limit. That is not the worker's doing, so it counts toward the ceiling, but not against the worker's
// balance.
func (tx *txn) noteUnreported(w *rows.Worker, f *rows.Flight, c SettleModel) {
	unseen := f.OutputLimit - clampTokens(c.Output)
	if tx.gatewayGaveUp(f, c) {
		unseen = f.Estimate + outputBeyondEstimate(f) // The input was not charged either, so count the whole request.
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

// awaitingSettlement returns the requests that were charged their estimates less than settleGrace ago. Most get their real cost within
// that time, as when their worker has just left, so their possible further output doesn't yet count toward the ceiling.
func awaitingSettlement(w *rows.Worker) []*rows.Flight {
	return lists.Filter(w.Flights, func(f *rows.Flight) bool { return f.ChargedAt != nil })
}

// noteLostRequests marks a written-off request as lost if its real cost has not been reported within settleGrace.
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

// awaitedEstimates adds up the estimates charged for the requests in awaitingSettlement, at the highest price as Cost does.
func (tx *txn) awaitedEstimates() spending {
	awaited := func(w *rows.Worker) int64 { return lists.Sum(awaitingSettlement(w), (*rows.Flight).GetEstimate) }
	return tx.pricedTotal(awaited, spec.HighestPrice)
}

// lostRequests returns all that counts toward the ceiling for lost requests: their estimates, and their possible output beyond those.
func (tx *txn) lostRequests() spending {
	return tx.pricedTotal((*rows.Worker).GetUnsettled, spec.HighestPrice).minus(tx.awaitedEstimates()).plus(tx.lostOutput())
}

// stoppedOnlyBy reports whether the firm has reached its ceiling or its cap only because of the spending in part. If so, the outcome
// is blamed on whatever caused that spending, and not on the workers.
func (tx *txn) stoppedOnlyBy(part spending) bool {
	if tx.capReached() != "" {
		return tx.capReachedWith(spending{}.minus(part)) == ""
	}
	left := tx.tokensBelowCeiling()
	return left <= 0 && left+part.tokens > 0
}

func (tx *txn) stoppedByBrokenReplies() bool { return tx.stoppedOnlyBy(tx.brokenOutput()) }

// stoppedByLostRequests reports whether the firm would be below its limit but for lost requests and broken replies together.
func (tx *txn) stoppedByLostRequests() bool {
	return tx.stoppedOnlyBy(tx.lostRequests().plus(tx.brokenOutput()))
}
