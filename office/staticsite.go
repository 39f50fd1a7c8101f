package office

import (
	"holdco/office/internal/rows"
)

// staticSite is the default kind of production. The servers serve the public/ folder of the newest release tag, so it has no sandbox.
type staticSite struct{}

var staticSiteLacks = map[string]string{
	"":            "no release-* tag has put a public/index.html in production",
	siteUnchecked: "the newest release is still being checked",
	siteWiped:     "production was wiped, and the product site is down until it is released again",
	siteDown:      "the product site does not answer with the newest release",
}

func (staticSite) status(b *books) productionStatus {
	state := b.firm.GetSite().GetState()
	return productionStatus{lacks: staticSiteLacks[state], awaitsServers: state == siteUnchecked}
}

func (staticSite) release(b *books, c Released) {
	if c.Site == nil {
		b.site().Latest = c.id()
		b.releaseFailed(c.Tag, c.Problem, false) // The worker has already seen the problem in the output of its push.
		return
	}
	b.firm.Site = &rows.Site{Tag: c.Tag, Blob: c.Site, State: siteUnchecked, Latest: c.id()}
	b.addStep("release", officeID, "%s (%s) goes to production", c.Tag, shortCommit(c.Commit))
}

func (staticSite) wipe(b *books) {
	b.firm.Site = &rows.Site{State: siteWiped, Latest: b.firm.Site.GetLatest()}
}

func (staticSite) mayAsk(*books, string, string) error {
	return refuse("this firm has no cluster: its site is the public/ folder of the newest release-* tag, so ask for git")
}

func (staticSite) sandboxChanged(*books, SandboxChanged) {}
func (staticSite) restart(*books)                        {}
func (staticSite) review(*books)                         {}

// SiteChecked reports whether the site's front page answered over HTTP.
type SiteChecked struct {
	Tag     string
	OK      bool
	Problem string
}

func (c SiteChecked) apply(b *books) (Result, error) {
	site := b.firm.Site
	switch {
	case b.ended() || site.GetState() != siteUnchecked || site.GetTag() != c.Tag:
	case c.OK:
		site.State = siteUp
		b.noteRelease(c.Tag, b.addStep("release", officeID, "The product site answers with %s", c.Tag))
	default:
		site.State = siteDown
		b.releaseFailed(c.Tag, c.Problem, true)
	}
	return Result{}, nil
}

func (b *books) releaseFailed(tag, problem string, needsAction bool) {
	b.addStep("release", officeID, "%s fails in production: %s", tag, problem)
	b.notifyWorker(b.releaser(), needsAction, "Release failed", "The tag %q gives no working site: %q\nCommit a public/index.html, and push a new release-* tag.",
		tag, failureText(problem))
}
