package office

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/rows"
	"holdco/policy"
)

// This file is the sandbox of a firm's cluster, and who may reach it. clusterprod.go is what runs on it.

// ClusterPlace names the sandbox that holds a firm's Kubernetes node.
const ClusterPlace = "cluster"

// KubeHost is the name by which a firm's workers reach the Kubernetes API, over HTTP.
func KubeHost(firm string) string { return "cluster." + firm + ".internal" }

const (
	resourceCluster = "cluster"
	// podsPrefix is netPrefix for a site that the cluster reaches on the holder's behalf.
	podsPrefix = "pods:"

	clusterImage     = "kubernetes"
	clusterMemory    = 3 << 30
	minClusterMemory = 2 << 30
	defaultKeep      = 24 * time.Hour
	maxKeep          = 30 * 24 * time.Hour
)

// registries are the well-known container registries, with the hosts that they send a pull on to. Quay,
// Google's and Amazon's are whole domains, as their pulls go to hosts that vary.
var registries = []string{
	"registry-1.docker.io", "auth.docker.io", "production.cloudflare.docker.com", "production.cloudfront.docker.com",
	"docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com",
	"ghcr.io", "pkg-containers.githubusercontent.com", "quay.io", "*.quay.io",
	"registry.k8s.io", "cdn.registry.k8s.io", "gcr.io", "*.gcr.io", "*.pkg.dev", "public.ecr.aws",
	"mcr.microsoft.com", "*.data.mcr.microsoft.com",
}

func onKubernetes(spec *api.FirmSpec) bool { return spec.GetProduction() == "kubernetes" }

func byPipeline(spec *api.FirmSpec) bool {
	return onKubernetes(spec) && spec.GetRelease() == "pipeline"
}

// OnKubernetes reports whether a firm's production is a cluster.
func OnKubernetes(s State) bool { return onKubernetes(read(s).spec) }

// ReleasesDirectly reports whether a firm's workers change production themselves, so that a tag releases nothing.
func ReleasesDirectly(s State) bool { return OnKubernetes(s) && !byPipeline(read(s).spec) }

func checkCluster(spec *api.FirmSpec) error {
	if err := yamlfile.OneOf("release", cmp.Or(spec.GetRelease(), "direct"), "direct", "pipeline"); err != nil {
		return err
	}
	if keep := keepProduction(spec); keep < 0 || keep > maxKeep {
		return yamlfile.Fieldf("keep_production", "must be from 0s to %dh", maxKeep/time.Hour)
	}
	if !onKubernetes(spec) {
		return nil
	}
	switch p := clusterProfile(spec); {
	case p.GetIsolation() == "gvisor":
		return yamlfile.Fieldf("cluster.isolation", "gVisor runs no containers; use vm, or the weaker namespace")
	case p.GetIsolation() == "vm" && p.GetImage() == "host":
		return yamlfile.Fieldf("cluster.image", "a VM can't run the host's files; use `image: %s`", clusterImage)
	case p.GetMemory() < minClusterMemory:
		return yamlfile.Fieldf("cluster.memory", "a node needs at least %d GiB; raise it", minClusterMemory>>30)
	default:
		return yamlfile.Under("cluster", policy.CheckProfile(p))
	}
}

func keepProduction(spec *api.FirmSpec) time.Duration {
	if spec.GetKeepProduction() == nil {
		return defaultKeep
	}
	return spec.GetKeepProduction().AsDuration()
}

// clusterProfile takes the boundary and the labels from the firm's defaults, but not the sizes or the image, which are a worker's.
func clusterProfile(spec *api.FirmSpec) *api.Profile {
	own, all := spec.GetCluster(), spec.GetDefaults()
	p := &api.Profile{Name: ClusterPlace, Isolation: cmp.Or(own.GetIsolation(), all.GetIsolation(), "vm"),
		Image: cmp.Or(own.GetImage(), clusterImage), Cpus: cmp.Or(own.GetCpus(), 2), Memory: cmp.Or(own.GetMemory(), clusterMemory),
		Disk: own.GetDisk(), HostLabels: own.GetHostLabels(), Placement: spec.GetPlacement(), Rules: slices.Clone(own.GetRules()),
		Permit: []string{"operator-shell", "workspace-exec", "root", "containers"}}
	if p.Isolation == "vm" {
		p.Disk = cmp.Or(p.Disk, 16<<30)
	} else {
		p.Image, p.Reserve = cmp.Or(own.GetImage(), "host"), &api.Resources{Memory: minClusterMemory}
	}
	if len(p.HostLabels) == 0 {
		p.HostLabels = all.GetHostLabels()
	}
	for _, host := range registries {
		p.Rules = append(p.Rules, &api.Rule{Action: "allow", Net: host + ":443", Methods: []string{"GET", "HEAD"},
			Reason: "a pull from a well-known container registry"})
	}
	return p
}

// facilities returns the profiles of the sandboxes that come up before any worker's.
func facilities(spec *api.FirmSpec) []*api.Profile {
	if onKubernetes(spec) {
		return []*api.Profile{gitProfile(spec), clusterProfile(spec)}
	}
	return []*api.Profile{gitProfile(spec)}
}

// Facilities counts those sandboxes.
func Facilities(spec *api.FirmSpec) int { return len(facilities(spec)) }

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
	return b.firm.EndedAt.AsTime().Add(keepProduction(b.spec))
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
	place := WantedSandbox{Name: ClusterPlace, Profile: clusterProfile(b.spec)}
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
