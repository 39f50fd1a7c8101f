package foreman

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
	"holdco/office/host/kubegateway"
	"holdco/office/internal/officerpc"
)

const (
	tendEvery = time.Second
	// saveEvery catches what changes with no worker's request, such as a Job that ends.
	saveEvery = time.Minute
	// lookEvery is how often a site that is up is fetched.
	lookEvery = 5 * time.Second
	// startPatience is how long pods have, after a restore or a release, before their site counts as down.
	startPatience = 2 * time.Minute
)

// tending is a ready node, and how far it has followed its orders.
type tending struct {
	*cluster
	node     *kubegateway.Cluster
	siteHost string
	// done is what has been carried out, and told the part of that which the office has heard of.
	done, told *officerpc.ClusterSave
	savedAt    time.Time

	// The site's last look that the office has heard of, the time of the last that was taken, and until when a bad one waits.
	seen              *officerpc.SiteLook
	lookedAt, patient time.Time
}

// tend carries out the office's orders, and tells it of the node's objects and its site, until ctx ends.
func (c *cluster) tend(ctx context.Context, node *kubegateway.Cluster, start *officerpc.ClusterStart) {
	var staffing sync.WaitGroup
	defer staffing.Wait()
	staffing.Go(func() { c.staff(ctx, node) })
	done := &officerpc.ClusterSave{Sandbox: c.box.Placement, Checkpoint: start.GetCheckpoint(), Wiped: start.GetWiped(), Applied: start.GetApplied()}
	t := &tending{cluster: c, node: node, siteHost: office.AppsHost(start.GetInnerName()), done: done, told: proto.CloneOf(done), patient: time.Now().Add(startPatience)}
	for persist(ctx, c.box.Log, "looking after the cluster", func() error { return t.round(ctx) }) && rpc.Sleep(ctx, tendEvery) {
	}
}

// staff keeps the accounts in step with the grants. No revocation waits for it: the gateway has shut the worker out by then.
func (c *cluster) staff(ctx context.Context, node *kubegateway.Cluster) {
	var staffed map[string]string
	var at time.Time
	for ctx.Err() == nil {
		if levels := c.orders.Load().GetLevels(); !maps.Equal(levels, staffed) || time.Since(at) > saveEvery {
			persist(ctx, c.box.Log, "changing the cluster's accounts", func() error {
				staffed, at = c.orders.Load().GetLevels(), time.Now()
				return node.Staff(ctx, staffed)
			})
		}
		rpc.Sleep(ctx, tendEvery/4)
	}
}

func (t *tending) round(ctx context.Context) error {
	// A release that can't be applied just now must not keep the rest from being saved.
	orders := t.orders.Load()
	unfinished := t.obeyOrders(ctx, orders)
	t.done.Flushed = orders.GetFlushes()
	if t.changed.Swap(false) || !proto.Equal(t.done, t.told) || time.Since(t.savedAt) > saveEvery {
		if err := t.save(ctx); err != nil {
			t.changed.Store(true)
			return err
		}
		t.lookedAt = time.Time{}
	}
	if unfinished != nil {
		return unfinished
	}
	return t.look(ctx)
}

func (t *tending) obeyOrders(ctx context.Context, orders *officerpc.ClusterOrders) error {
	if release := orders.GetRelease(); release != "" && release != t.done.GetApplied() {
		archive, err := t.fetch(ctx, orders.GetManifests())
		if err != nil {
			return err
		}
		problem, err := t.node.Release(ctx, release, archive)
		if err != nil {
			return err
		}
		t.done.Applied, t.done.Problem, t.patient = release, text(problem), time.Now().Add(startPatience)
		t.box.Record("release", map[string]any{"release": release, "problem": t.done.Problem})
	}
	if orders.GetWipes() > t.done.GetWiped() {
		if err := t.node.Wipe(ctx); err != nil {
			return err
		}
		t.done.Wiped, t.patient = orders.GetWipes(), time.Time{}
		t.box.Record("wipe", map[string]any{"namespace": "prod"})
	}
	return nil
}

// save commits a checkpoint together with the orders that it has the effect of, so a new node neither skips nor repeats one.
func (t *tending) save(ctx context.Context) error {
	data, unsaved, err := t.node.Checkpoint(ctx)
	if t.done.Unsaved = text(unsaved); err != nil {
		t.done.Unsaved = text(err.Error())
	} else if fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != t.done.GetCheckpoint().GetDigest() {
		blob, err := t.upload(ctx, bytes.NewReader(data))
		if err != nil {
			return err
		}
		t.done.Checkpoint = blob
	}
	if !proto.Equal(t.done, t.told) {
		if _, err := t.clusters.ClusterSaved(ctx, t.done); err != nil {
			return err
		}
	}
	t.told, t.savedAt = proto.CloneOf(t.done), time.Now()
	return nil
}

func (t *tending) look(ctx context.Context) error {
	if t.seen != nil && t.seen.GetProblem() == "" && time.Since(t.lookedAt) < lookEvery {
		return nil
	}
	look := &officerpc.SiteLook{Sandbox: t.box.Placement, Wiped: t.done.GetWiped(), Applied: t.done.GetApplied()}
	if err := t.node.CheckSite(ctx, t.siteHost); err == nil {
		t.patient = time.Time{}
	} else if look.Problem = text(err.Error()); time.Now().Before(t.patient) {
		return nil
	}
	// It is told again after each save, in case the office has had cause to doubt it.
	if !proto.Equal(look, t.seen) || t.lookedAt.IsZero() {
		if _, err := t.clusters.SiteSeen(ctx, look); err != nil {
			return err
		}
	}
	t.seen, t.lookedAt = look, time.Now()
	return nil
}
