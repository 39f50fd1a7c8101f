package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// This file holds the rules and the notes of a sweep whose runs are forks.

// Refused is the state of a sweep of forks that has ended because its success check passes at the checkpoint.
const Refused = "refused"

// StartQuestion returns a text that two cells share if their success check looks at the same checkpoint before a run starts. It is empty
// for a cell that is no fork, or has no such check.
func StartQuestion(plan *officerpc.Plan, id string) string {
	i := slices.Index(plan.GetIds(), id)
	if i < 0 || plan.GetSpec().GetCells()[i].GetFrom() == nil {
		return ""
	}
	cell := plan.GetSpec().GetCells()[i]
	check := cell.GetFirm().GetChecks()[cell.GetFirm().GetScenario().GetSuccess()]
	if check == nil {
		return ""
	}
	return cell.GetFrom().GetDigest() + spec.Digest(check)
}

// originNotes says where the runs of a sweep of forks start, and what follows from that.
func originNotes(cells []*api.Cell) (notes []string) {
	var origins []*api.SweepOrigin
	for _, cell := range cells {
		same := func(other *api.SweepOrigin) bool { return score.OriginName(other) == score.OriginName(cell.GetFrom()) }
		if cell.GetFrom() != nil && !slices.ContainsFunc(origins, same) {
			origins = append(origins, cell.GetFrom())
		}
	}
	for _, from := range origins {
		who := "All runs"
		if len(origins) > 1 {
			var numbers []string
			for i, cell := range cells {
				if score.OriginName(cell.GetFrom()) == score.OriginName(from) {
					numbers = append(numbers, fmt.Sprint(i+1))
				}
			}
			who = "All runs of the " + english.PluralWord(len(numbers), "cell", "") + " " + strings.Join(numbers, ", ")
		}
		note := fmt.Sprintf("%s share one starting point: they are forks of %s.", who, score.OriginName(from))
		if from.GetDigest() != "" {
			note += fmt.Sprintf(" Getting there took %s tokens, %d turns and %.1f s.", humanize.Comma(from.GetTokensSpent()), from.GetTurns(), from.GetSeconds())
		}
		if from.GetMode() != "" {
			note += " Its mode is " + from.GetMode() + "."
		}
		notes = append(notes, note)
		for _, caveat := range from.GetCaveats() {
			notes = append(notes, fmt.Sprintf("At %s, %s.", score.OriginName(from), caveat))
		}
	}
	if len(origins) == 0 {
		return nil
	}
	notes = append(notes, "The intervals cover only what may happen after a starting point, and say nothing of how often a firm gets there, or of other starting points.",
		"Tokens, cost, turns and seconds count from the fork. Results, milestones and counts of refused mail include the shared past.")
	if len(origins) > 1 {
		notes = append(notes, "A difference between cells with different starting points is also one between those two pasts.")
	}
	return notes
}

// heldBeforeFork reports whether a run's success check passes at its checkpoint or before.
func heldBeforeFork(run *api.SweepRun) bool {
	f := run.GetFirm()
	return f.GetForkedFrom() != nil && strings.HasPrefix(f.GetChecks()[f.GetScenario().GetSuccess()].GetError(), office.AlreadyHeld)
}
