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
