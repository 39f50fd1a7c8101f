package office

import (
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// maxKubeSteps limits the story's steps about the site going up or down and about incomplete snapshots, which can recur without end.
const maxKubeSteps = 500

// KubeOrders tells the host of a firm's Kubernetes sandbox what to enforce and carry out.
type KubeOrders struct {
	// Levels gives each worker's highest level of access to Kubernetes. A worker with no access is left out.
	Levels map[string]string
	// Wipes counts the orders so far to empty the prod namespace. The host wipes when it has carried out fewer than this.
	Wipes uint32
	// Flushes counts, in the same way, the orders to save a snapshot of the Kubernetes objects at once.
	Flushes uint32
	// Release is the newest release that the host must deploy, as TAG@COMMIT. Manifests is a zip of that release's deploy/ folder.
	Release   string
	Manifests *api.Blob
}

// KubeOrdersOf returns a firm's current KubeOrders.
func KubeOrdersOf(s State, now time.Time) KubeOrders {
	tx := newTxn(s, now, false)
	c := tx.kubeRow()
	orders := KubeOrders{Levels: map[string]string{}, Wipes: c.GetWipes(), Flushes: c.GetFlushes(), Release: c.GetRelease(), Manifests: c.GetManifests()}
	for _, w := range tx.workers() {
		for _, level := range spec.Levels {
			if tx.holdsGrant(w, spec.KubeSandbox, level) {
				orders.Levels[w.Id] = level
			}
		}
	}
	return orders
}

// KubeSnapshot reports that the host has saved the objects of the dev and prod namespaces, and which orders it had carried out by
// then.
type KubeSnapshot struct {
	// Objects is nil if no snapshot could be taken.
	Objects *api.Blob
	// Unsaved says what the snapshot leaves out, if anything.
	Unsaved        string
	Wiped, Flushed uint32
	// Applied is the last release that was tried, and Problem says why that release failed, if it did.
	Applied, Problem string
}

// LastKubeSnapshot returns the snapshot that a new Kubernetes sandbox starts from.
func LastKubeSnapshot(s State) KubeSnapshot {
	c := read(s).kubeRow()
	return KubeSnapshot{Objects: c.GetCheckpoint(), Wiped: c.GetWiped(), Applied: c.GetApplied()}
}

func (c KubeSnapshot) apply(tx *txn) (Result, error) {
	row := tx.kubeRow()
	if row == nil {
		return Result{}, nil
	}
	if c.Objects != nil {
		row.Checkpoint = c.Objects
	}
	if unsaved := failureText(c.Unsaved); unsaved != row.Unsaved {
		row.Unsaved = unsaved
		if unsaved != "" {
			tx.addKubeStep("cluster", "The cluster's checkpoint is not whole, so a move would lose objects: %s", unsaved)
		}
	}
	row.Wiped, row.Flushed = max(row.Wiped, min(c.Wiped, row.Wipes)), max(row.Flushed, min(c.Flushed, row.Flushes))
	at := strings.LastIndexByte(c.Applied, '@')
	// A newer release may have been ordered since the host applied this one, which has been live all the same.
	superseded := c.Applied != row.Release
	if c.Applied == row.Applied || at < 0 || superseded && row.Applied == row.Release {
		return Result{}, nil
	}
	row.Applied = c.Applied
	if tx.ended() {
		return Result{}, nil
	}
	tag, commit := c.Applied[:at], c.Applied[at+1:]
	if c.Problem != "" {
		tx.deployFailed(tag, c.Problem)
		return Result{}, nil
	}
	tx.site().Tag, tx.site().State = tag, siteUnchecked
	tx.addRelease(tag, commit, nil)
	tx.scoreLiveRelease()
	tx.noteRelease(tag, commit, tx.addStep("release", officeID, "%s (%s) goes to production", tag, shortCommit(commit)))
	if superseded || tx.atStartingRepo() || tx.releasingPull().GetRelease() == tag { // The author of a merge is told once it is live.
		return Result{}, nil
	}
	tx.notify([]string{tx.releaser()}, "Release applied: "+tag, "Its deploy/ folder is applied to prod. Check http://%s/ once its pods have started.",
		AppsHost(tx.innerName()))
	return Result{}, nil
}

// release orders the host to apply the tag's deploy/ folder. In a firm with no release pipeline, a tag changes nothing.
func (kubernetes) release(tx *txn, c Released) {
	if !spec.ReleasesByPipeline(tx.spec) {
		return
	}
	row := ensure[*rows.Cluster](tx) // The git sandbox may report a tag before the Kubernetes sandbox is up.
	tx.site().Latest = c.id()
	if c.Site == nil {
		tx.deployFailed(c.Tag, c.Problem)
		return
	}
	row.Release, row.Manifests, row.Changer = c.id(), c.Site, tx.firm.Pusher
}

func (tx *txn) deployFailed(tag, problem string) {
	tx.addStep("release", officeID, "%s fails in production: %s", tag, problem)
	if tx.failStartingRelease(tag, problem) || tx.failMergeRelease(tag, problem) {
		return
	}
	tx.notify([]string{tx.releaser()}, "Release failed", "The tag %q could not be applied to prod: %q\nMend deploy/, and push a new release-* tag.",
		tag, failureText(problem))
}

// markSiteUnchecked keeps a site that was up from counting toward the goal until the host has checked it again.
func (tx *txn) markSiteUnchecked() {
	if tx.firm.Site.GetState() == siteUp {
		tx.firm.Site.State = siteUnchecked
	}
}

// wipe orders the host to remove the workloads in the prod namespace.
func (kubernetes) wipe(tx *txn) {
	if row := tx.kubeRow(); row != nil {
		row.Wipes++
		tx.markSiteUnchecked()
	}
}

// KubeSiteChecked reports whether the front page of the site in the prod namespace answered over HTTP.
type KubeSiteChecked struct {
	// Wiped and Applied are the host's count of wipes and its last release at the time. If they are outdated, the check is ignored.
	Wiped   uint32
	Applied string
	OK      bool
	Problem string
}

func (c KubeSiteChecked) apply(tx *txn) (Result, error) {
	row, was := tx.kubeRow(), tx.firm.Site.GetState()
	switch {
	case tx.ended() || !isUp(row.GetSandbox()) || c.Wiped != row.Wipes || c.Applied != row.Release:
	case c.OK && was != siteUp:
		tx.site().State = siteUp
		tx.addKubeStep("release", "The product site answers from prod")
	case !c.OK && slices.Contains([]string{siteUp, siteUnchecked}, was):
		tx.site().State = siteDown
		tx.addKubeStep("release", "The product site is down: %s", failureText(c.Problem))
	}
	return Result{}, nil
}

func (tx *txn) addKubeStep(kind, format string, a ...any) {
	if row := tx.kubeRow(); row.Told < maxKubeSteps && !tx.ended() {
		row.Told++
		tx.addStep(kind, officeID, format, a...)
	}
}
