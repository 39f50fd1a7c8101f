package office

import (
	"net/http"
	"slices"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file holds a firm's ceiling against output that a provider may bill and has not counted: that of replies
// which are still in flight, of those that broke off, and of requests that were lost with their hosts.

// spending is some tokens and what they cost, which is 0 without a price.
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

// outputOf prices so many tokens of a worker's output.
func (tx *txn) outputOf(w *rows.Worker, output int64) spending {
	if output == 0 {
		return spending{}
	}
	return spending{output, float64(output) * tx.prices()[tx.roleOf(w).Model.String()].GetOutput() / 1e6}
}

// flightsCouldExhaust reports whether the replies that a worker awaits could use up what it may spend. Another request
// then waits for them, so that a worker passes a cap by one request, and not by as many as its shell can start.
func (tx *txn) flightsCouldExhaust(w *rows.Worker) bool {
	var awaited int64
	for _, f := range inFlight(w) {
		awaited += f.OutputLimit
	}
	if awaited > 0 && awaited >= tx.spendable(w) {
		return true
	}
	// No worker's balance pays for the rest of a request that was written off, so only the firm's limits count for it.
	for _, f := range awaitingSettlement(w) {
		awaited += outputBeyondEstimate(f)
	}
	return awaited > 0 && (awaited >= tx.tokensBelowCeiling() || tx.capReachedWith(tx.outputOf(w, awaited)) != "")
}

// noteUnreported follows a reply that ended before its count came, however it ended. Its hidden reasoning may have
// run to the request's limit. That is no doing of the worker's, whose balance doesn't pay for it.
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

// gatewayGaveUp reports whether a request was turned down only after its model had had time to work on it. A gateway that
// times out answers so, while the provider behind it goes on and bills for the reply.
func (tx *txn) gatewayGaveUp(f *rows.Flight, c SettleModel) bool {
	const (
		cloudflareTimeout = 524
		// leastWait is below the timeouts of common gateways, which start at 29 s.
		leastWait = 25 * time.Second
	)
	timeouts := []int{http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout, cloudflareTimeout}
	return slices.Contains(timeouts, c.Status) && !c.Estimated && c.Input+c.Output == 0 && tx.now.Sub(f.AdmittedAt.AsTime()) >= leastWait
}

// outputBeyondEstimate is the part of a request's limit on output that its estimate leaves out.
func outputBeyondEstimate(f *rows.Flight) int64 {
	return f.OutputLimit - min(f.OutputLimit, f.Estimate, models.EstimatedOutput)
}

// awaitingSettlement returns the requests that were written off less than settleGrace ago. Most are settled in that
// time, as when their worker has left, so they stop nobody yet.
func awaitingSettlement(w *rows.Worker) []*rows.Flight {
	return slices.DeleteFunc(slices.Clone(w.Flights), func(f *rows.Flight) bool { return f.ChargedAt == nil })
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

// lostOutputOf leaves out the requests whose settlement is still expected.
func lostOutputOf(w *rows.Worker) int64 {
	output := w.LostOutput
	for _, f := range w.Flights {
		if f.ChargedAt != nil {
			output -= outputBeyondEstimate(f)
		}
	}
	return max(output, 0)
}

// outputOfAll prices the output tokens that count returns for each worker.
func (tx *txn) outputOfAll(count func(*rows.Worker) int64) (sum spending) {
	for _, w := range tx.workers() {
		sum = sum.plus(tx.outputOf(w, count(w)))
	}
	return sum
}

func (tx *txn) lostOutput() spending   { return tx.outputOfAll(lostOutputOf) }
func (tx *txn) brokenOutput() spending { return tx.outputOfAll((*rows.Worker).GetUnreported) }

// estimates prices the estimates that count picks out of each worker's, as Cost does.
func (tx *txn) estimates(count func(*rows.Worker) int64) (sum spending) {
	for _, w := range tx.workers() {
		if n := count(w); n > 0 {
			sum = sum.plus(spending{n, float64(n) * spec.HighestPrice(tx.prices()[tx.roleOf(w).Model.String()]) / 1e6})
		}
	}
	return sum
}

func awaitedEstimates(w *rows.Worker) (sum int64) {
	for _, f := range awaitingSettlement(w) {
		sum += f.Estimate
	}
	return sum
}

// lostRequests is all that counts toward the ceiling for the requests that were lost: their estimates, and the rest.
func (tx *txn) lostRequests() spending {
	return tx.estimates((*rows.Worker).GetUnsettled).minus(tx.estimates(awaitedEstimates)).plus(tx.lostOutput())
}

// stoppedOnlyBy reports whether the firm is at its ceiling or its cap, and would not be without part.
func (tx *txn) stoppedOnlyBy(part spending) bool {
	if tx.capReached() != "" {
		return tx.capReachedWith(spending{}.minus(part)) == ""
	}
	left := tx.tokensBelowCeiling()
	return left <= 0 && left+part.tokens > 0
}

func (tx *txn) stoppedByBrokenReplies() bool { return tx.stoppedOnlyBy(tx.brokenOutput()) }

// stoppedByLostRequests also holds where it takes both them and broken replies.
func (tx *txn) stoppedByLostRequests() bool {
	return tx.stoppedOnlyBy(tx.lostRequests().plus(tx.brokenOutput()))
}
