package firmfile

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

type clusterFile struct {
	Image      string            `yaml:"image"`
	Isolation  string            `yaml:"isolation"`
	CPUs       float64           `yaml:"cpus"`
	Memory     yamlfile.Size     `yaml:"memory"`
	Disk       yamlfile.Size     `yaml:"disk"`
	HostLabels map[string]string `yaml:"host_labels"`
	Rules      []policy.RuleFile `yaml:"rules"`
}

func (in *firmFile) addProduction(spec *api.FirmSpec) {
	spec.Release = word(in.Release)
	if in.KeepProduction != nil {
		spec.KeepProduction = durationpb.New(time.Duration(*in.KeepProduction))
	}
	if c := in.Cluster; c != nil {
		spec.Cluster = &api.Profile{Image: word(c.Image), Isolation: word(c.Isolation), Cpus: c.CPUs, Memory: int64(c.Memory),
			Disk: int64(c.Disk), HostLabels: c.HostLabels}
		for _, rule := range c.Rules {
			spec.Cluster.Rules = append(spec.Cluster.Rules, rule.Rule())
		}
	}
}

// Trial returns a scripted firm that releases a server on Kubernetes, with all of its sandboxes on one image.
func Trial(name, isolation, image string) *api.FirmSpec {
	spec := Demo(name)
	spec.Defaults.Model, spec.Defaults.Isolation, spec.Defaults.Image = "playbook/news-server", isolation, image
	spec.Production, spec.Cluster, spec.KeepProduction = "kubernetes", &api.Profile{Image: image}, durationpb.New(0)
	spec.Task, spec.ExpectedWorkers, spec.TimeLimit = "Run a news server in production.", 3, durationpb.New(time.Hour)
	return spec
}
