package office

import (
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// production is a kind of place where a firm's product runs: a static site, Kubernetes or none. Other files use a kind only through this
// interface and spec.Production. A kind may also define Commands, with which its host reports what it sees.
type production interface {
	status(tx *txn) productionStatus
	// release handles a new release tag.
	release(tx *txn, c Released)
	// wipe takes the product down, for a scenario's production incident.
	wipe(tx *txn)
	// mayAsk returns a refusal if this kind can't grant a request about production, such as for Kubernetes or a site for its pods.
	mayAsk(tx *txn, resource, level string) error
	// sandboxChanged handles a report on the production's own sandbox.
	sandboxChanged(tx *txn, c SandboxChanged)
	// restart forgets the production's sandbox. It is called when a firm is forked or reopened, and will get a new sandbox.
	restart(tx *txn)
	// review runs after every command, also once the firm has ended.
	review(tx *txn)
}

// productions holds the implementation of each kind of production, by name.
var productions = map[string]production{spec.Static: staticSite{}, spec.Kubernetes: kubernetes{}, spec.NoProduction: noProduction{}}

// productionStatus is what the rest of the rules need to know about a firm's production.
type productionStatus struct {
	// lacks tells workers why the product is not live. It is empty if the product is live.
	lacks string
	// awaitsServers is true while the servers have yet to check a release, and to report with SiteChecked.
	awaitsServers bool
	// sandbox is nil until the production's sandbox has been reported on, and for a kind that has no sandbox.
	sandbox *rows.Sandbox
	// keptUntil is when the sandbox of an ended firm is removed. It is zero if no sandbox is being kept.
	keptUntil time.Time
	// busy is true while the production's host has orders to carry out, so that the firm doesn't count as idle.
	busy bool
	// holdsTurns is true while no worker may begin a turn.
	holdsTurns bool
	// saving is true while a checkpoint must wait for the production's state to be saved.
	saving bool
	// caveat says what part of the production's state would be missing from a checkpoint that was taken now.
	caveat string
	// blobs hold the production's newest release and saved state, for LatestBlobs. Any of them may be nil.
	blobs []*api.Blob
}

func (tx *txn) production() production { return productions[spec.ProductionOf(tx.spec).Name] }

func (tx *txn) productionStatus() productionStatus { return tx.production().status(tx) }

// These are the states of the product site.
const (
	siteUnchecked = "unchecked"
	siteUp        = "up"
	siteDown      = "down"
	// siteWiped is a static site's state from a production incident until the next release.
	siteWiped = "wiped"
)

// Released reports the newest release-* tag. Site is a zip of the folder that the firm's kind of production deploys. If
// that folder is unusable, Site is nil, Problem says why, and production stays as it was.
type Released struct {
	Tag, Commit string
	Site        *api.Blob
	Problem     string
	// Omitted says what Site leaves out of the folder, such as submodules. Authors lists the workers whose work is in Commit's history.
	Omitted string
	Authors []string
}

func (c Released) id() string { return c.Tag + "@" + c.Commit }

func (c Released) apply(tx *txn) (Result, error) {
	c.Tag = strings.ToValidUTF8(c.Tag, "\uFFFD") // A git tag may hold any bytes, but a Protobuf string must be UTF-8.
	if tx.ended() || tx.firm.Site.GetLatest() == c.id() || tx.isFromBeforePipeline() {
		return Result{}, nil
	}
	tx.noteMergeReleased()
	tx.noteReleaseAuthors(c)
	tx.production().release(tx, c)
	if c.Site != nil && c.Omitted != "" {
		tx.addStep("release", officeID, "%s leaves out some files: %s", c.Tag, c.Omitted)
		if !tx.atStartingRepo() { // The push has said so too, unless its release was delayed.
			tx.notifyWorker(tx.releaser(), false, "Release incomplete", "The tag %q is released without some files: %q", c.Tag, failureText(c.Omitted))
		}
	}
	return Result{}, nil
}

// site returns the product site's row, and first adds it if there is none.
func (tx *txn) site() *rows.Site {
	if tx.firm.Site == nil {
		tx.firm.Site = &rows.Site{}
	}
	return tx.firm.Site
}

// releaser returns the worker who is told about a release: the worker who pushed last, or the CEO if that worker has left.
func (tx *txn) releaser() string {
	if w := tx.worker(tx.firm.Pusher); w.GetStanding() == cleared {
		return w.Id
	}
	return tx.firm.Ceo
}

// SiteState is what production serves. Blob is a static site's zip: nil on Kubernetes, before the first usable release, and after a wipe.
type SiteState struct {
	Tag  string
	Blob *api.Blob
	// Unchecked asks the servers to fetch the front page, and to report with SiteChecked.
	Unchecked bool
}

// Site returns what production serves, also after the firm has ended.
func Site(s State) SiteState {
	tx := read(s)
	site := tx.firm.GetSite()
	return SiteState{Tag: site.GetTag(), Blob: site.GetBlob(), Unchecked: tx.productionStatus().awaitsServers && !tx.ended()}
}
