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

// state is what a sandbox has outside its folder.
type state struct {
	Version int      `json:"version"`
	Keeper  identity `json:"keeper"`
	Cgroups []string `json:"cgroups"`
	// Dir is the folder in which it was saved.
	Dir string `json:"dir,omitempty"`
}

// save does not sync: nothing that it names outlasts the machine's running.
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

// loadState returns an empty state for a file that is missing, or that a crash of the machine has cut short.
// So it does in a copy of a sandbox's folder, since the processes that it names are the original's.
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

// killKeeper relies on the kernel, which lets process 1 of a PID namespace exit only after all the others.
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

// removeAll also removes folders that a jailed program has closed to their owner.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal reports what is still in the way
		}
		return nil
	})
	return os.RemoveAll(dir)
}
