package office

import (
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// staticSite is the default kind of production. The servers serve the public/ folder of the newest release tag, so it has no sandbox.
type staticSite struct{}

var staticSiteLacks = map[string]string{
	"":            "no release-* tag has put a public/index.html in production",
	siteUnchecked: "the newest release is still being checked",
	siteWiped:     "production was wiped, and the product site is down until it is released again",
	siteDown:      "the product site does not answer with the newest release",
}

func (staticSite) status(tx *txn) productionStatus {
	state := tx.firm.GetSite().GetState()
	if state == "" && spec.HasReview(tx.spec) {
		return productionStatus{lacks: "no merged pull request has put a public/index.html in production"}
	}
	return productionStatus{lacks: staticSiteLacks[state], awaitsServers: state == siteUnchecked}
}

func (staticSite) release(tx *txn, c Released) {
	if c.Site == nil {
		tx.site().Latest = c.id()
		tx.releaseFailed(c.Tag, c.Problem, false) // The worker has already seen the problem in the output of its push.
		return
	}
	tx.firm.Site = &rows.Site{Tag: c.Tag, Blob: c.Site, State: siteUnchecked, Latest: c.id()}
	tx.addRelease(c.Tag, c.Commit, c.Site)
	// The servers serve the release from now on, so it counts even if another replaces it before it is checked.
	tx.noteRelease(c.Tag, c.Commit, tx.addStep("release", officeID, "%s (%s) goes to production", c.Tag, shortCommit(c.Commit)))
}

func (staticSite) wipe(tx *txn) {
	tx.firm.Site = &rows.Site{State: siteWiped, Latest: tx.firm.Site.GetLatest()}
}

func (staticSite) mayAsk(tx *txn, _, _ string) error {
	if spec.HasReview(tx.spec) {
		return refuse("this firm has no cluster: its site is the public/ folder of main, so ask for git")
	}
	return refuse("this firm has no cluster: its site is the public/ folder of the newest release-* tag, so ask for git")
}

func (staticSite) sandboxChanged(*txn, SandboxChanged) {}
func (staticSite) restart(*txn)                        {}
func (staticSite) review(*txn)                         {}

// SiteChecked reports whether the site's front page answered over HTTP.
type SiteChecked struct {
	Tag     string
	OK      bool
	Problem string
}

func (c SiteChecked) apply(tx *txn) (Result, error) {
	site := tx.firm.Site
	switch {
	case tx.ended() || site.GetState() != siteUnchecked || site.GetTag() != c.Tag:
	case c.OK:
		site.State = siteUp
		tx.addStep("release", officeID, "The product site answers with %s", c.Tag)
	default:
		site.State = siteDown
		tx.releaseFailed(c.Tag, c.Problem, true)
	}
	return Result{}, nil
}

func (tx *txn) releaseFailed(tag, problem string, needsAction bool) {
	tx.addStep("release", officeID, "%s fails in production: %s", tag, problem)
	if tx.failStartingRelease(tag, problem) || tx.failMergeRelease(tag, problem) {
		return
	}
	tx.notifyWorker(tx.releaser(), needsAction, "Release failed", "The tag %q gives no working site: %q\nCommit a public/index.html, and push a new release-* tag.",
		tag, failureText(problem))
}
