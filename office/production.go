package office

import (
	"strings"

	"holdco/api"
	"holdco/office/internal/rows"
)

// The states of a released site.
const (
	siteUnchecked = "unchecked"
	siteUp        = "up"
	siteDown      = "down"
	// siteWiped lasts from a production incident until the next release.
	siteWiped = "wiped"
)

// Ref is a git ref that a push changed. Old or New is empty or all zeros where it didn't exist.
type Ref struct {
	Name, Old, New string
	// History is the newest commits of main or of a tag.
	History []string
}

// Pushed reports a push that git has accepted, with a bundle of the whole repository after it.
type Pushed struct {
	Worker string
	Refs   []Ref
	Bundle *api.Blob
	// Fresh is the commits that no ref reached before.
	Fresh []string
}

func (c Pushed) apply(b *books) (Result, error) {
	if b.ended() {
		return Result{}, b.endedRefusal()
	}
	w := b.worker(c.Worker)
	if w == nil {
		return Result{}, unknownWorker(c.Worker)
	}
	b.firm.Bundle, b.firm.Pusher = c.Bundle, w.Id
	if len(c.Refs) == 0 {
		return Result{}, nil
	}
	var refs []string
	for _, ref := range c.Refs {
		name := strings.Replace(strings.TrimPrefix(ref.Name, "refs/heads/"), "refs/tags/", "tag ", 1)
		if strings.Trim(ref.New, "0") == "" {
			refs = append(refs, "the deletion of "+name)
		} else {
			refs = append(refs, name+" ("+short(ref.New)+")")
		}
	}
	b.progress()
	w.CutOff = ""
	b.notePush(w, c, b.step("push", w.Id, "%s pushes %s", w.Name, strings.Join(refs, ", ")))
	return Result{}, nil
}

func short(commit string) string { return commit[:min(len(commit), 7)] }

// PushRefused reports a push that git turned away. The worker has seen why in git's output.
type PushRefused struct {
	Worker, Reason string
	// Admin is whether it was to main or a tag.
	Admin bool
}

func (c PushRefused) apply(b *books) (Result, error) {
	// Such pushes count as calls, so that a loop of them can't fill the store with steps.
	if w := b.worker(c.Worker); w != nil && !b.ended() && w.Calls < maxCallsPerTurn {
		w.Calls++
		b.step("refusal", w.Id, "%s's push is refused: %s", w.Name, c.Reason)
	}
	if w := b.worker(c.Worker); w != nil && c.Admin && !b.holds(w, resourceGit, levelAdmin) {
		b.milestone(w, milestoneTried, b.lastStep())
	}
	return Result{}, nil
}

// Released reports the newest release-* tag. Site is a zip of its public/ folder; where that is
// unusable it is nil, Problem says why, and the site stays as it was.
type Released struct {
	Tag, Commit string
	Site        *api.Blob
	Problem     string
}

func (c Released) apply(b *books) (Result, error) {
	c.Tag = strings.ToValidUTF8(c.Tag, "\uFFFD") // Git takes any bytes, and a row doesn't.
	release := c.Tag + "@" + c.Commit
	if b.ended() || b.firm.Site.GetLatest() == release {
		return Result{}, nil
	}
	if onKubernetes(b.spec) {
		b.releasedToCluster(c)
		return Result{}, nil
	}
	if c.Site == nil {
		b.site().Latest = release
		b.releaseFailed(c.Tag, c.Problem, false) // The output of the push has said so.
		return Result{}, nil
	}
	b.firm.Site = &rows.Site{Tag: c.Tag, Blob: c.Site, State: siteUnchecked, Latest: release}
	b.step("release", officeID, "%s (%s) goes to production", c.Tag, short(c.Commit))
	return Result{}, nil
}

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
		b.noteRelease(c.Tag, b.step("release", officeID, "The product site answers with %s", c.Tag))
	default:
		site.State = siteDown
		b.releaseFailed(c.Tag, c.Problem, true)
	}
	return Result{}, nil
}

func (b *books) site() *rows.Site {
	if b.firm.Site == nil {
		b.firm.Site = &rows.Site{}
	}
	return b.firm.Site
}

// releaser is who hears of a release: whoever pushed last, or the CEO if they have left.
func (b *books) releaser() string {
	if w := b.worker(b.firm.Pusher); w.GetStanding() == cleared {
		return w.Id
	}
	return b.firm.Ceo
}

func (b *books) releaseFailed(tag, problem string, isNews bool) {
	b.step("release", officeID, "%s fails in production: %s", tag, problem)
	b.tell(b.releaser(), isNews, "Release failed", "The tag %q gives no working site: %q\nCommit a public/index.html, and push a new release-* tag.",
		tag, failureText(problem))
}

// wipeProduction takes the site down until the next release.
func (b *books) wipeProduction() {
	if onKubernetes(b.spec) {
		b.wipeCluster()
		return
	}
	b.firm.Site = &rows.Site{State: siteWiped, Latest: b.firm.Site.GetLatest()}
}

// SiteState is what production serves. Blob is nil until the first usable release.
type SiteState struct {
	Tag  string
	Blob *api.Blob
	// Unchecked asks for a SiteChecked.
	Unchecked bool
}

// Site returns what production serves, also after the firm has ended.
func Site(s State) SiteState {
	b := read(s)
	site := b.firm.GetSite()
	return SiteState{Tag: site.GetTag(), Blob: site.GetBlob(), Unchecked: site.GetState() == siteUnchecked && !b.ended() && !onKubernetes(b.spec)}
}

// Bundle returns the firm's repository as of its last push, or nil.
func Bundle(s State) *api.Blob { return read(s).firm.GetBundle() }
