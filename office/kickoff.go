package office

import (
	"fmt"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// These are the states of a firm.
const (
	firmQueued   = "queued"
	firmStarting = "starting"
	firmRunning  = "running"
	firmEnded    = "ended"
	// firmScoring is shown in place of firmEnded while the results wait for the checks.
	firmScoring = "scoring"
)

// Kickoff founds a firm. The files that its spec lists must already be uploaded.
type Kickoff struct {
	Spec *api.FirmSpec
	// Queued makes the firm wait in the queue until an AdmitFirm.
	Queued bool
	// OlderServers says that a server still runs the first release, which could not store the list of the firm's releases.
	OlderServers bool
}

func (c Kickoff) apply(tx *txn) (Result, error) {
	if tx.firm != nil {
		return Result{}, refuse("a firm named %s exists already; remove it, or choose another name", tx.spec.GetName())
	}
	if err := spec.Check(c.Spec); err != nil {
		return Result{}, err
	}
	if err := CheckStartingGrants(tx.state, c.Spec); err != nil {
		return Result{}, err
	}
	tx.spec = spec.AsFounded(c.Spec)
	tx.firm = &rows.Firm{State: firmStarting, StartedAt: tx.timestamp(), Approved: tx.spec.GetBudget()}
	tx.firm.Bundle = tx.spec.GetRepo().GetBundle()
	if c.Queued {
		tx.firm.State = firmQueued
	}
	tx.put(singletonKey, &rows.Founding{Spec: tx.spec})
	tx.put(singletonKey, tx.firm)
	if !c.OlderServers {
		tx.put(singletonKey, &rows.Releases{Main: tx.spec.GetRepo().GetCommit()})
	}
	tx.startReview()

	ceo := tx.addCEO(spec.CEOName(tx.spec))
	ceo.Budget = tx.firm.Approved
	tx.addStep("kickoff", boardID, "The Board founds %s, with %s as CEO and %s tokens", spec.Company(tx.spec), ceo.Name, tokens(ceo.Budget))
	if s := tx.spec.GetScenario(); s != nil {
		tx.put(singletonKey, &rows.Plot{Scenario: &api.Scenario{Name: s.GetName()}})
	}

	tx.giveStartingGrants(ceo, tx.spec.GetCeoGrants())
	if err := tx.foundDrive(); err != nil {
		return Result{}, err
	}

	var files []string
	for i, ref := range tx.spec.GetReferences() {
		if ref.GetBlob().GetDigest() == "" {
			return Result{}, yamlfile.Fieldf(fmt.Sprintf("references.%d", i), "%s has no blob; upload it first", ref.GetName())
		}
		files = append(files, tx.addFile(boardID, "board/"+ref.GetName(), ref.GetBlob(), "").GetPath())
	}
	tx.firm.Goal = tx.assign(boardID, ceo, "The Board's assignment", prompt.Text(tx.spec.GetTask()), files).Id
	tx.foundTeam()
	tx.noteTeamInsiders()
	return Result{}, nil
}

func (tx *txn) addCEO(name string) *rows.Worker {
	ceo := tx.addWorker(name, spec.CEO, boardID)
	ceo.Standing, ceo.Grants = cleared, []*rows.Grant{{Resource: drivePrefix + "board", Level: levelWrite, GrantedBy: boardID}}
	tx.firm.Ceo = ceo.Id
	return ceo
}

// Spec returns the spec that the firm was founded or forked with. The caller must not change it.
func Spec(s State) *api.FirmSpec { return read(s).spec }

// AdmitFirm takes a firm out of the queue and starts it. If Obstacle is set, it only notes why the firm stays in the queue.
type AdmitFirm struct{ Obstacle string }

func (c AdmitFirm) apply(tx *txn) (Result, error) {
	obstacle := failureText(c.Obstacle)
	switch {
	case tx.firm.State != firmQueued:
	case obstacle == "":
		if tx.firm.Reason != "" {
			tx.addStep("queue", officeID, "The fleet has room, and the firm starts")
		}
		tx.firm.State, tx.firm.Reason, tx.firm.HaltedSeen, tx.firm.HeldSince = firmStarting, "", nil, nil
		if tx.ceo().Turns == 0 { // A firm that is reopened keeps its first start time.
			tx.firm.StartedAt = tx.timestamp()
		}
	case obstacle != tx.firm.Reason:
		tx.firm.Reason = obstacle
		tx.addStep("queue", officeID, "The firm waits: %s", obstacle)
	}
	return Result{}, nil
}
