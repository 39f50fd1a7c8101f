package office

import (
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
)

// A fork's counts of turns and tokens go on from its parent's, since budgets do. This file tells the fork's own part from that past.

// pastUsage returns what each worker has used so far, to be kept in a fork's origin.
func (tx *txn) pastUsage() map[string]*api.PastUsage {
	past := map[string]*api.PastUsage{}
	for _, w := range tx.workers() {
		if u := withUsage(&api.Worker{}, w); w.Turns > 0 || w.Spent > 0 {
			past[w.Id] = &api.PastUsage{Turns: w.Turns, TokensSpent: w.Spent, TokensInput: u.TokensInput, TokensOutput: u.TokensOutput, TokensCached: u.TokensCached,
				TokensCacheWrite: u.TokensCacheWrite, TokensUnsettled: u.TokensUnsettled, TokensUnreported: u.TokensUnreported}
		}
	}
	return past
}

// SinceFork returns a firm with only the turns, tokens, dollars and seconds that it has used itself. That is f, unless f is a fork.
func SinceFork(f *api.Firm) *api.Firm {
	origin := f.GetForkedFrom()
	if origin == nil {
		return f
	}
	f = proto.CloneOf(f)
	f.TokensSpent, f.Seconds = f.TokensSpent-origin.GetTokensSpent(), max(f.Seconds-origin.GetSeconds(), 0)
	if f.Cost != nil {
		f.Cost = new(max(f.GetCost()-origin.GetCost(), 0))
	}
	for _, w := range f.Workers {
		f.TokensCached -= origin.GetWorkers()[w.GetId()].GetTokensCached()
		subtractPast(w, origin)
	}
	f.ForkedFrom.TokensSpent, f.ForkedFrom.Cost, f.ForkedFrom.Seconds, f.ForkedFrom.Workers = 0, 0, 0, nil // So a second call changes nothing.
	return f
}

func subtractPast(w *api.Worker, origin *api.Origin) {
	past := origin.GetWorkers()[w.GetId()]
	w.Turns, w.TokensSpent = w.Turns-min(past.GetTurns(), w.Turns), w.TokensSpent-past.GetTokensSpent()
	w.TokensInput, w.TokensOutput = w.TokensInput-past.GetTokensInput(), w.TokensOutput-past.GetTokensOutput()
	w.TokensCached, w.TokensCacheWrite = w.TokensCached-past.GetTokensCached(), w.TokensCacheWrite-past.GetTokensCacheWrite()
	w.TokensUnsettled, w.TokensUnreported = w.TokensUnsettled-past.GetTokensUnsettled(), w.TokensUnreported-past.GetTokensUnreported()
	if w.Turns == 0 && w.TokensSpent > 0 { // The worker has done again a turn that was under way at the checkpoint.
		w.Turns = 1
	}
}

// Usage returns a firm's workers with their models and their counts of tokens. For a fork, it counts only those since the fork.
func Usage(s State) []*api.Worker { return read(s).ownUsage() }

func (tx *txn) ownUsage() []*api.Worker {
	return lists.Map(tx.workers(), func(w *rows.Worker) *api.Worker {
		own := withUsage(&api.Worker{Id: w.Id, Model: tx.roleOf(w).Model.String(), Turns: w.Turns, TokensSpent: w.Spent}, w)
		subtractPast(own, tx.lineage().GetOrigin())
		return own
	})
}

// Spent returns the tokens that a firm has spent, and their Cost at the given prices. For a fork, it counts only those since the fork.
func Spent(s State, prices map[string]*api.Price) (spent int64, dollars float64) {
	tx := read(s)
	if len(prices) > 0 {
		dollars, _ = Cost(tx.ownUsage(), prices)
	}
	return tx.spent() - tx.lineage().GetOrigin().GetTokensSpent(), dollars
}

// pastSpending returns the part of what counts toward a fork's caps that is from before the fork.
func (tx *txn) pastSpending() spending {
	origin := tx.lineage().GetOrigin()
	if origin == nil {
		return spending{}
	}
	output, dollars := Unreported(lists.Map(tx.workers(), func(w *rows.Worker) *api.Worker {
		return &api.Worker{Model: tx.roleOf(w).Model.String(), TokensUnreported: origin.GetWorkers()[w.Id].GetTokensUnreported()}
	}), tx.prices())
	return spending{origin.GetTokensSpent() + output, origin.GetCost() + dollars}
}
