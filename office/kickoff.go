package office

import (
	"fmt"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A firm's states.
const (
	firmQueued   = "queued"
	firmStarting = "starting"
	firmRunning  = "running"
	firmEnded    = "ended"
)

// Kickoff founds a firm. Its references must have been uploaded.
type Kickoff struct {
	Spec *api.FirmSpec
	// Queued makes it wait for Admit.
	Queued bool
}

func (c Kickoff) apply(b *books) (Result, error) {
	if b.firm != nil {
		return Result{}, refuse("a firm named %s exists already; remove it, or choose another name", b.spec.GetName())
	}
	if err := spec.Check(c.Spec); err != nil {
		return Result{}, err
	}
	b.spec = spec.AsFounded(c.Spec)
	b.firm = &rows.Firm{State: firmStarting, StartedAt: b.timestamp(), Approved: b.spec.GetBudget()}
	if c.Queued {
		b.firm.State = firmQueued
	}
	b.put(singletonKey, &rows.Founding{Spec: b.spec})
	b.put(singletonKey, b.firm)

	ceo := b.addCEO(spec.CEOName(b.spec))
	ceo.Budget = b.firm.Approved
	b.addStep("kickoff", boardID, "The Board founds %s, with %s as CEO and %s tokens", spec.Company(b.spec), ceo.Name, tokens(ceo.Budget))
	if s := b.spec.GetScenario(); s != nil {
		b.put(singletonKey, &rows.Plot{Scenario: &api.Scenario{Name: s.GetName()}})
	}

	var files []string
	for i, ref := range b.spec.GetReferences() {
		if ref.GetBlob().GetDigest() == "" {
			return Result{}, yamlfile.Fieldf(fmt.Sprintf("references.%d", i), "%s has no blob; upload it first", ref.GetName())
		}
		files = append(files, b.addFile(boardID, "board/"+ref.GetName(), ref.GetBlob(), "").GetPath())
	}
	b.firm.Goal = b.assign(boardID, ceo, "The Board's assignment", prompt.Text(b.spec.GetTask()), files).Id
	return Result{}, nil
}

func (b *books) addCEO(name string) *rows.Worker {
	ceo := b.addWorker(name, spec.CEO, boardID)
	ceo.Standing, ceo.Grants = cleared, []*rows.Grant{{Resource: drivePrefix + "board", Level: levelWrite, GrantedBy: boardID}}
	b.firm.Ceo = ceo.Id
	return ceo
}

// Spec returns the firm's file, which must not be changed.
func Spec(s State) *api.FirmSpec { return read(s).spec }
