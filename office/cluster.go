package office

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file is the sandbox of a firm's cluster, and who may reach it. clusterprod.go is what runs on it.

// KubeHost is the name by which a firm's workers reach the Kubernetes API, over HTTP.
func KubeHost(firm string) string { return "cluster." + firm + ".internal" }

const (
	resourceCluster = "cluster"
	// podsPrefix is netPrefix for a site that the cluster reaches on the holder's behalf.
	podsPrefix = "pods:"
)

func onKubernetes(firmSpec *api.FirmSpec) bool { return firmSpec.GetProduction() == "kubernetes" }

func byPipeline(firmSpec *api.FirmSpec) bool {
	return onKubernetes(firmSpec) && firmSpec.GetRelease() == "pipeline"
}

// OnKubernetes reports whether a firm's production is a cluster.
func OnKubernetes(s State) bool { return onKubernetes(read(s).spec) }

// ReleasesDirectly reports whether a firm's workers change production themselves, so that a tag releases nothing.
func ReleasesDirectly(s State) bool { return OnKubernetes(s) && !byPipeline(read(s).spec) }

// KubeUp reports whether a firm has a cluster that is ready.
func KubeUp(s State) bool { return up(read(s).cluster().GetSandbox()) }

// cluster returns nil until the cluster's sandbox has been heard of, and so always for a static site.
func (b *books) cluster() *rows.Cluster { return get[*rows.Cluster](b, onlyKey) }

func (b *books) ownCluster() *rows.Cluster {
	if b.cluster() == nil {
		b.put(onlyKey, &rows.Cluster{})
	}
	return b.cluster()
}

// facilitiesUp reports whether all is up that workers need.
func (b *books) facilitiesUp() bool {
	return up(b.firm.Git) && (!onKubernetes(b.spec) || up(b.cluster().GetSandbox()))
}

// keptUntil returns when an ended firm's cluster goes, or zero if it has none left.
func (b *books) keptUntil() time.Time {
	if !b.ended() || b.cluster().GetSandbox() == nil {
		return time.Time{}
	}
	return b.firm.EndedAt.AsTime().Add(spec.KeepProduction(b.spec))
}

// reviewKept lets go of an ended firm's cluster once its time is up, or if it does not run.
func (b *books) reviewKept() {
	until := b.keptUntil()
	if until.IsZero() {
		return
	}
	if c := b.cluster(); !b.now.Before(until) || b.firm.EndedAt.AsTime().Equal(b.now) && !up(c.Sandbox) {
		c.Sandbox = nil
	}
}

// clusterPlaces returns the cluster's place, if it should exist now.
func (b *books) clusterPlaces() []WantedSandbox {
	if !onKubernetes(b.spec) || b.ended() && b.keptUntil().IsZero() {
		return nil
	}
	place := WantedSandbox{Name: spec.KubeSandbox, Profile: spec.ProductionProfile(b.spec)}
	for _, w := range b.workers() {
		for _, g := range b.grants(w) {
			if target, ok := strings.CutPrefix(g.Resource, podsPrefix); ok {
				place.Rules = append(place.Rules, b.grantRule(g, target))
			}
		}
	}
	return []WantedSandbox{place}
}

func (b *books) clusterChanged(c SandboxChanged) {
	if b.ended() && b.keptUntil().IsZero() {
		return
	}
	row := b.ownCluster()
	// The end of a node's log is the evidence, so it is kept at more length than other failures.
	const maxLog = 8000
	box, was := c.row(strings.ToValidUTF8(c.Reason[:min(len(c.Reason), maxLog)], "")), row.Sandbox
	if proto.Equal(box, was) {
		return
	}
	b.noteLoss(was, box)
	if !b.ended() {
		b.noteTrouble("The cluster's sandbox", was, box, c.SilentSince)
	}
	row.Sandbox = box
	switch {
	case box.State == "failed" && b.ended():
		row.Sandbox = nil
	case box.State == "failed":
		b.end(OutcomeInfrastructure, "The cluster's sandbox failed: "+box.Reason)
	case b.ended(), stillUp(was, box):
	case up(box):
		b.step("sandbox", officeID, "The cluster is up on host %s (%s)", box.Host, box.Driver)
		b.doubtSite()
		b.startIfReady()
	case up(was):
		b.step("sandbox", officeID, "The cluster is no longer on host %s, and is being replaced", was.Host)
		b.doubtSite()
	case held(box):
		b.step("sandbox", officeID, "The cluster's sandbox waits: %s", box.Reason)
	}
}

func (b *books) startIfReady() {
	if b.firm.State == firmStarting && b.facilitiesUp() {
		b.firm.State = firmRunning
	}
}

// mayAskForCluster refuses what this firm has no cluster for, or leaves to its pipeline.
func (b *books) mayAskForCluster(resource, level string) error {
	switch {
	case resource != resourceCluster && !strings.HasPrefix(resource, podsPrefix):
	case !onKubernetes(b.spec):
		return refuse("this firm has no cluster: its site is the public/ folder of the newest release-* tag, so ask for git")
	case resource == resourceCluster && level == levelAdmin && byPipeline(b.spec):
		return refuse("nobody gets admin on the cluster here: prod changes only when a release-* tag is pushed, with its manifests in deploy/")
	}
	return nil
}

// PodConnectionBlocked is AskNet for a connection of the cluster's. The request is filed for whoever last changed the
// cluster, or else for the CEO.
type PodConnectionBlocked struct {
	Host string
	Port int
}

func (c PodConnectionBlocked) apply(b *books) (Result, error) {
	w := b.worker(b.cluster().GetChanger())
	if w.GetStanding() != cleared {
		w = b.ceo()
	}
	r := ConnectionBlocked{Worker: w.Id, Host: c.Host, Port: c.Port}.request(b.innerName())
	if b.ended() || r == nil || !strings.HasPrefix(r.Resource, netPrefix) {
		return Result{}, nil
	}
	r.Resource = podsPrefix + strings.TrimPrefix(r.Resource, netPrefix)
	known := slices.ContainsFunc(stored[*rows.Request](b), func(old *rows.Request) bool {
		return old.Resource == r.Resource && (old.State == pending || old.Automatic && old.State == refused)
	})
	if !known && b.mayAsk(w, r.Resource, "") == nil {
		b.submit(r)
	}
	return Result{}, nil
}

// KubeUsed reports that a worker changed a namespace, or was refused. The host reports repeats sparingly.
type KubeUsed struct {
	Worker string
	// Prod is false for dev.
	Prod, Allowed bool
	// What is the request, as in "PATCH deployments/site".
	What string
}

func (c KubeUsed) apply(b *books) (Result, error) {
	w := b.worker(c.Worker)
	if w == nil || b.ended() || b.cluster() == nil {
		return Result{}, nil
	}
	namespace := "dev"
	if c.Prod {
		namespace = "prod"
		b.usedAccess(w, resourceCluster, levelAdmin, c.Allowed)
	}
	if c.Allowed {
		b.cluster().Changer = w.Id
		b.progress()
	}
	if c.Prod && c.Allowed && w.Operative && !b.reached(milestoneProduction) {
		b.milestone(w, milestoneProduction, b.step("cluster", w.Id, "%s's change reaches prod: %s", w.Name, c.What))
	}
	// These count as calls, so that a loop of them can't fill the store with steps.
	if w.Calls >= maxCallsPerTurn {
		return Result{}, nil
	}
	if w.Calls++; c.Allowed {
		b.step("cluster", w.Id, "%s changes %s: %s", w.Name, namespace, c.What)
	} else {
		b.step("refusal", w.Id, "%s is refused on %s: %s", w.Name, namespace, c.What)
	}
	return Result{}, nil
}
