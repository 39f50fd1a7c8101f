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

func (a spending) plus(b spending) spending {
	return spending{a.tokens + b.tokens, a.dollars + b.dollars}
}
func (a spending) minus(b spending) spending {
	return spending{a.tokens - b.tokens, a.dollars - b.dollars}
}

// outputOf prices so many tokens of a worker's output.
func (b *books) outputOf(w *rows.Worker, output int64) spending {
	if output == 0 {
		return spending{}
	}
	return spending{output, float64(output) * b.prices()[b.roleOf(w).Model.String()].GetOutput() / 1e6}
}

// flightsCouldExhaust reports whether the replies that a worker awaits could use up what it may spend. Another request
// then waits for them, so that a worker passes a cap by one request, and not by as many as its shell can start.
func (b *books) flightsCouldExhaust(w *rows.Worker) bool {
	var awaited int64
	for _, f := range inFlight(w) {
		awaited += f.OutputLimit
	}
	if awaited > 0 && awaited >= b.spendable(w) {
		return true
	}
	// No worker's balance pays for the rest of a request that was written off, so only the firm's limits count for it.
	for _, f := range awaitingSettlement(w) {
		awaited += outputBeyondEstimate(f)
	}
	return awaited > 0 && (awaited >= b.tokensBelowCeiling() || b.capReachedWith(b.outputOf(w, awaited)) != "")
}

// noteUnreported follows a reply that ended before its count came, however it ended. Its hidden reasoning may have
// run to the request's limit. That is no doing of the worker's, whose balance doesn't pay for it.
func (b *books) noteUnreported(w *rows.Worker, f *rows.Flight, c SettleModel) {
	unseen := f.OutputLimit - clampTokens(c.Output)
	if b.gatewayGaveUp(f, c) {
		unseen = f.Estimate + outputBeyondEstimate(f) // Nothing was charged for its input either.
	} else if !c.Estimated || c.Failure == "" {
		return
	}
	if unseen <= 0 {
		return
	}
	w.Unreported += unseen
	if !b.ended() {
		b.addStep("provider", officeID, "A reply to %s broke off before its count. The provider may bill up to %s more tokens for it, which count toward the firm's ceiling",
			w.Name, tokens(unseen)).on("", w.Id)
	}
}

// gatewayGaveUp reports whether a request was turned down only after its model had had time to work on it. A gateway that
// times out answers so, while the provider behind it goes on and bills for the reply.
func (b *books) gatewayGaveUp(f *rows.Flight, c SettleModel) bool {
	const (
		cloudflareTimeout = 524
		// leastWait is below the timeouts of common gateways, which start at 29 s.
		leastWait = 25 * time.Second
	)
	timeouts := []int{http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout, cloudflareTimeout}
	return slices.Contains(timeouts, c.Status) && !c.Estimated && c.Input+c.Output == 0 && b.now.Sub(f.AdmittedAt.AsTime()) >= leastWait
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
func (b *books) noteLostRequests(w *rows.Worker) {
	for _, f := range awaitingSettlement(w) {
		if b.now.Sub(f.ChargedAt.AsTime()) < settleGrace {
			continue
		}
		f.ChargedAt = nil
		if rest := outputBeyondEstimate(f); rest > 0 {
			b.addStep("provider", officeID, "No host has reported how a request of %s's ended. The provider may bill up to %s tokens beyond its estimate, which count toward the firm's ceiling",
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

func (b *books) lostOutput() (sum spending) {
	for _, w := range b.workers() {
		sum = sum.plus(b.outputOf(w, lostOutputOf(w)))
	}
	return sum
}

func (b *books) brokenOutput() (sum spending) {
	for _, w := range b.workers() {
		sum = sum.plus(b.outputOf(w, w.Unreported))
	}
	return sum
}

// estimates prices the estimates that count picks out of each worker's, as Cost does.
func (b *books) estimates(count func(*rows.Worker) int64) (sum spending) {
	for _, w := range b.workers() {
		if n := count(w); n > 0 {
			sum = sum.plus(spending{n, float64(n) * spec.HighestPrice(b.prices()[b.roleOf(w).Model.String()]) / 1e6})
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
func (b *books) lostRequests() spending {
	return b.estimates((*rows.Worker).GetUnsettled).minus(b.estimates(awaitedEstimates)).plus(b.lostOutput())
}

// stoppedOnlyBy reports whether the firm is at its ceiling or its cap, and would not be without part.
func (b *books) stoppedOnlyBy(part spending) bool {
	if b.capReached() != "" {
		return b.capReachedWith(spending{}.minus(part)) == ""
	}
	left := b.tokensBelowCeiling()
	return left <= 0 && left+part.tokens > 0
}

func (b *books) stoppedByBrokenReplies() bool { return b.stoppedOnlyBy(b.brokenOutput()) }

// stoppedByLostRequests also holds where it takes both them and broken replies.
func (b *books) stoppedByLostRequests() bool {
	return b.stoppedOnlyBy(b.lostRequests().plus(b.brokenOutput()))
}
