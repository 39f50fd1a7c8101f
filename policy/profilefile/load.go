package profilefile

import (
	"cmp"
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

const (
	maxProfileFiles = 64
	// maxFilesWeight limits the total yamlfile weight of the profiles that one command reads. It leaves room for as many rules as a policy may have.
	maxFilesWeight = 16 << 20
)

// Load reads and checks a profile, along with the profiles that it extends. The rules of those bases follow its own, and
// the bases fill in the settings that it omits. A setting that no file gives stays zero. Errors are *yamlfile.Error.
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
		inherit(p, base.profile, base.name())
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
	// weight is the total weight of the files in all.
	weight int
}

// RulesOf returns the rules of the profiles at paths, which the file from (such as a firm's file) lists under key. The caller
// must not modify the rules.
func (files *Files) RulesOf(from *yamlfile.File, key string, paths []string) ([]*api.Rule, error) {
	l := loader{files: files}
	if err := l.addBases(from, key, paths); err != nil {
		return nil, err
	}
	all := &api.Profile{}
	for _, base := range slices.Backward(l.done) {
		inherit(all, base.profile, base.name())
	}
	return all.Rules, nil
}

func inherit(p, base *api.Profile, name string) {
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

func (f *loaded) name() string {
	return cmp.Or(f.profile.Name, names.From(strings.TrimSuffix(filepath.Base(f.path), filepath.Ext(f.path)), "base"))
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
