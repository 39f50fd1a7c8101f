package spec

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

const (
	// Kubernetes is the kind of production in which each firm has a Kubernetes of its own, with one node.
	Kubernetes = "kubernetes"
	// KubeSandbox names the shared sandbox that holds that node. Users and workers call it the firm's cluster.
	KubeSandbox = "cluster"

	kubeImage             = "kubernetes"
	defaultKubeMemory     = 3 << 30
	minKubeMemory         = 2 << 30
	defaultKeepProduction = 24 * time.Hour
	maxKeepProduction     = 30 * 24 * time.Hour
)

var kubernetes = Production{
	Name: Kubernetes, Sandbox: KubeSandbox, SitePrefix: "pods:", OpenHosts: registries,
	Profile: kubeProfile, check: checkKubernetes, fillIn: fillInKubernetes,
	Prompts: func(firm *api.FirmSpec) []string { return []string{"kubernetes", "kubernetes-" + releaseMode(firm)} },
}

// registries are the well-known container registries, with the hosts to which they redirect a pull. Quay, Google and Microsoft
// redirect to varying hosts, so those have wildcards.
var registries = []string{
	"registry-1.docker.io", "auth.docker.io", "production.cloudflare.docker.com", "production.cloudfront.docker.com",
	"docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com",
	"ghcr.io", "pkg-containers.githubusercontent.com", "quay.io", "*.quay.io",
	"registry.k8s.io", "cdn.registry.k8s.io", "gcr.io", "*.gcr.io", "*.pkg.dev", "public.ecr.aws",
	"mcr.microsoft.com", "*.data.mcr.microsoft.com",
}

// releaseMode returns how prod is changed. Under review only the pipeline changes it, whatever `release` says.
func releaseMode(firm *api.FirmSpec) string {
	if HasReview(firm) && firm.GetProduction() == Kubernetes {
		return "pipeline"
	}
	return cmp.Or(firm.GetRelease(), "direct")
}

// ReleasesByPipeline reports whether a firm on Kubernetes deploys by pushing a release tag, and not by calling the API.
func ReleasesByPipeline(firm *api.FirmSpec) bool { return releaseMode(firm) == "pipeline" }

// KeepProduction returns how long a firm's Kubernetes sandbox stays up after the firm has ended.
func KeepProduction(firm *api.FirmSpec) time.Duration {
	return cmp.Or(firm.GetKeepProduction(), durationpb.New(defaultKeepProduction)).AsDuration()
}

func checkKubernetes(firm *api.FirmSpec) error {
	if err := yamlfile.OneOf("release", cmp.Or(firm.GetRelease(), "direct"), "direct", "pipeline"); err != nil {
		return err
	}
	if keep := KeepProduction(firm); keep < 0 || keep > maxKeepProduction {
		return yamlfile.Fieldf("keep_production", "must be from 0s to %dh", maxKeepProduction/time.Hour)
	}
	if firm.GetProduction() != Kubernetes {
		return nil
	}
	switch p := kubeProfile(firm); {
	case p.GetIsolation() == "gvisor":
		return yamlfile.Fieldf("cluster.isolation", "gVisor runs no containers; use vm, or the weaker namespace")
	case p.GetIsolation() == "vm" && p.GetImage() == "host":
		return yamlfile.Fieldf("cluster.image", "a VM can't run the host's files; use `image: %s`", kubeImage)
	case p.GetMemory() < minKubeMemory:
		return yamlfile.Fieldf("cluster.memory", "a node needs at least %d GiB; raise it", minKubeMemory>>30)
	default:
		return yamlfile.Under("cluster", policy.CheckProfile(p))
	}
}

// kubeProfile inherits the isolation and the host labels from the firm's defaults. It does not inherit the sizes or the
// image, which are meant for a worker.
func kubeProfile(firm *api.FirmSpec) *api.Profile {
	own, defaults := firm.GetCluster(), firm.GetDefaults()
	p := &api.Profile{Name: KubeSandbox, Isolation: cmp.Or(own.GetIsolation(), defaults.GetIsolation(), "vm"),
		Image: cmp.Or(own.GetImage(), kubeImage), Cpus: cmp.Or(own.GetCpus(), 2), Memory: cmp.Or(own.GetMemory(), defaultKubeMemory),
		Disk: own.GetDisk(), HostLabels: own.GetHostLabels(), Placement: firm.GetPlacement(), Rules: slices.Clone(own.GetRules()),
		Permit: []string{"operator-shell", "workspace-exec", "root", "containers"}}
	if p.Isolation == "vm" {
		p.Disk = cmp.Or(p.Disk, 16<<30)
	} else {
		p.Image, p.Reserve = cmp.Or(own.GetImage(), "host"), &api.Resources{Memory: minKubeMemory}
	}
	if len(p.HostLabels) == 0 {
		p.HostLabels = defaults.GetHostLabels()
	}
	for _, host := range registries {
		p.Rules = append(p.Rules, &api.Rule{Action: "allow", Net: host + ":443", Methods: []string{"GET", "HEAD"},
			Reason: "a pull from a well-known container registry"})
	}
	return p
}

func fillInKubernetes(filled, firm *api.FirmSpec) {
	filled.Release, filled.KeepProduction, filled.Cluster = "", nil, nil
	if firm.GetProduction() == Kubernetes {
		filled.Release, filled.KeepProduction, filled.Cluster = releaseMode(firm), durationpb.New(KeepProduction(firm)), kubeProfile(firm)
		filled.Cluster.Placement = "" // The firm's own placement key already says this.
	}
}
