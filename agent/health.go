package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"holdco/agent/driver"
	"holdco/api"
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
	report := ds.report(name)
	if report == nil || a.healthChecked[name].After(failedAt) {
		return report.GetFailure() != ""
	}
	if report.GetFailure() != "" {
		return true
	}
	a.healthChecked[name] = time.Now()
	err := a.checkHealth(ctx, report)
	if err == nil || ctx.Err() != nil {
		return false
	}
	a.log.Error("this host can't start sandboxes, and takes none until it can", "driver", name, "cause", err)
	cause := clip.New(maxFailureLength)
	fmt.Fprint(cause, err)
	ds.setFailure(name, cause.String())
	_ = a.register(ctx) // syncDescription tries again.
	a.loops.Go(func() { a.awaitRepair(report) })
	return true
}

func (a *Agent) awaitRepair(report *api.Driver) {
	for rpc.Sleep(a.ctx, reprobeInterval) {
		if a.checkHealth(a.ctx, report) == nil {
			a.log.Info("this host can start sandboxes again", "driver", report.GetName())
			a.config.Drivers.setFailure(report.GetName(), "")
			wake(a.describeNow)
			return
		}
	}
}

// checkHealth returns what keeps a driver from starting sandboxes on this host, or nil if it finds nothing.
func (a *Agent) checkHealth(ctx context.Context, report *api.Driver) error {
	name := report.GetName()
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
	if !slices.Contains(report.GetImages(), wire.HostImage) {
		var err error
		if files, err = a.images.fetch(ctx, a.config.Drivers.provenImage(name), func(string) {}); err != nil {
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
