// Package profilefile reads sandbox profiles from YAML files, in the holdco command on a user's machine. It is separate from
// package policy because policy does no I/O.
package profilefile

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/names"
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

const (
	maxProfileFiles = 64
	// maxFilesWeight limits the total size (see yamlfile.File.Weight) of the profile files that one command reads.
	maxFilesWeight = 16 << 20
)

// Load reads and checks a profile, along with its bases, which are the profiles that it extends. The bases' rules follow its own,
// and the bases fill in the settings that it omits. A setting that no file gives stays zero. Errors are *yamlfile.Error.
func Load(path string) (*api.Profile, error) {
	l := loader{files: &Files{}}
	top, err := l.files.read(path)
	if err != nil {
		return nil, err
	}
	if err := l.add(top); err != nil {
		return nil, err
	}
	// l.done lists each file after all of its bases. In reverse order, a base that two files share comes after both, so either
	// can override it.
	slices.Reverse(l.done)
	p, permitGiven, capabilitiesGiven := top.profile, top.file.Has("permit"), top.file.Has("capabilities")
	for _, base := range l.done[1:] {
		inherit(p, base)
		if !capabilitiesGiven {
			p.Capabilities, capabilitiesGiven = base.profile.Capabilities, base.file.Has("capabilities")
		}
		if !permitGiven {
			p.Permit, permitGiven = base.profile.Permit, base.file.Has("permit")
		}
	}
	if len(l.done) > 1 {
		if err := policy.CheckProfile(p); err != nil {
			return nil, top.file.Errorf("extends", "with what it extends: %v", err)
		}
	}
	return p, nil
}

// Files caches profile files, so that each is read once however many others extend it. The zero value is ready to use.
type Files struct {
	all []*loaded
	// weight is the total size of the cached files, for maxFilesWeight.
	weight int
}

// RulesOf returns the rules of the profiles at paths. from is the file that lists those paths under key, such as a firm's file.
// The caller must not modify the rules.
func (files *Files) RulesOf(from *yamlfile.File, key string, paths []string) ([]*api.Rule, error) {
	l := loader{files: files}
	if err := l.addBases(from, key, paths); err != nil {
		return nil, err
	}
	all := &api.Profile{}
	for _, base := range slices.Backward(l.done) {
		inherit(all, base)
	}
	return all.Rules, nil
}

func inherit(p *api.Profile, from *loaded) {
	base := from.profile
	name := cmp.Or(base.Name, names.From(strings.TrimSuffix(filepath.Base(from.path), filepath.Ext(from.path)), "base"))
	p.Image, p.Isolation, p.Reserve = cmp.Or(p.Image, base.Image), cmp.Or(p.Isolation, base.Isolation), cmp.Or(p.Reserve, base.Reserve)
	p.Cpus, p.Memory, p.Disk, p.Pids = cmp.Or(p.Cpus, base.Cpus), cmp.Or(p.Memory, base.Memory), cmp.Or(p.Disk, base.Disk), cmp.Or(p.Pids, base.Pids)
	p.Placement = cmp.Or(p.Placement, base.Placement)
	if p.HostLabels == nil {
		p.HostLabels = base.HostLabels
	}
	for _, model := range base.Models {
		if !slices.Contains(p.Models, model) {
			p.Models = append(p.Models, model)
		}
	}
	for _, r := range base.Rules {
		r.From = name
		p.Rules = append(p.Rules, r)
	}
}

// loaded is one profile file that has been read and checked.
type loaded struct {
	path    string
	extends []string
	file    *yamlfile.File
	profile *api.Profile
}

func (files *Files) read(path string) (*loaded, error) {
	same := yamlfile.SameAs(path)
	if i := slices.IndexFunc(files.all, func(f *loaded) bool { return f.path == path || same(f.file) }); i >= 0 {
		return files.all[i], nil
	}
	var in profileFile
	file, err := loadFile(path, &in)
	if err != nil {
		return nil, err
	}
	f := &loaded{path: path, extends: in.Extends, file: file, profile: in.profile()}
	if err := policy.CheckProfile(f.profile); err != nil {
		return nil, file.Locate(err)
	}
	files.all = append(files.all, f)
	files.weight += file.Weight() + policy.ParseCost(f.profile.Rules)
	if files.weight > maxFilesWeight && len(files.all) > 1 {
		return nil, file.Errorf("rules", "with this file, the profiles that are extended are over the limit of %d MiB, counting each use of an alias; extend fewer", maxFilesWeight>>20)
	}
	return f, nil
}

// loader walks the graph of "extends" depth first. open holds the files being visited, to detect loops, and done those finished.
type loader struct {
	files      *Files
	open, done []*loaded
}

func (l *loader) add(f *loaded) error {
	l.open = append(l.open, f)
	if err := l.addBases(f.file, "extends", f.extends); err != nil {
		return err
	}
	l.open, l.done = l.open[:len(l.open)-1], append(l.done, f)
	return nil
}

func (l *loader) addBases(from *yamlfile.File, key string, paths []string) error {
	if len(paths) > maxProfileFiles {
		return from.Errorf(key, "extends: a profile may be made of up to %d files", maxProfileFiles)
	}
	for i, path := range slices.Backward(paths) {
		if err := l.addBase(from, fmt.Sprint(key, ".", i), path); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) addBase(from *yamlfile.File, key, path string) error {
	named := path
	if !isBuiltin(path) {
		named = from.PathAt(key, path)
	}
	base, err := l.files.read(named)
	if fault, ok := errors.AsType[*yamlfile.Error](err); ok && fault.Line == 0 {
		return from.Errorf(key, "extends: %s: %s; name a profile's file, relative to this one", yamlfile.Quote(path), fault.Msg)
	}
	switch {
	case err != nil:
		return err
	case slices.Contains(l.open, base):
		return from.Errorf(key, "extends: %s leads back to this file; break the loop", yamlfile.Quote(path))
	case slices.Contains(l.done, base):
		return nil
	case len(l.open)+len(l.done) >= maxProfileFiles:
		return from.Errorf(key, "extends: a profile may be made of up to %d files", maxProfileFiles)
	}
	return l.add(base)
}
