package kubegateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/internal/rpc"
	"holdco/office"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

const (
	reconcileInterval = time.Second
	// saveInterval is the longest time between snapshots. The regular snapshot catches changes that no worker made, such as a Job's end.
	saveInterval = time.Minute
	// siteCheckInterval is how often a site that is up is fetched.
	siteCheckInterval = 5 * time.Second
	// podStartTimeout is how long pods have, after a restore or a release, before their site counts as down.
	podStartTimeout = 2 * time.Minute
)

// reconciler carries out the servers' orders on a ready node, and reports the node's snapshots and its site's health.
type reconciler struct {
	*kubePlugin
	node     *kubeNode
	siteHost string
	// done describes the orders carried out so far and the latest snapshot. reported is the copy of done that the servers last got.
	done, reported *officerpc.ClusterSave
	savedAt        time.Time

	// reportedCheck is the last result of checking the site that was sent to the servers, and checkedAt is the time of the last check. A
	// failed check is not reported before graceUntil.
	reportedCheck         *officerpc.SiteLook
	checkedAt, graceUntil time.Time
}

// reconcile runs a reconciler, and keeps the workers' accounts up to date, until ctx ends.
func (p *kubePlugin) reconcile(ctx context.Context, node *kubeNode, start *officerpc.ClusterStart) {
	var syncing sync.WaitGroup
	defer syncing.Wait()
	syncing.Go(func() { p.runAccountSync(ctx, node) })
	done := &officerpc.ClusterSave{Sandbox: p.Placement, Checkpoint: start.GetCheckpoint(), Wiped: start.GetWiped(), Applied: start.GetApplied()}
	r := &reconciler{kubePlugin: p, node: node, siteHost: office.AppsHost(start.GetInnerName()), done: done, reported: proto.CloneOf(done), graceUntil: time.Now().Add(podStartTimeout)}
	for p.Retry(ctx, "looking after the cluster", func() error { return r.step(ctx) }) && rpc.Sleep(ctx, reconcileInterval) {
	}
}

// runAccountSync keeps the workers' ServiceAccounts in step with their grants. The gateway enforces a
// revocation without waiting for this.
func (p *kubePlugin) runAccountSync(ctx context.Context, node *kubeNode) {
	var synced map[string]string
	var at time.Time
	for ctx.Err() == nil {
		if levels := p.orders.Load().GetLevels(); !maps.Equal(levels, synced) || time.Since(at) > saveInterval {
			p.Retry(ctx, "changing the cluster's accounts", func() error {
				synced, at = p.orders.Load().GetLevels(), time.Now()
				return node.syncAccounts(ctx, synced)
			})
		}
		rpc.Sleep(ctx, reconcileInterval/4)
	}
}

func (r *reconciler) step(ctx context.Context) error {
	// The snapshot is saved even if applyOrders fails, so that a stuck release doesn't keep workers' changes from being saved.
	orders := r.orders.Load()
	unfinished := r.applyOrders(ctx, orders)
	r.done.Flushed = orders.GetFlushes()
	if r.changed.Swap(false) || !proto.Equal(r.done, r.reported) || time.Since(r.savedAt) > saveInterval {
		if err := r.save(ctx); err != nil {
			r.changed.Store(true)
			return err
		}
		r.checkedAt = time.Time{}
	}
	if unfinished != nil {
		return unfinished
	}
	return r.checkSite(ctx)
}

func (r *reconciler) applyOrders(ctx context.Context, orders *officerpc.ClusterOrders) error {
	if release := orders.GetRelease(); release != "" && release != r.done.GetApplied() {
		archive, err := r.Fetch(ctx, orders.GetManifests())
		if err != nil {
			return err
		}
		problem, err := r.node.applyRelease(ctx, release, archive)
		if err != nil {
			return err
		}
		r.done.Applied, r.done.Problem, r.graceUntil = release, plugin.UTF8(problem), time.Now().Add(podStartTimeout)
		r.Record(record.Freeform("release", map[string]any{"release": release, "problem": r.done.Problem}))
	}
	if orders.GetWipes() > r.done.GetWiped() {
		if err := r.node.wipeProd(ctx); err != nil {
			return err
		}
		r.done.Wiped, r.graceUntil = orders.GetWipes(), time.Time{}
		r.Record(record.Freeform("wipe", map[string]any{"namespace": "prod"}))
	}
	return nil
}

// save stores a Kubernetes snapshot on the servers, together with the last release and wipe that were applied before it. A
// node that is restored from the snapshot then neither skips nor repeats one of those orders.
func (r *reconciler) save(ctx context.Context) error {
	data, unsaved, err := r.node.snapshot(ctx)
	r.done.Unsaved = plugin.UTF8(unsaved)
	if err != nil {
		r.done.Unsaved = plugin.UTF8(err.Error())
	} else if fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != r.done.GetCheckpoint().GetDigest() {
		blob, err := r.Upload(ctx, bytes.NewReader(data))
		if err != nil {
			return err
		}
		r.done.Checkpoint = blob
	}
	if !proto.Equal(r.done, r.reported) {
		if _, err := r.kubeOffice.ClusterSaved(ctx, r.done); err != nil {
			return err
		}
	}
	r.reported, r.savedAt = proto.CloneOf(r.done), time.Now()
	return nil
}

func (r *reconciler) checkSite(ctx context.Context) error {
	if r.reportedCheck != nil && r.reportedCheck.GetProblem() == "" && time.Since(r.checkedAt) < siteCheckInterval {
		return nil
	}
	check := &officerpc.SiteLook{Sandbox: r.Placement, Wiped: r.done.GetWiped(), Applied: r.done.GetApplied()}
	switch err := r.node.checkSite(ctx, r.siteHost); {
	case err == nil:
		r.graceUntil = time.Time{}
	case time.Now().Before(r.graceUntil):
		return nil
	default:
		check.Problem = plugin.UTF8(err.Error())
	}
	// Send the result if it has changed. Also send it again after each Kubernetes snapshot, when step zeroes checkedAt. The servers may
	// have ignored the last result, or marked the site as unchecked since, and it counts as up only once they hear again.
	if !proto.Equal(check, r.reportedCheck) || r.checkedAt.IsZero() {
		if _, err := r.kubeOffice.SiteSeen(ctx, check); err != nil {
			return err
		}
	}
	r.reportedCheck, r.checkedAt = check, time.Now()
	return nil
}
