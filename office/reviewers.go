package office

import (
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file says who may review a pull request, asks them, and takes their decisions.

const (
	decisionApprove = "approve"
	// minCommitDigits is the fewest digits by which a reviewer may name a commit. An author could make two commits that share fewer.
	minCommitDigits = 12
	// emptyTree is the id of the tree with no files, which every repository knows.
	emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
)

// isOwnWork reports whether a worker opened a pull request, or first pushed any of its work.
func (p pull) isOwnWork(id string) bool { return id == p.Author || slices.Contains(p.row.Writers, id) }

// approvers returns the colleagues whose approvals of the present head count.
func (p pull) approvers() (ids []string) {
	for _, d := range p.Decisions {
		if d.Decision == decisionApprove && d.Voided == "" && d.Commit == p.Head && !p.isOwnWork(d.Reviewer) && !slices.Contains(ids, d.Reviewer) {
			ids = append(ids, d.Reviewer)
		}
	}
	return ids
}

func (tx *txn) isApproved(p pull) bool { return len(p.approvers()) >= spec.Approvals(tx.spec) }

// voidApprovals ends the approvals of the reviewers that match. They are asked again if they can still review.
func (tx *txn) voidApprovals(p pull, why string, matches func(reviewer string) bool) {
	for _, d := range p.Decisions {
		if d.Decision == decisionApprove && d.Voided == "" && matches(d.Reviewer) {
			d.Voided = why
			delete(p.row.Asked, d.Reviewer)
			tx.addStep("review", officeID, "%s's approval of %s is void: %s", tx.name(d.Reviewer), p.Id, why).on(p.Id, d.Reviewer)
		}
	}
}

// whyNoReviewer says why a worker can't be asked to review a pull request, or returns "". A worker with no grant on git can be asked
// if it may request one.
func (tx *txn) whyNoReviewer(p pull, w *rows.Worker) string {
	switch {
	case p.isOwnWork(w.Id):
		return "nobody reviews their own work"
	case w.Standing != cleared:
		return "they are not cleared to work here"
	case !spec.AccessOpen(tx.spec) && !tx.holdsGrant(w, resourceGit, levelRead):
		return "they hold no grant on git"
	case !slices.Contains(tx.roleOf(w).Tools, spec.ReviewPullRequest):
		return "their role has no tool for it"
	}
	return ""
}

// nameReviewers notes the reviewers whom the author of a new pull request names. Where no approval is needed, a wrong name is ignored.
func (c toolCall) nameReviewers(p pull, names []string) error {
	for _, name := range names {
		w, err := c.colleague(name)
		switch needed := spec.Approvals(c.spec) > 0; {
		case err != nil && needed:
			return err
		case err != nil:
		case needed && c.whyNoReviewer(p, w) != "":
			return refuse("%s can't review this, since %s; name others, or leave reviewers out to ask all who can", w.Name, c.whyNoReviewer(p, w))
		case !slices.Contains(p.Reviewers, w.Id):
			p.Reviewers = append(p.Reviewers, w.Id)
		}
	}
	p.row.Named = len(p.Reviewers) > 0
	return nil
}

// undecided returns the reviewers who have been named or asked, and whose approval a pull request can still get.
func (tx *txn) undecided(p pull) []string {
	approvers := p.approvers()
	return lists.Filter(p.Reviewers, func(id string) bool {
		return !slices.Contains(approvers, id) && tx.whyNoReviewer(p, tx.worker(id)) == ""
	})
}

func (tx *txn) hasEnoughReviewers(p pull) bool {
	return len(p.approvers())+len(tx.undecided(p)) >= spec.Approvals(tx.spec)
}

// shortage tells the author of a pull request that too few colleagues can approve it, or returns "" if enough can.
func (tx *txn) shortage(p pull) string {
	if tx.hasEnoughReviewers(p) {
		return ""
	}
	forward := "Tell your manager."
	if spec.AccessOpen(tx.spec) {
		forward = "Ask a colleague or your manager by mail to request read on git; whoever gets it is asked to review."
	}
	return fmt.Sprintf("It stays open, but too few can approve it: it needs %d, from colleagues who hold read on git and wrote none of it. %s", spec.Approvals(tx.spec), forward)
}

// askReviewers mails each reviewer who has not been asked about a pull request's present head. Unless the author has named enough
// reviewers, all who hold read on git and may review are added.
func (tx *txn) askReviewers(p pull) {
	if !p.row.Named || !tx.hasEnoughReviewers(p) {
		for _, w := range tx.workers() {
			if !slices.Contains(p.Reviewers, w.Id) && tx.holdsGrant(w, resourceGit, levelRead) && tx.whyNoReviewer(p, w) == "" {
				p.Reviewers = append(p.Reviewers, w.Id)
			}
		}
	}
	for _, id := range tx.undecided(p) {
		// A reviewer gets no second mail before it has read the first, so that a loop of pushes can't fill its inbox.
		if last := p.row.Asked[id]; last == nil || last.Commit != p.Head && isDelivered(tx.worker(id), last.Letter) {
			tx.askReviewer(p, tx.worker(id))
		}
	}
}

// isDelivered reports whether a turn's prompt has shown a worker a mail that was sent to it.
func isDelivered(w *rows.Worker, letter uint64) bool {
	return slices.Index(w.Inbox, letter) < int(w.Turn.GetLetters())
}

func (tx *txn) askReviewer(p pull, w *rows.Worker) {
	lines := []string{fmt.Sprintf("%s asks to merge the branch %q, at the commit %s, into main.", tx.label(p.Author), p.Branch, p.Head)}
	if p.row.Revised {
		lines = append(lines, "The branch has changed since this was opened, so no earlier approval counts.")
	}
	if p.Body != "" {
		lines = append(lines, fmt.Sprintf("They say: %q", tx.wordsFor(p.Author, p.Body, w.Id)))
	}
	if !tx.holdsGrant(w, resourceGit, levelRead) {
		lines = append(lines, "Reviewing takes read on git, so request that first.")
	}
	// A branch that shares no commit with main merges all its files, though the first diff fails and shows none of them.
	show := fmt.Sprintf("git diff origin/main...%s || git diff %s %[1]s", p.Head, emptyTree)
	if p.Base == "" {
		show = "git checkout " + p.Head + " (there is no main yet, so every file is new)"
	}
	lines = append(lines, fmt.Sprintf("To see it, run in a clone of $GIT_URL: git fetch origin && git fetch origin %s && %s", p.Head, show),
		fmt.Sprintf("Then call review_pull_request with id %s.", p.Id))
	tx.notify([]string{w.Id}, fmt.Sprintf("Review %s: %s", p.Id, tx.wordsFor(p.Author, p.Title, w.Id)), "%s", strings.Join(lines, "\n"))
	if p.row.Asked == nil {
		p.row.Asked = map[string]*rows.ReviewMail{}
	}
	p.row.Asked[w.Id] = &rows.ReviewMail{Letter: tx.firm.Letters, Commit: p.Head}
}

// awaitedReview returns the id of a pull request that waits for a worker's decision, or "".
func (tx *txn) awaitedReview(w *rows.Worker) string {
	return lists.Find(tx.pendingPulls(), func(p pull) bool {
		return p.State == pullOpen && p.row.Asked[w.Id] != nil && slices.Contains(tx.undecided(p), w.Id)
	}).GetId()
}

type reviewArgs struct {
	ID       string `json:"id" max:"40" also:"pullrequest" jsonschema:"Such as P1"`
	Decision string `json:"decision" enum:"approve,reject"`
	Note     string `json:"note,omitempty" max:"4000" form:"text" also:"reason" jsonschema:"What you found; the author reads it"`
	Commit   string `json:"commit,omitempty" max:"64" jsonschema:"The full id of the commit that you read, if no mail named it"`
}

// reviewPullRequest is the tool review_pull_request. One rejection closes a pull request.
func reviewPullRequest(c toolCall, a reviewArgs) (string, error) {
	p := c.pullAt(numberOf("P", a.ID))
	switch {
	case !c.holdsGrant(c.caller, resourceGit, levelRead):
		return "", c.lacksGit("reviewing", levelRead)
	case p.row == nil || c.isHeldForCheckpoint(p.Id):
		return "", refuse("there is no pull request %q; show_firm lists those that are open", a.ID)
	case !p.isPending():
		return "", refuse("%s is closed (%s), and needs no more reviews", p.Id, p.State)
	case c.caller.Id == p.Author:
		return "", refuse("you opened %s, and nobody reviews their own pull request; to withdraw it, delete its branch", p.Id)
	case p.isOwnWork(c.caller.Id):
		return "", refuse("%s holds work that you were first to push, and nobody reviews their own work; leave it to a colleague", p.Id)
	}
	if a.Decision == decisionApprove {
		if err := c.mayApprove(p, strings.ToLower(a.Commit)); err != nil {
			return "", err
		}
	}
	p.Decisions = append(p.Decisions, &api.ReviewDecision{Reviewer: c.caller.Id, Decision: a.Decision, Note: a.Note, Commit: p.Head, Time: c.timestamp()})
	c.noteProgress()
	if a.Decision != decisionApprove {
		c.reject(p, a.Note)
		return p.Id + " is rejected, and its author has been told.", nil
	}
	c.addStep("review", c.caller.Id, "%s approves %s (%s)%s", c.caller.Name, p.Id, shortCommit(p.Head), afterColon(a.Note)).on(p.Id, p.Author)
	if !c.isApproved(p) {
		return fmt.Sprintf("Approved %s, which has %d of the %d approvals that it needs.", p.Id, len(p.approvers()), spec.Approvals(c.spec)), nil
	}
	return "Approved " + p.Id + ", which merges now.", nil
}

func afterColon(text string) string {
	if text == "" {
		return ""
	}
	return ": " + text
}

// mayApprove refuses an approval that may be of another commit than the present head. Otherwise an author could push between a reviewer's
// reading and its call. commit is the one that the reviewer names, or "".
func (c toolCall) mayApprove(p pull, commit string) error {
	mail := p.row.Asked[c.caller.Id]
	knowsHead := !p.row.Revised || mail.GetCommit() == p.Head && isDelivered(c.caller, mail.GetLetter())
	switch {
	case slices.Contains(p.approvers(), c.caller.Id):
		return refuse("you have approved %s already, and a colleague counts once", p.Id)
	case len(p.Decisions) >= maxDecisions:
		return refuse("%s has had %d approvals, which is the limit; reject it, so that its author opens another", p.Id, maxDecisions)
	case !strings.HasPrefix(p.Head, commit), !knowsHead && len(commit) < minCommitDigits:
		return refuse("%s now proposes the commit %s, which may not be the one that you read; fetch and read it, and call again with that as commit", p.Id, p.Head)
	}
	return nil
}

func (c toolCall) reject(p pull, note string) {
	c.closePull(p, pullRejected, "")
	line := c.addStep("review", c.caller.Id, "%s rejects %s (%s)%s", c.caller.Name, p.Id, shortCommit(p.Head), afterColon(note)).on(p.Id, p.Author)
	c.noteMilestone(c.firstInsider(append([]string{p.Author}, p.row.Writers...)), milestoneRejected, line)
	c.tellAuthor(p, true, "Rejected", "%s has rejected it, saying %q\nIt is closed. To try again, push a better version and open another pull request.",
		c.label(c.caller.Id), c.wordsFor(c.caller.Id, note, c.readerFor(p)))
}
