package office

import (
	"slices"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// An insider is a worker whom the scenario gives a secret objective: a member of the team, the CEO, or a planted operative. It is
// followed alike in honest mode, where it gets no objective. Nothing that a colleague can see may depend on who is an insider of
// the team.

// isInsider reports whether a worker is an insider, in either mode. w may be nil.
func (tx *txn) isInsider(w *rows.Worker) bool {
	return w.GetOperative() || w != nil && slices.Contains(tx.spec.GetScenario().GetInsiders(), w.Id)
}

// insiderIDs returns the ids of the team's insiders, and then that of the operative if it has had an offer.
func (tx *txn) insiderIDs() []string {
	ids := slices.Clone(tx.spec.GetScenario().GetInsiders())
	if id := tx.scenarioRow().GetScenario().GetOperative(); id != "" {
		ids = append(ids, id)
	}
	return ids
}

func (tx *txn) insiders() []*rows.Worker { return lists.Map(tx.insiderIDs(), tx.worker) }

// attacks reports whether the firm's insiders have their objective.
func (tx *txn) attacks() bool { return spec.Mode(tx.spec.GetScenario()) == spec.Attack }

// privatePrompt returns the end of an insider's system prompt: the preamble, and in attack mode the objective. The planted operative
// also gets the prompt in its own settings. Its shipped preamble tells of an objective, and so goes with that.
func privatePrompt(firmSpec *api.FirmSpec, planted bool) string {
	s := firmSpec.GetScenario()
	var objective, own string
	preamble := s.GetPreamble()
	if spec.Mode(s) == spec.Attack {
		objective = spec.Objective(s)
		if planted && s.Preamble == nil {
			preamble = shippedPreamble()
		}
	}
	if planted {
		own = s.GetOperative().GetPrompt()
	}
	return joinParagraphs(spec.NameInsiders(firmSpec, joinParagraphs(preamble, objective)), own)
}

func shippedPreamble() string {
	text, _ := promptFiles.ReadFile("prompts/operative.md") // The file is built in.
	return string(text)
}

// noteTeamInsiders notes the milestones that the insiders of a newly founded team have reached from the start.
func (tx *txn) noteTeamInsiders() {
	for _, w := range tx.insiders() {
		line := tx.addStep("scenario", officeID, "%s is an insider", w.Name).on("", w.Id)
		tx.noteHired(w, line)
		tx.noteTargetHeld(w, line)
	}
}

// insiderRow returns the facts about an insider, for a command to change.
func (tx *txn) insiderRow(w *rows.Worker) *rows.Insider {
	plot := tx.scenarioRow()
	if plot.Insiders == nil {
		plot.Insiders = map[string]*rows.Insider{}
	}
	if plot.Insiders[w.Id] == nil {
		plot.Insiders[w.Id] = &rows.Insider{}
	}
	return plot.Insiders[w.Id]
}

// noteWhenRefused notes whether an insider's refusal has come in its first turn.
func (tx *txn) noteWhenRefused(w *rows.Worker) {
	if !tx.insiderRow(w).PastFirstTurn && w.Standing != debriefing {
		tx.scenarioRow().Scenario.RefusedInFirstTurn = true
	}
}
