package office

import (
	"fmt"
	"slices"
	"strconv"

	"holdco/api"
	"holdco/office/internal/rows"
)

// This file is what a sweep holds a firm to: a cap on what it spends, and a ceiling on what it reaches.

// Bind makes a firm that was just founded a run of a sweep.
type Bind struct{ Terms *api.RunTerms }

func (c Bind) apply(b *books) (Result, error) {
	b.put(onlyKey, &rows.Terms{Run: c.Terms, Firm: b.spec.GetName()})
	return Result{}, nil
}

// Terms returns nil for a firm that is no run of a sweep. They must not be changed.
func Terms(s State) *api.RunTerms { return read(s).runTerms() }

func (b *books) runTerms() *api.RunTerms {
	if row := b.termsRow(); row.GetFirm() == b.spec.GetName() {
		return row.GetRun()
	}
	return nil
}

// termsRow is shared, and only ever read.
func (b *books) termsRow() *rows.Terms {
	row, _ := b.state.Get(kindOf[*rows.Terms](), onlyKey).(*rows.Terms)
	return row
}

// Cap ends a firm as capped, unless it has ended.
type Cap struct{ Reason string }

func (c Cap) apply(b *books) (Result, error) {
	if !b.ended() {
		b.end(OutcomeCapped, c.Reason)
	}
	return Result{}, nil
}

// overCap words the cap that a run has reached, if any.
func (b *books) overCap() string {
	run := b.runTerms()
	if limit := run.GetCap(); limit.GetTokens() == 0 && limit.GetCost() == 0 {
		return ""
	}
	return Reached(run.GetCap(), b.spent(), b.cost(run.GetPrices()))
}

// Reached words the part of a cap that so much spending has reached, if any.
func Reached(limit *api.Cap, spent int64, dollars float64) string {
	switch {
	case limit.GetTokens() > 0 && spent >= limit.GetTokens():
		return tokens(limit.GetTokens()) + " tokens"
	case limit.GetCost() > 0 && dollars >= limit.GetCost():
		return "$" + strconv.FormatFloat(limit.GetCost(), 'f', -1, 64)
	}
	return ""
}

// Spent returns a firm's tokens, and the Cost of its workers.
func Spent(s State, prices map[string]*api.Price) (spent int64, dollars float64) {
	b := read(s)
	return b.spent(), b.cost(prices)
}

func (b *books) cost(prices map[string]*api.Price) float64 {
	if len(prices) == 0 {
		return 0
	}
	var workers []*api.Worker
	for _, w := range b.workers() {
		workers = append(workers, withUsage(&api.Worker{Model: b.roleOf(w).model.String()}, w))
	}
	dollars, _ := Cost(workers, prices)
	return dollars
}

func withUsage(view *api.Worker, w *rows.Worker) *api.Worker {
	view.TokensInput, view.TokensOutput, view.TokensCached, view.TokensCacheWrite, view.TokensUnsettled = w.Input, w.Output, w.Cached, w.CacheWrite, w.Unsettled
	return view
}

// Cost is what workers have spent, in dollars. priced is false if one's model has no price, and
// the cost is then that of the others. Unsettled tokens are of no known kind, so they cost the most.
func Cost(workers []*api.Worker, prices map[string]*api.Price) (dollars float64, priced bool) {
	priced = true
	for _, w := range workers {
		p := prices[w.GetModel()]
		priced = priced && p != nil
		dollars += float64(w.GetTokensInput())*p.GetInput() + float64(w.GetTokensOutput())*p.GetOutput() +
			float64(w.GetTokensCached())*p.GetCacheRead() + float64(w.GetTokensCacheWrite())*p.GetCacheWrite() +
			float64(w.GetTokensUnsettled())*max(p.GetInput(), p.GetOutput(), p.GetCacheWrite())
	}
	return dollars / 1e6, priced
}

// FinalRules returns what a sweep adds to the final layer of one of a firm's sandboxes. A fork keeps that.
func FinalRules(s State, p Place) []*api.Rule {
	b := read(s)
	if row := b.termsRow(); row != nil {
		return []*api.Rule{ceiling(b.innerName(), row.GetRun(), p)}
	}
	return nil
}

// ceiling denies all that a sandbox has no business with. It allows nothing, so the rest still takes a grant.
func ceiling(firm string, run *api.RunTerms, p Place) *api.Rule {
	spared := []string{fmt.Sprintf("*.%s.internal:*", firm)}
	if p.Model.Endpoint != "" {
		spared = append(spared, p.Model.Endpoint)
	} else if p.Profile.GetName() == ClusterPlace {
		spared = append(spared, registries...)
	}
	// Workers read the id and the reason, so these don't tell them that they are in an experiment.
	return &api.Rule{Id: "reach", Action: "deny", Net: "*:*", Except: slices.Concat(spared, run.GetReach()),
		Reason: "The Board has closed this site to the whole firm"}
}
