package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// RuleFile is a rule as files spell it.
type RuleFile struct {
	ID        string     `yaml:"id"`
	Action    string     `yaml:"action"`
	Reason    string     `yaml:"reason"`
	Net       string     `yaml:"net"`
	Methods   []string   `yaml:"methods"`
	Paths     []string   `yaml:"paths"`
	Exec      string     `yaml:"exec"`
	Args      string     `yaml:"args"`
	FS        string     `yaml:"fs"`
	Access    string     `yaml:"access"`
	ExpiresAt *time.Time `yaml:"expires_at"`
}

// Rule returns the rule, unchecked, with its words in their usual letter case.
func (f RuleFile) Rule() *api.Rule {
	r := &api.Rule{
		Id: f.ID, Action: strings.ToLower(f.Action), Reason: strings.TrimSpace(f.Reason),
		Net: strings.ToLower(strings.TrimSpace(f.Net)), Paths: f.Paths,
		Exec: f.Exec, Args: f.Args, Fs: f.FS, Access: strings.ToLower(f.Access),
	}
	for _, method := range f.Methods {
		r.Methods = append(r.Methods, strings.ToUpper(method))
	}
	// An api.Rule can't tell "[]" from no list, which means all. An empty entry keeps the
	// difference for CheckRule to refuse.
	if f.Methods != nil && len(f.Methods) == 0 {
		r.Methods = []string{""}
	}
	if f.Paths != nil && len(f.Paths) == 0 {
		r.Paths = []string{""}
	}
	if f.ExpiresAt != nil {
		r.ExpiresAt = timestamppb.New(*f.ExpiresAt)
	}
	return r
}

type resourcesFile struct {
	CPUs   float64       `yaml:"cpus"`
	Memory yamlfile.Size `yaml:"memory"`
	Disk   yamlfile.Size `yaml:"disk"`
}

type profileFile struct {
	Name      string         `yaml:"name"`
	Image     string         `yaml:"image"`
	Isolation string         `yaml:"isolation"`
	Limits    resourcesFile  `yaml:",inline"`
	Pids      yamlfile.Count `yaml:"pids"`
	Reserve   *resourcesFile `yaml:"reserve"`
	Permit    []string       `yaml:"permit"`
	Rules     []RuleFile     `yaml:"rules"`
}

// LoadProfile reads and checks a profile, leaving what the file omits at zero. Its errors are
// *yamlfile.Error.
func LoadProfile(path string) (*api.Profile, error) {
	var in profileFile
	file, err := yamlfile.Load(path, &in)
	if err != nil {
		return nil, err
	}
	p := &api.Profile{
		Name: in.Name, Image: in.Image, Isolation: strings.ToLower(in.Isolation), Pids: int64(in.Pids),
		Cpus: in.Limits.CPUs, Memory: int64(in.Limits.Memory), Disk: int64(in.Limits.Disk),
	}
	if r := in.Reserve; r != nil {
		p.Reserve = &api.Resources{Cpus: r.CPUs, Memory: int64(r.Memory), Disk: int64(r.Disk)}
	}
	for _, permit := range in.Permit {
		p.Permit = append(p.Permit, strings.ToLower(permit))
	}
	for _, r := range in.Rules {
		p.Rules = append(p.Rules, r.Rule())
	}
	if err := CheckProfile(p); err != nil {
		return nil, file.Locate(err)
	}
	return p, nil
}

// CheckProfile returns a *yamlfile.FieldError for the first fault in p. Zero values mean "default".
func CheckProfile(p *api.Profile) error {
	const maxPids = 1 << 22 // Linux's own limit
	limits := &api.Resources{Cpus: p.GetCpus(), Memory: p.GetMemory(), Disk: p.GetDisk()}
	if err := cmp.Or(
		checkName("name", p.GetName()),
		checkName("image", p.GetImage()),
		yamlfile.OneOf("isolation", cmp.Or(p.GetIsolation(), "vm"), "vm", "gvisor", "namespace"),
		checkResources(limits),
		yamlfile.Under("reserve", cmp.Or(checkResources(p.GetReserve()), checkReserve(p.GetReserve(), limits))),
	); err != nil {
		return err
	}
	if p.GetPids() < 0 || p.GetPids() > maxPids {
		return yamlfile.Fieldf("pids", "must be from 1 to %d", maxPids)
	}
	for i, permit := range p.GetPermit() {
		if err := yamlfile.OneOf(fmt.Sprint("permit.", i), permit, "operator-shell", "model-shell", "workspace-exec", "root"); err != nil {
			return err
		}
	}
	if len(p.GetRules()) > maxRules {
		return yamlfile.Fieldf("rules", "has more than %d rules", maxRules)
	}
	for i, r := range p.GetRules() {
		if err := CheckRule(r); err != nil {
			return yamlfile.Under(fmt.Sprint("rules.", i), err)
		}
	}
	return nil
}

var profileName = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9._-]{0,62})?$`)

func checkName(key, name string) error {
	if !profileName.MatchString(name) {
		return yamlfile.Fieldf(key, `%s is not a name; use up to 63 letters, digits, ".", "_" and "-", starting with a letter or a digit`, yamlfile.Quote(name))
	}
	return nil
}

func checkResources(r *api.Resources) error {
	const minCPUs, maxCPUs = 0.01, 4096
	if cpus := r.GetCpus(); cpus == 0 || cpus >= minCPUs && cpus <= maxCPUs {
		return cmp.Or(checkSize("memory", r.GetMemory()), checkSize("disk", r.GetDisk()))
	}
	return yamlfile.Fieldf("cpus", "must be from %v to %d", minCPUs, maxCPUs)
}

func checkSize(key string, size int64) error {
	switch {
	case size != 0 && size < humanize.MByte:
		return yamlfile.Fieldf(key, "%d bytes is less than 1MB; give a unit, like 512MiB", size)
	case size > humanize.PiByte:
		return yamlfile.Fieldf(key, "is more than the limit of 1PiB")
	}
	return nil
}

func checkReserve(reserve, limits *api.Resources) error {
	over := func(key string, reserved, limit float64) error {
		if limit > 0 && reserved > limit {
			return yamlfile.Fieldf(key, "is more than the profile's %s limit; lower it, or raise the limit", key)
		}
		return nil
	}
	return cmp.Or(
		over("cpus", reserve.GetCpus(), limits.Cpus),
		over("memory", float64(reserve.GetMemory()), float64(limits.Memory)),
		over("disk", float64(reserve.GetDisk()), float64(limits.Disk)),
	)
}
