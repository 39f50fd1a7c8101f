package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"holdco/agent/driver"
)

const stateVersion = 1

// state lists what a sandbox has outside its folder, so that a later agent can adopt or destroy it.
type state struct {
	Version int      `json:"version"`
	Keeper  identity `json:"keeper"`
	Cgroups []string `json:"cgroups"`
	// Dir is the folder in which the state was saved, by which loadState recognizes a copy.
	Dir string `json:"dir,omitempty"`
}

// save writes the state file. It does not sync, since no process or cgroup survives a reboot.
func (s state) save(dir string) error {
	s.Dir = dir
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if err := os.WriteFile(path+".next", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}

// loadState returns an empty state if the file is missing, or was truncated by a crash of the machine. It does the same for
// a copy of a sandbox's folder, since the processes that are named there belong to the original.
func loadState(dir string) (state, error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state{}, err
	}
	var s state
	if json.Unmarshal(data, &s) == nil && s.Version > stateVersion {
		return state{}, fmt.Errorf("a newer release of Holdco started the sandbox in %s; use that release", dir)
	}
	original, lost := os.Stat(s.Dir)
	if here, err := os.Stat(dir); lost == nil && err == nil && !os.SameFile(original, here) {
		return state{}, nil
	}
	return s, nil
}

// Destroy ends the sandbox in dir, whatever state it is in, and removes dir. If it fails it can be
// called again.
func Destroy(ctx context.Context, dir string) error {
	if dir == "" {
		return errors.New("destroying a sandbox needs its folder")
	}
	s, err := loadState(dir)
	if err != nil {
		return err
	}
	if err := killKeeper(ctx, s.Keeper); err != nil {
		return fmt.Errorf("ending the sandbox's processes: %w", err)
	}
	if err := removeCgroups(ctx, s.Cgroups); err != nil {
		return err
	}
	return removeAll(dir)
}

// killKeeper kills a keeper and waits for it. Process 1 of a PID namespace exits only after all the others, so none is left.
func killKeeper(ctx context.Context, keeper identity) error {
	p, err := keeper.find()
	if errors.Is(err, driver.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer p.close()
	if err := p.kill(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.close)()
	if !p.await() {
		return context.Cause(ctx)
	}
	return nil
}

// removeAll is os.RemoveAll, but also removes folders whose permissions a jailed program has taken away.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll below reports any folder that is still closed.
		}
		return nil
	})
	return os.RemoveAll(dir)
}
