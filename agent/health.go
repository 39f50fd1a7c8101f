package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"holdco/agent/driver"
	"holdco/internal/clip"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file finds out whether the host or the sandbox caused a failed start. The host starts a kind of sandbox that has
// worked before. If that fails too, the driver takes no more sandboxes until this health check passes again.

const (
	reprobeInterval  = 5 * time.Second
	maxFailureLength = 2000
)

// driverBroken checks a driver's health after a failed start. If it returns true, the servers have been told.
func (a *Agent) driverBroken(ctx context.Context, name string) bool {
	ds, failedAt := a.config.Drivers, time.Now()
	// Run one check at a time. Its result also serves all the starts that failed before it began.
	a.checkingHealth.Lock()
	defer a.checkingHealth.Unlock()
	state := ds.state(name)
	if state.offered == nil || state.failure != "" || state.healthChecked.After(failedAt) {
		return state.failure != ""
	}
	ds.update(name, func(s *driverState) { s.healthChecked = time.Now() })
	err := a.checkHealth(ctx, name)
	if err == nil || ctx.Err() != nil {
		return false
	}
	a.log.Error("this host can't start sandboxes, and takes none until it can", "driver", name, "cause", err)
	cause := clip.New(maxFailureLength)
	fmt.Fprint(cause, err)
	ds.update(name, func(s *driverState) { s.failure = cause.String() })
	_ = a.register(ctx) // syncDescription tries again.
	a.loops.Go(func() { a.awaitRepair(name) })
	return true
}

func (a *Agent) awaitRepair(name string) {
	for rpc.Sleep(a.ctx, reprobeInterval) {
		if a.checkHealth(a.ctx, name) == nil {
			a.log.Info("this host can start sandboxes again", "driver", name)
			a.config.Drivers.update(name, func(s *driverState) { s.failure = "" })
			wake(a.describeNow)
			return
		}
	}
}

// checkHealth returns what keeps a driver from starting sandboxes on this host, or nil if it finds nothing.
func (a *Agent) checkHealth(ctx context.Context, name string) error {
	for _, dir := range []string{a.config.Folder.Path(sandboxesDir, name), a.config.Folder.Path("images")} {
		if err := checkWritable(dir); err != nil {
			return fmt.Errorf("%w; give the agent room and the right to write in %s", err, dir)
		}
	}
	if a.config.Builtin != "" {
		if _, err := os.Stat(a.config.Builtin); err != nil {
			return fmt.Errorf("%w; install holdco again", err)
		}
	}
	var files *driver.Image
	if state := a.config.Drivers.state(name); !slices.Contains(state.offered.GetImages(), wire.HostImage) {
		var err error
		if files, err = a.images.fetch(ctx, state.proven, func(string) {}); err != nil {
			return nil //nolint:nilerr // The image may have been removed, and then there is nothing to try.
		}
	}
	if _, err := a.config.Drivers.all[name].Probe(ctx, files); !errors.Is(err, driver.ErrNeedsImage) {
		return err
	}
	return nil
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".trial-")
	if err != nil {
		return err
	}
	_, err = file.WriteString("trial")
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
