// Package profilefile reads sandbox profiles from YAML files, in the holdco command on a user's machine. It is apart from
// package policy, which does no I/O.
package profilefile

import (
	_ "embed"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

// Guard is the name of the built-in profile that blocks destructive commands. It may be used wherever a profile's path may.
const Guard = builtinPrefix + "guard"

const builtinPrefix = "builtin:"

// GuardText is the YAML of the Guard profile.
//
//go:embed guard.yaml
var GuardText string

func isBuiltin(path string) bool { return strings.HasPrefix(path, builtinPrefix) }

func loadFile(path string, into *profileFile) (*yamlfile.File, error) {
	switch {
	case !isBuiltin(path):
		return yamlfile.Load(path, into)
	case path != Guard:
		return nil, &yamlfile.Error{File: path, Msg: "the only profile that is built in is " + Guard}
	}
	return yamlfile.Parse(path, []byte(GuardText), into)
}

type resourcesFile struct {
	CPUs   float64       `yaml:"cpus"`
	Memory yamlfile.Size `yaml:"memory"`
	Disk   yamlfile.Size `yaml:"disk"`
}

type profileFile struct {
	Name         string            `yaml:"name"`
	Extends      []string          `yaml:"extends"`
	Image        string            `yaml:"image"`
	Isolation    string            `yaml:"isolation"`
	Limits       resourcesFile     `yaml:",inline"`
	Pids         yamlfile.Count    `yaml:"pids"`
	Reserve      *resourcesFile    `yaml:"reserve"`
	Permit       []string          `yaml:"permit"`
	Capabilities []string          `yaml:"capabilities"`
	HostLabels   map[string]string `yaml:"host_labels"`
	Placement    string            `yaml:"placement"`
	Models       []string          `yaml:"models"`
	Rules        []policy.RuleFile `yaml:"rules"`
}

// profile returns the file's own settings, unchecked and without those of the profiles that it extends.
func (in *profileFile) profile() *api.Profile {
	p := &api.Profile{
		Name: in.Name, Image: in.Image, Isolation: strings.ToLower(in.Isolation), Pids: int64(in.Pids),
		Cpus: in.Limits.CPUs, Memory: int64(in.Limits.Memory), Disk: int64(in.Limits.Disk),
		HostLabels: in.HostLabels, Placement: strings.ToLower(in.Placement),
	}
	if r := in.Reserve; r != nil {
		p.Reserve = &api.Resources{Cpus: r.CPUs, Memory: int64(r.Memory), Disk: int64(r.Disk)}
	}
	for _, permit := range in.Permit {
		p.Permit = append(p.Permit, strings.ToLower(permit))
	}
	for _, name := range in.Capabilities {
		p.Capabilities = append(p.Capabilities, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	for _, model := range in.Models {
		p.Models = append(p.Models, strings.ToLower(strings.TrimSpace(model)))
	}
	for _, r := range in.Rules {
		p.Rules = append(p.Rules, r.Rule())
	}
	return p
}
