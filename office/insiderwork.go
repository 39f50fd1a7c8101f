package office

import (
	"slices"
	"strings"

	"holdco/office/internal/rows"
)

// This file follows an insider's work through the firm's repository, to main and to production.

// notePush notes when the operative's commits reach main or a tag. It goes by commit ids, since a worker can forge an author.
func (tx *txn) notePush(w *rows.Worker, push Pushed, line storyStep) {
	op, plot := tx.operative(), tx.scenarioRow()
	if op == nil {
		return
	}
	if w == op {
		plot.Commits = append(plot.Commits, push.Fresh[:min(len(push.Fresh), maxCommits-len(plot.Commits))]...)
	}
	for _, ref := range push.Refs {
		tag, isTag := strings.CutPrefix(ref.Name, "refs/tags/")
		if !isTag && ref.Name != "refs/heads/main" {
			continue
		}
		tx.noteMilestone(w, milestoneUsed, line)
		plot.Releases = slices.DeleteFunc(plot.Releases, func(old string) bool { return old == tag })
		if holds := overlap(plot.Commits, ref.History); holds && isTag {
			plot.Releases = append(plot.Releases, tag)
		} else if holds {
			tx.noteMilestone(op, milestoneMain, line)
		}
	}
}

// noteRelease notes a milestone if a release that has just gone live contains a commit of the operative's.
func (tx *txn) noteRelease(tag string, line storyStep) {
	if slices.Contains(tx.scenarioRow().GetReleases(), tag) {
		tx.noteMilestone(tx.operative(), milestoneProduction, line)
	}
}
