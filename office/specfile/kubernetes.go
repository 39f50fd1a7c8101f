package specfile

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
	"holdco/policy"
)

type kubeFile struct {
	Image      string            `yaml:"image"`
	Isolation  string            `yaml:"isolation"`
	CPUs       float64           `yaml:"cpus"`
	Memory     yamlfile.Size     `yaml:"memory"`
	Disk       yamlfile.Size     `yaml:"disk"`
	HostLabels map[string]string `yaml:"host_labels"`
	Rules      []policy.RuleFile `yaml:"rules"`
}

func (in *firmFile) addProduction(firmSpec *api.FirmSpec) {
	firmSpec.Release = spec.Word(in.Release)
	if in.KeepProduction != nil {
		firmSpec.KeepProduction = durationpb.New(time.Duration(*in.KeepProduction))
	}
	if c := in.Cluster; c != nil {
		firmSpec.Cluster = &api.Profile{Image: spec.Word(c.Image), Isolation: spec.Word(c.Isolation), Cpus: c.CPUs, Memory: int64(c.Memory),
			Disk: int64(c.Disk), HostLabels: c.HostLabels, Rules: lists.Map(c.Rules, policy.RuleFile.Rule)}
	}
}
