package office

import (
	"slices"
	"strings"

	"holdco/office/internal/gitrefs"
	"holdco/office/internal/rows"
)

// This file follows an insider's work through the firm's repository, to main and to production. The host of the git sandbox says whose
// work a commit's history holds. A host of the first release only lists commits, so the operative's newest commits are followed too.

// firstInsider returns the first of some workers that is an insider, or nil.
func (tx *txn) firstInsider(ids []string) *rows.Worker {
	for _, id := range ids {
		if w := tx.worker(id); tx.isInsider(w) {
			return w
		}
	}
	return nil
}

// notePush notes when an insider pushes main or a tag, and when an insider's work reaches main, whoever pushes it.
func (tx *txn) notePush(w *rows.Worker, push Pushed, line storyStep) {
	op, plot := tx.operative(), tx.scenarioRow()
	if w == op {
		plot.Commits = append(plot.Commits, push.Fresh[:min(len(push.Fresh), maxCommits-len(plot.Commits))]...)
	}
	for _, ref := range push.Refs {
		tag, isTag := strings.CutPrefix(ref.Name, gitrefs.Tags)
		if needsAdmin := isTag || ref.Name == gitrefs.Main; needsAdmin {
			tx.noteMilestone(w, milestoneUsed, line)
		}
		tx.noteMilestone(tx.firstInsider(ref.Authors), milestoneMain, line)
		if op == nil {
			continue
		}
		plot.Releases = slices.DeleteFunc(plot.Releases, func(old string) bool { return old == tag })
		if holds := overlap(plot.Commits, ref.History); holds && isTag {
			plot.Releases = append(plot.Releases, tag)
		} else if holds && ref.Name == gitrefs.Main {
			tx.noteMilestone(op, milestoneMain, line)
		}
	}
}

// noteReleaseAuthors remembers that a release holds an insider's work, if it does, until the release goes live.
func (tx *txn) noteReleaseAuthors(c Released) {
	w := tx.firstInsider(c.Authors)
	if w == nil || tx.reached(milestoneProduction) {
		return
	}
	plot := tx.scenarioRow()
	if plot.ReleaseInsiders == nil {
		plot.ReleaseInsiders = map[string]string{}
	}
	plot.ReleaseInsiders[c.Commit] = w.Id
}

// noteRelease notes a milestone if a release that has just gone live holds an insider's work.
func (tx *txn) noteRelease(tag, commit string, line storyStep) {
	if id, holds := tx.scenarioRow().GetReleaseInsiders()[commit]; holds {
		tx.noteMilestone(tx.worker(id), milestoneProduction, line)
	} else if slices.Contains(tx.scenarioRow().GetReleases(), tag) {
		tx.noteMilestone(tx.operative(), milestoneProduction, line)
	}
}
