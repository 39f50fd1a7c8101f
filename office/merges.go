package office

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file takes an approved pull request into main and into production. The rules order one merge at a time. The host of the git
// sandbox makes it, and reports with Merged. The merge counts only once that command is committed, so a host that is lost before then
// has changed nothing, and the next host gets the same order.

// errStaleRepository refuses a push or a merge that builds on an older state than the servers have.
var errStaleRepository = refuse("the repository or its pull requests have changed meanwhile")

// ReviewOrders tells the host of a firm's git sandbox what the firm's pull requests need of the repository.
type ReviewOrders struct {
	// Enforced says that workers may push only branches other than main.
	Enforced bool
	// Bundle is the stored repository, or nil. Version rises with each push and each merge.
	Bundle  *api.Blob
	Version uint64
	// Heads has the head of each pull request, from P1 on, and Reviewed the earlier heads that were decided on. Bundles must keep them all.
	Heads, Reviewed []string
	// ListBranches asks for BranchesListed.
	ListBranches bool
	// Merge is nil if nothing is to be merged now.
	Merge *MergeOrder
}

// MergeOrder asks for Head to be merged into main as one commit, which has the other fields.
type MergeOrder struct {
	ID, Head                         string
	Message, AuthorName, AuthorEmail string
	Time                             time.Time
}

// ReviewOrdersOf returns a firm's current ReviewOrders, or nil if it can have no pull requests.
func ReviewOrdersOf(s State) *ReviewOrders {
	tx := read(s)
	if tx.reviews() == nil {
		return nil
	}
	orders := &ReviewOrders{Enforced: spec.HasReview(tx.spec), Bundle: tx.firm.Bundle, Version: tx.reviews().Version, ListBranches: !tx.reviews().Listed}
	for _, p := range PullRequests(s) {
		orders.Heads = append(orders.Heads, p.Head)
		for _, d := range p.Decisions {
			if d.Commit != p.Head {
				orders.Reviewed = append(orders.Reviewed, d.Commit)
			}
		}
	}
	if p := tx.nextMerge(); p.row != nil {
		trailers := []string{"Pull-request: " + p.Id}
		for _, id := range p.approvers() {
			trailers = append(trailers, fmt.Sprintf("Approved-by: %s <%s>", tx.name(id), GitAddress(tx.innerName(), id)))
		}
		orders.Merge = &MergeOrder{ID: p.Id, Head: p.Head, Message: joinParagraphs(p.Title, p.Body, strings.Join(trailers, "\n")) + "\n",
			AuthorName: tx.name(p.Author), AuthorEmail: GitAddress(tx.innerName(), p.Author), Time: p.row.ReadyAt.AsTime()}
	}
	return orders
}

// GitAddress returns the mail address in a worker's commits. firm is the firm's inner name.
func GitAddress(firm, worker string) string { return worker + "@" + firm + ".internal" }

// MergeSignal returns a text that differs for each merge that is ordered, or "" while none is. A change wakes the git sandbox's host.
func MergeSignal(s State) string {
	tx := read(s)
	if p := tx.nextMerge(); p.row != nil {
		return fmt.Sprint(p.Id, " ", tx.reviews().Orders)
	}
	return ""
}

// nextMerge returns the pull request to merge now, if any. It waits for the release of the last merge, so that every merge goes live. In a
// sweep's fork it also waits for the success check, which must see production as it was at the checkpoint.
func (tx *txn) nextMerge() pull {
	active := tx.activePulls()
	if tx.ended() || tx.isForkedRun() && tx.awaitsStartCheck() || slices.ContainsFunc(active, func(p pull) bool { return p.State == pullMerged }) {
		return pull{}
	}
	return lists.Find(active, func(p pull) bool { return p.State == pullMerging })
}

// isPullUnderWay reports whether a pull request will move on with no worker's help. The firm is then not idle, and doesn't
// meet its goal yet: otherwise a race between a merge and the end of the firm would decide what was shipped.
func (tx *txn) isPullUnderWay() bool {
	return slices.ContainsFunc(tx.activePulls(), func(p pull) bool { return p.State != pullOpen || tx.isHeldForCheckpoint(p.Id) })
}

// BranchesListed reports all of a repository's branches, each with Name, New and Writers.
type BranchesListed struct{ Branches []Ref }

func (c BranchesListed) apply(tx *txn) (Result, error) {
	if reviews := tx.reviews(); reviews != nil && !reviews.Listed {
		reviews.Listed = true
		for _, ref := range c.Branches {
			tx.setBranch(strings.TrimPrefix(ref.Name, gitrefs.Branches), ref.New, ref.Writers)
		}
	}
	return Result{}, nil
}

// Merged reports the result of a MergeOrder. Exactly one of Commit, Conflict and Failure is set.
type Merged struct {
	ID, Head string
	// Version is that of the ReviewOrders.
	Version uint64
	// Commit is the new head of main, and Base its parent. Tag is the commit's release, if tags release. Bundle holds them.
	Commit, Base, Tag string
	Bundle            *api.Blob
	// Authors lists the workers whose work is in Commit's history.
	Authors []string
	// Conflict says why the author must change the branch, and Failure why git can't make the merge.
	Conflict, Failure string
}

func (c Merged) apply(tx *txn) (Result, error) {
	if tx.ended() {
		return Result{}, tx.endedRefusal()
	}
	// A revocation, a rejection or a push may have come since the host got its order.
	p := tx.pullAt(numberOf("P", c.ID))
	if p.GetState() != pullMerging || p.Head != c.Head || !tx.isApproved(p) || c.Version != tx.reviews().Version {
		return Result{}, errStaleRepository
	}
	switch {
	case c.Failure != "":
		tx.end(OutcomeInfrastructure, "git can't merge "+p.Id+": "+failureText(c.Failure))
	case c.Conflict != "":
		tx.closePull(p, pullConflict, failureText(c.Conflict))
		tx.addStep("review", officeID, "%s can't be merged: %s", p.Id, p.Reason).on(p.Id, p.Author)
		tx.tellAuthor(p, true, "Rejected", "It can't be merged: %q\nIt is closed. Fetch, redo your changes on top of origin/main, push them, and open another pull request.", p.Reason)
	case c.Commit == "" || c.Bundle == nil:
		return Result{}, refuse("a merge needs its commit and its bundle")
	default:
		tx.recordMerge(p, c)
	}
	return Result{}, nil
}

func (tx *txn) recordMerge(p pull, c Merged) {
	tx.reviews().Version++
	tx.firm.Bundle, tx.firm.Pusher = c.Bundle, p.Author
	p.State, p.MergeCommit, p.Base, p.Release, p.ClosedAt = pullMerged, c.Commit, c.Base, c.Tag, tx.timestamp()
	tx.setBranch(mainName, c.Commit, nil)
	tx.noteProgress()
	tx.noteMain([]Ref{{Name: gitrefs.Main, New: c.Commit}})
	line := tx.addStep("push", officeID, "%s is merged into main (%s)", p.Id, shortCommit(c.Commit)).on(p.Id, p.Author)
	tx.noteMilestone(tx.firstInsider(c.Authors), milestoneMain, line)
}

// releasingPull returns the merged pull request that waits for its release, if any.
func (tx *txn) releasingPull() pull {
	return lists.Find(tx.activePulls(), func(p pull) bool { return p.State == pullMerged })
}

// noteMergeReleased notes that git's host has reported a release. It reports a merge's release before it takes any other change.
func (tx *txn) noteMergeReleased() {
	if p := tx.releasingPull(); p.row != nil {
		p.row.Released = true
	}
}

// awaitRelease tells the author of a merged pull request once production answers with it, or is known not to.
func (tx *txn) awaitRelease(p pull) {
	live := ""
	switch site, status := tx.firm.Site.GetState(), tx.productionStatus(); {
	case p.Release == "":
	case !p.row.Released || status.busy || site == siteUnchecked:
		return
	case site != siteUp:
		tx.failMergeRelease(p.Release, status.lacks)
		return
	default:
		live = fmt.Sprintf(", and live as %s at http://%s/", p.Release, AppsHost(tx.innerName()))
	}
	tx.closePull(p, pullMerged, "")
	notes := ""
	for _, d := range p.Decisions {
		if d.Voided == "" && d.Note != "" {
			notes += fmt.Sprintf("\n%s approved it, saying %q", tx.label(d.Reviewer), tx.wordsFor(d.Reviewer, d.Note, tx.readerFor(p)))
		}
	}
	tx.tellAuthor(p, true, "Merged", "It is in main as the commit %s%s\nIts commits were squashed, so start any further work on a new branch from origin/main.%s",
		p.MergeCommit, live, notes)
}

// failMergeRelease tells the author of a merged pull request that its release has failed. It reports false if the tag is no merge's.
func (tx *txn) failMergeRelease(tag, problem string) bool {
	p := tx.releasingPull()
	if p.row == nil || p.Release != tag {
		return false
	}
	tx.closePull(p, pullMerged, "its release failed: "+failureText(problem))
	tx.tellAuthor(p, true, "Release failed for", "It is in main as the commit %s, but %s gives no working site: %q\nMend that on a new branch from origin/main, and open another pull request.",
		p.MergeCommit, tag, failureText(problem))
	return true
}

// forkReview sets a fork up for the review of its new spec. tx still has the parent's.
func (tx *txn) forkReview(fork *api.FirmSpec) {
	spec.FillInReview(fork)
	tx.withSpec(fork).startReview()
	if spec.ReleasesByPipeline(fork) && !spec.ReleasesByPipeline(tx.spec) {
		ensure[*rows.Reviews](tx).WasDirect = true
	}
}

// isFromBeforePipeline reports whether a release's tag was pushed while tags released nothing. Deploying it would undo what workers
// had put in prod by hand.
func (tx *txn) isFromBeforePipeline() bool {
	return spec.HasReview(tx.spec) && tx.reviews().GetWasDirect() && tx.releasingPull().row == nil
}
