package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/yamlfile"
)

const maxProfileFiles = 64

// LoadProfile reads and checks a profile, with those that it extends. Their rules follow its own,
// and they fill in the settings that it omits; what all omit stays zero. Its errors are *yamlfile.Error.
func LoadProfile(path string) (*api.Profile, error) {
	var l loader
	if err := l.load(path); err != nil {
		return nil, err
	}
	// Each file was listed after all that it extends. Read backwards, a base that two share comes
	// after both, so either can override it.
	slices.Reverse(l.done)
	top := l.done[0]
	p, permitGiven := top.profile, top.file.Has("permit")
	for _, base := range l.done[1:] {
		inherit(p, base.profile, base.name())
		if !permitGiven {
			p.Permit, permitGiven = base.profile.Permit, base.file.Has("permit")
		}
	}
	if len(l.done) > 1 {
		if err := CheckProfile(p); err != nil {
			return nil, top.file.Errorf("extends", "with what it extends: %v", err)
		}
	}
	return p, nil
}

func inherit(p, base *api.Profile, name string) {
	p.Image, p.Isolation, p.Reserve = cmp.Or(p.Image, base.Image), cmp.Or(p.Isolation, base.Isolation), cmp.Or(p.Reserve, base.Reserve)
	p.Cpus, p.Memory, p.Disk, p.Pids = cmp.Or(p.Cpus, base.Cpus), cmp.Or(p.Memory, base.Memory), cmp.Or(p.Disk, base.Disk), cmp.Or(p.Pids, base.Pids)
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

// loaded is one file of a profile.
type loaded struct {
	path    string
	info    fs.FileInfo // tells a file that is reached by two paths
	file    *yamlfile.File
	profile *api.Profile
}

func (f *loaded) name() string {
	return cmp.Or(f.profile.Name, names.From(strings.TrimSuffix(filepath.Base(f.path), filepath.Ext(f.path)), "base"))
}

type loader struct{ open, done []*loaded }

func (l *loader) load(path string) error {
	var in profileFile
	file, err := yamlfile.Load(path, &in)
	if err != nil {
		return err
	}
	f := &loaded{path: path, file: file, profile: in.profile()}
	f.info, _ = os.Stat(path) // without it, a loop ends at the limit on files
	if err := CheckProfile(f.profile); err != nil {
		return file.Locate(err)
	}
	l.open = append(l.open, f)
	for i, base := range slices.Backward(in.Extends) {
		if err := l.loadBase(file, fmt.Sprint("extends.", i), base); err != nil {
			return err
		}
	}
	l.open, l.done = l.open[:len(l.open)-1], append(l.done, f)
	return nil
}

func (l *loader) loadBase(from *yamlfile.File, key, base string) error {
	info, err := os.Stat(from.Path(base))
	same := func(f *loaded) bool { return os.SameFile(f.info, info) }
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular():
		return from.Errorf(key, "extends: there is no file %s; name a profile's file, relative to this one", yamlfile.Quote(base))
	case slices.ContainsFunc(l.open, same):
		return from.Errorf(key, "extends: %s leads back to this file; break the loop", yamlfile.Quote(base))
	case slices.ContainsFunc(l.done, same):
		return nil
	case len(l.open)+len(l.done) >= maxProfileFiles:
		return from.Errorf(key, "extends: a profile may be made of up to %d files", maxProfileFiles)
	}
	return l.load(from.Path(base))
}
