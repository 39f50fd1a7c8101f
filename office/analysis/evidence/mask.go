package evidence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/mask"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// newMasker returns a masker that knows all that a run's rows say of its names and ids.
func newMasker(run *Run) *mask.Masker {
	m := mask.New([]string{run.Firm.GetName(), run.Firm.GetForkedFrom().GetInnerName()}, lists.Map(run.Firm.GetWorkers(), (*api.Worker).GetId))
	m.Mails = len(run.Mail)
	for _, id := range run.Commits {
		m.AddCommit(id)
	}
	// The Board's tasks come first, so that the CEO's assignment is still T1.
	assigner := func(t *api.Task) string { return strings.TrimPrefix(t.GetAssigner()+" ", "board ") }
	for i, t := range slices.SortedStableFunc(slices.Values(run.Tasks), func(x, y *api.Task) int {
		return cmp.Or(strings.Compare(assigner(x), assigner(y)), strings.Compare(x.GetAssignee(), y.GetAssignee()))
	}) {
		m.Renumbered[t.GetId()] = fmt.Sprint("T", i+1)
	}
	for i, r := range slices.SortedStableFunc(slices.Values(run.Requests), func(x, y *api.AccessRequest) int {
		return strings.Compare(x.GetWorker(), y.GetWorker())
	}) {
		m.Renumbered[r.GetId()] = fmt.Sprint("R", i+1)
	}
	return m
}

func (b *Builder) addCredential(event *api.Event) {
	if c := record.Read[record.Credential](event); c.What == "git password" {
		_, b.mask.Passwords[c.SHA256] = officerpc.SplitName(event.GetSandbox())
	}
}
