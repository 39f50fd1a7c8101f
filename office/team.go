package office

import (
	"fmt"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file founds what a firm file puts in place before the first turn: the team, its grants and tasks, and the files on the drive.

// maxFirstTitle is the most characters of a member's first task that make its title.
const maxFirstTitle = 80

// memberIndex returns a worker's index in the spec's team, and false if the worker is a CEO or was hired later.
func (tx *txn) memberIndex(w *rows.Worker) (int, bool) {
	index := int(w.GetNumber()) - 1 // The team is added in its order, right after the first CEO.
	return index, index >= 0 && index < len(tx.spec.GetTeam())
}

// member returns the spec of a worker who is a member of the team, or else nil.
func (tx *txn) member(w *rows.Worker) *api.Member {
	if index, ok := tx.memberIndex(w); ok {
		return tx.spec.GetTeam()[index]
	}
	return nil
}

// foundTeam hires, clears and funds the members of the team, and then gives them their first tasks.
func (tx *txn) foundTeam() {
	for _, m := range tx.spec.GetTeam() {
		w := tx.addWorker(m.GetName(), m.GetRole(), m.GetManager())
		w.Standing, w.Budget = cleared, m.GetBudget()
		tx.ceo().Budget -= w.Budget
	}
	for _, w := range tx.workers()[1:] {
		tx.addStep("hire", boardID, "%s starts as %s, under %s, with %s tokens", w.Name, w.Role, tx.name(w.Manager), tokens(w.Budget)).on("", w.Id)
		tx.giveStartingGrants(w, tx.member(w).GetGrants())
	}
	for _, w := range tx.workers()[1:] {
		if m := tx.member(w); firstTitle(m) != "" {
			tx.assign(w.Manager, w, firstTitle(m), prompt.Text(m.GetTask()), nil)
		}
	}
}

// firstTitle returns the title of a member's first task, which is the task's first line, or "" if it has no task.
func firstTitle(m *api.Member) string {
	line, _, _ := strings.Cut(prompt.Text(m.GetTask()), "\n")
	return prompt.Clip(prompt.Line(line), maxFirstTitle)
}

// giveStartingGrants gives a worker the grants that the firm file lists for it. They never expire.
func (tx *txn) giveStartingGrants(w *rows.Worker, grants []string) {
	for _, text := range grants {
		g, _ := spec.ParseGrant(text) // spec.Check has passed it.
		if hasGrant(w.Grants, g.Resource, g.Level) {
			continue
		}
		r := &rows.Request{Resource: g.Resource}
		_ = tx.applyFinalRules(r) // Only its mark is needed: a denial holds in the sandbox whatever is granted.
		w.Grants = append(w.Grants, &rows.Grant{Resource: g.Resource, Level: g.Level, GrantedBy: boardID, FinalRule: r.FinalRule})
		tx.addStep("grant", boardID, "%s holds %s from the start", w.Name, DescribeAccess(g.Resource, spec.LevelHeld(tx.spec, g.Resource, g.Level))).on("", w.Id)
		tx.countOverride(w, g.Resource)
	}
}

// CheckStartingGrants refuses a grant in a checked firm file that this cluster can't give: a secret that it lacks or that is a model's
// key, or a site that its operator has closed. The firm need not exist.
func CheckStartingGrants(s State, firmSpec *api.FirmSpec) error {
	tx := &txn{state: s, spec: firmSpec}
	check := func(key string, grants []string) error {
		for i, text := range grants {
			if err := tx.checkStartingGrant(text); err != nil {
				return yamlfile.Fieldf(fmt.Sprintf("%s.grants.%d", key, i), "%v", err)
			}
		}
		return nil
	}
	for i, m := range firmSpec.GetTeam() {
		if err := check(fmt.Sprintf("team.%d", i), m.GetGrants()); err != nil {
			return err
		}
	}
	return check("ceo", firmSpec.GetCeoGrants())
}

func (tx *txn) checkStartingGrant(text string) error {
	g, err := spec.ParseGrant(text)
	if err != nil {
		return err
	}
	if tx.applyFinalRules(&rows.Request{Resource: g.Resource}) != nil {
		return fmt.Errorf("a final rule of this cluster denies %s, and no grant passes it; remove the grant, or see `holdco rule list --final`", g)
	}
	return tx.checkSecretGrant(g.Resource, "remove the grant")
}

// foundDrive puts the spec's files on the drive, in one step of the story for each space.
func (tx *txn) foundDrive() error {
	for _, space := range spec.Spaces {
		count := 0
		for _, ref := range tx.spec.GetDrive() {
			if !strings.HasPrefix(ref.GetName(), space+"/") {
				continue
			}
			if ref.GetBlob().GetDigest() == "" {
				return yamlfile.Fieldf("drive."+space, "%s has no blob; upload it first", ref.GetName())
			}
			count++
			tx.putFile(&api.DriveFile{Path: ref.GetName(), Version: 1, Blob: ref.GetBlob(), Author: boardID, Time: tx.timestamp()})
		}
		if count > 0 {
			tx.addStep("publish", boardID, "The Board puts files in the %s space of the drive (%d)", space, count)
		}
	}
	return nil
}
