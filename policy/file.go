package policy

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// RuleFile is a rule as it is written in a YAML file.
type RuleFile struct {
	ID        string     `yaml:"id"`
	Action    string     `yaml:"action"`
	Reason    string     `yaml:"reason"`
	Net       string     `yaml:"net"`
	Methods   []string   `yaml:"methods"`
	Paths     []string   `yaml:"paths"`
	Except    []string   `yaml:"except"`
	Exec      string     `yaml:"exec"`
	Args      string     `yaml:"args"`
	FS        string     `yaml:"fs"`
	Access    string     `yaml:"access"`
	ExpiresAt *time.Time `yaml:"expires_at"`
}

// Rule converts f to an api.Rule, with blanks trimmed and keywords in their usual letter case. It does not check the rule.
func (f RuleFile) Rule() *api.Rule {
	r := &api.Rule{
		Id: f.ID, Action: strings.ToLower(f.Action), Reason: strings.TrimSpace(f.Reason),
		Net: strings.ToLower(strings.TrimSpace(f.Net)), Paths: f.Paths,
		Exec: f.Exec, Args: f.Args, Fs: f.FS, Access: strings.ToLower(f.Access),
	}
	for _, method := range f.Methods {
		r.Methods = append(r.Methods, strings.ToUpper(method))
	}
	for _, host := range f.Except {
		r.Except = append(r.Except, strings.ToLower(strings.TrimSpace(host)))
	}
	// An api.Rule can't tell "[]" from a missing list, which means "all". One empty entry marks the difference, so that CheckRule
	// can refuse it.
	if f.Methods != nil && len(f.Methods) == 0 {
		r.Methods = []string{""}
	}
	if f.Paths != nil && len(f.Paths) == 0 {
		r.Paths = []string{""}
	}
	if f.ExpiresAt != nil {
		r.ExpiresAt = timestamppb.New(*f.ExpiresAt)
	}
	return Tidy(r)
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
	Rules        []RuleFile        `yaml:"rules"`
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
		p.Capabilities = append(p.Capabilities, capabilityName(name))
	}
	for _, model := range in.Models {
		p.Models = append(p.Models, strings.ToLower(strings.TrimSpace(model)))
	}
	for _, r := range in.Rules {
		p.Rules = append(p.Rules, r.Rule())
	}
	return p
}
