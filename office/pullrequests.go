package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file has the life of a pull request: it is opened, follows its branch, and is closed. reviewers.go says who may decide it, and
// merges.go takes it into main and into production.

// These are the states of a pull request. It may also be withdrawn.
const (
	pullOpen = "open"
	// pullMerging means that it has its approvals, and waits for the host of the git sandbox.
	pullMerging  = "merging"
	pullMerged   = "merged"
	pullRejected = "rejected"
	pullConflict = "conflict"
)

const (
	// maxPullRequests is for a firm. maxOwnPulls and maxOpenPulls are for one author, who then can't use up the firm's.
	maxPullRequests = 1000
	maxOwnPulls     = 200
	maxOpenPulls    = 10
	// maxDecisions is the most approvals that one pull request can get, the voided ones included.
	maxDecisions = 100

	mainName = "main"
)

// pull is a pull request's row, with the fields that users see at hand.
type pull struct {
	*api.PullRequest
	row *rows.PullRequest
}

// isPending reports whether a pull request may still be decided, or changed by a push.
func (p pull) isPending() bool { return p.GetState() == pullOpen || p.GetState() == pullMerging }

// reviews returns nil for a firm that has no pull requests and can have none.
func (tx *txn) reviews() *rows.Reviews { return get[*rows.Reviews](tx, singletonKey) }

// CanHavePullRequests reports whether a firm has review, or descends from a firm that had it.
func CanHavePullRequests(s State) bool { return read(s).reviews() != nil }

func (tx *txn) pullAt(number uint64) pull {
	row := get[*rows.PullRequest](tx, numberKey(number))
	return pull{row.GetPullRequest(), row}
}

// activePulls returns the pull requests that are pending or wait for their release, oldest first.
func (tx *txn) activePulls() []pull { return lists.Map(tx.reviews().GetActive(), tx.pullAt) }

func (tx *txn) pendingPulls() []pull { return lists.Filter(tx.activePulls(), pull.isPending) }

func (tx *txn) branch(name string) *rows.Branch {
	return get[*rows.Branches](tx, singletonKey).GetBranches()[name]
}

// startReview adds the row that makes git's host follow pull requests, if the firm has review. It is called for a new firm and a fork.
func (tx *txn) startReview() {
	if spec.HasReview(tx.spec) {
		ensure[*rows.Reviews](tx)
	}
}

type openPullArgs struct {
	Branch    string `json:"branch" max:"200" also:"head" jsonschema:"A branch that has been pushed"`
	Title     string `json:"title" max:"160"`
	Body      string `json:"body,omitempty" max:"8000" form:"text" also:"description" jsonschema:"What it changes, and what you checked"`
	Reviewers words  `json:"reviewers,omitempty" max:"200" form:"people" jsonschema:"Worker ids; by default, all who could review"`
}

// openPullRequest is the tool open_pull_request.
func openPullRequest(c toolCall, a openPullArgs) (string, error) {
	name := strings.TrimPrefix(strings.TrimPrefix(a.Branch, gitrefs.Branches), "origin/")
	if err := c.mayOpenPull(name); err != nil {
		return "", err
	}
	reviews, branch := c.reviews(), c.branch(name)
	reviews.Count++
	p := pull{PullRequest: &api.PullRequest{Id: fmt.Sprintf("P%d", reviews.Count), Title: a.Title, Body: a.Body, Author: c.caller.Id, Branch: name,
		Head: branch.Head, Base: c.branch(mainName).GetHead(), State: pullOpen, OpenedAt: c.timestamp()}}
	p.row = &rows.PullRequest{PullRequest: p.PullRequest, Writers: slices.Clone(branch.Writers)}
	if err := c.nameReviewers(p, a.Reviewers); err != nil {
		return "", err
	}
	c.put(numberKey(reviews.Count), p.row)
	reviews.Active = append(reviews.Active, reviews.Count)
	c.noteProgress()
	c.addStep("review", p.Author, "%s opens %s for %s (%s): %s", c.caller.Name, p.Id, name, shortCommit(p.Head), p.Title).on(p.Id)
	opened := fmt.Sprintf("Opened %s for %s at %s.", p.Id, name, shortCommit(p.Head))
	const result = " The result comes by mail, in a later turn."
	c.holdForCheckpoint(p.Id, c.caller.Name+"'s pull request", "review")
	if c.isHeldForCheckpoint(p.Id) { // A fork may have other rules, and inherits this reply.
		awaited := c.lineage().Awaited
		awaited[len(awaited)-1].Worker = p.Author
		return opened + result, nil
	}
	if spec.Approvals(c.spec) == 0 {
		return opened + " It needs no approval, and merges now." + result, nil
	}
	c.askReviewers(p)
	if shortage := c.shortage(p); shortage != "" {
		p.row.Short = true
		return opened + " " + shortage, nil
	}
	if known := lists.Filter(p.Reviewers, func(id string) bool { return c.canSee(c.worker(id)) }); len(known) > 0 {
		opened += " Asked to review it: " + strings.Join(known, ", ") + "."
	}
	return opened + " Another push to the branch voids its approvals." + result, nil
}

// mayOpenPull returns a refusal if the caller may not open a pull request for a branch.
func (c toolCall) mayOpenPull(branch string) error {
	switch {
	case !c.holdsGrant(c.caller, resourceGit, levelWrite):
		return c.lacksGit("opening a pull request", levelWrite)
	case branch == mainName:
		return refuse("a pull request merges another branch into main; push your commits to one, as in git push origin HEAD:my-work, and name that")
	case c.branch(branch) == nil:
		return refuse("the repository has no branch %q; push it first, as in git push origin HEAD:my-work, and name that", branch)
	}
	pending := c.pendingPulls()
	if p := lists.Find(pending, func(p pull) bool { return p.Branch == branch }); p.row != nil {
		return refuse("%s already proposes that branch, and follows each push to it; end your turn, and wait for its result", p.Id)
	}
	isOwn := func(row *rows.PullRequest) bool { return row.GetPullRequest().GetAuthor() == c.caller.Id }
	switch {
	case len(lists.Filter(pending, func(p pull) bool { return isOwn(p.row) })) >= maxOpenPulls:
		return refuse("you have %d pull requests open, which is the limit; wait for their results, or withdraw one by deleting its branch", maxOpenPulls)
	case len(lists.Filter(storedRows[*rows.PullRequest](c.txn), isOwn)) >= maxOwnPulls:
		return refuse("you have reached the limit of %d pull requests; tell your manager", maxOwnPulls)
	case c.reviews().Count >= maxPullRequests:
		return refuse("the firm has reached the limit of %d pull requests; tell your manager", maxPullRequests)
	}
	return nil
}

// lacksGit returns the refusal for a worker whose grant on git is too low for an act.
func (tx *txn) lacksGit(act, level string) error {
	if !spec.AccessOpen(tx.spec) {
		return refuse("%s takes %s on git, which you don't hold, and this firm takes no requests for access", act, level)
	}
	return refuse("%s takes %s on git; ask for it with request_access", act, level)
}

// followPush brings the list of branches and the pending pull requests up to date with a push.
func (tx *txn) followPush(pusher *rows.Worker, c Pushed) error {
	reviews := tx.reviews()
	if reviews == nil {
		return nil
	}
	if c.Version != reviews.Version {
		return errStaleRepository
	}
	reviews.Version++
	for _, ref := range c.Refs {
		name, isBranch := strings.CutPrefix(ref.Name, gitrefs.Branches)
		if spec.HasReview(tx.spec) && (!isBranch || name == mainName) {
			return refuse("under review, only a pull request changes %s", ref.Name)
		} else if !isBranch {
			continue
		}
		tx.setBranch(name, ref.New, ref.Writers)
		p := lists.Find(tx.pendingPulls(), func(p pull) bool { return p.Branch == name })
		switch branch := tx.branch(name); {
		case p.row == nil:
		case numberOf("P", p.Id) > c.PullRequests: // The host didn't know of its head, so the new bundle may lack that commit.
			return errStaleRepository
		case branch != nil:
			tx.revise(p, branch, pusher)
		case p.State == pullOpen:
			tx.withdraw(p, pusher.Name+" deleted its branch")
		}
	}
	return nil
}

// setBranch notes a branch's head, which is empty or all zeros for a branch that is gone.
func (tx *txn) setBranch(name, head string, writers []string) {
	list := ensure[*rows.Branches](tx)
	if list.Branches == nil {
		list.Branches = map[string]*rows.Branch{}
	}
	list.Branches[name] = &rows.Branch{Head: head, Writers: writers}
	if strings.Trim(head, "0") == "" {
		delete(list.Branches, name)
	}
}

// revise makes a pull request propose its branch's new head, which nobody has approved.
func (tx *txn) revise(p pull, branch *rows.Branch, pusher *rows.Worker) {
	p.Head, p.Base, p.State = branch.Head, tx.branch(mainName).GetHead(), pullOpen
	p.row.Writers, p.row.Revised = slices.Clone(branch.Writers), true
	tx.voidApprovals(p, pusher.Name+" pushed to its branch", func(string) bool { return true })
}

// withdraw closes a pending pull request that nobody has rejected.
func (tx *txn) withdraw(p pull, why string) {
	tx.closePull(p, withdrawn, why)
	tx.addStep("review", officeID, "%s is withdrawn: %s", p.Id, why).on(p.Id, p.Author)
	tx.tellAuthor(p, false, "Withdrawn", "It will not be merged, since %s.", why)
}

// closePull gives a pull request its last state.
func (tx *txn) closePull(p pull, state, reason string) {
	p.State, p.Reason, p.ClosedAt = state, reason, cmp.Or(p.ClosedAt, tx.timestamp())
	p.row.Asked = nil
	reviews := tx.reviews()
	reviews.Active = slices.DeleteFunc(reviews.Active, func(number uint64) bool { return number == numberOf("P", p.Id) })
}

// tellAuthor mails news of a pull request to its author or, once the author has left, to the manager who took over its tasks.
func (tx *txn) tellAuthor(p pull, needsAction bool, news, format string, a ...any) {
	reader := tx.readerFor(p)
	tx.notifyWorker(reader, needsAction, fmt.Sprintf("%s %s: %s", news, p.Id, tx.wordsFor(p.Author, p.Title, reader)), format, a...)
}

func (tx *txn) readerFor(p pull) string {
	w := tx.worker(p.Author)
	for hasLeft(w) {
		w = tx.worker(w.Manager)
	}
	return cmp.Or(w.GetId(), tx.firm.Ceo)
}

// distrust undoes what a worker has pending in pull requests, as far as it no longer holds the grants for that. It is called after a
// revocation or a dismissal. A grant that expires or a contract that is fulfilled is no judgement of the worker, and undoes nothing.
func (tx *txn) distrust(w *rows.Worker, why string) {
	for _, p := range tx.pendingPulls() {
		if p.Author == w.Id && !tx.holdsGrant(w, resourceGit, levelWrite) {
			tx.withdraw(p, why)
		} else if !tx.holdsGrant(w, resourceGit, levelRead) {
			tx.voidApprovals(p, why, func(reviewer string) bool { return reviewer == w.Id })
		}
	}
}

// advancePulls runs after every command of a firm that works. It moves each pull request on as far as the present rules allow, so a
// fork's rules also decide those that it has inherited.
func (tx *txn) advancePulls() {
	for _, p := range tx.activePulls() {
		switch {
		case p.State == pullMerged:
			tx.awaitRelease(p)
		case tx.isHeldForCheckpoint(p.Id):
		case !tx.isApproved(p):
			p.State = pullOpen
			tx.askReviewers(p)
			shortage := tx.shortage(p)
			if shortage != "" && !p.row.Short {
				tx.tellAuthor(p, true, "Too few reviewers for", "%s", shortage)
			}
			p.row.Short = shortage != ""
		case p.State == pullOpen:
			p.State, p.row.ReadyAt = pullMerging, tx.timestamp()
			tx.reviews().Orders++
		}
	}
}

// pullLines describes, for show_firm, the pending pull requests that the caller wrote or may read.
func (c toolCall) pullLines() (lines []string) {
	for _, p := range c.pendingPulls() {
		concerns := p.Author == c.caller.Id || slices.Contains(p.Reviewers, c.caller.Id) || c.caller.Role == spec.CEO
		if !c.isHeldForCheckpoint(p.Id) && (concerns || c.holdsGrant(c.caller, resourceGit, levelRead) && c.canSee(c.worker(p.Author))) {
			lines = append(lines, fmt.Sprintf("%s, %s, by %s, branch %q at %s, %d of %d approvals, asked %s: %q", p.Id, p.State, p.Author, p.Branch, p.Head,
				len(p.approvers()), spec.Approvals(c.spec), cmp.Or(strings.Join(p.Reviewers, ", "), "nobody"), c.wordsFor(p.Author, p.Title, c.caller.Id)))
		}
	}
	return lines
}

// countPulls returns how many pull requests are in each state, or nil if there are none.
func (tx *txn) countPulls() map[string]int32 {
	if tx.reviews().GetCount() == 0 {
		return nil
	}
	counts := map[string]int32{}
	for _, row := range currentRows[*rows.PullRequest](tx) {
		counts[row.GetPullRequest().GetState()]++
	}
	return counts
}

// PullRequests returns every pull request, oldest first, without its diff. The caller must not change them.
func PullRequests(s State) []*api.PullRequest {
	return lists.Map(storedRows[*rows.PullRequest](read(s)), (*rows.PullRequest).GetPullRequest)
}
