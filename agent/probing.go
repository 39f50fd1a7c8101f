package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/clip"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	driverReviewInterval = 500 * time.Millisecond
	// rebootInterval is the wait before a failed VM probe is repeated with the same image. It applies if the image could not be fetched,
	// or if the driver has run sandboxes here before. See bootDue.
	rebootInterval   = time.Minute
	reprobeInterval  = 5 * time.Second
	maxFailureLength = 2000
)

// errProbing is reported as the reason why a VM driver is not offered yet, while it boots its first VM.
var errProbing = errors.New("it is booting a first VM, to prove that it can")

// lastProbe is what finishProbing remembers of a driver.
type lastProbe struct {
	ended time.Time
	// image is the image of the last probe, and fetched says whether it could be downloaded.
	image   *api.Image
	fetched bool
	// warned is whether the driver's failure with that image has been logged.
	warned bool
}

// finishProbing probes again the drivers that did not pass their probe at startup but still may. Those are the drivers that lacked an
// image or disk space, or that have worked on this host before. It returns when each has passed or been given up on. Existing
// sandboxes don't wait for it, since adopting them needs no probe.
func (a *Agent) finishProbing() {
	ds, last := a.config.Drivers, map[string]*lastProbe{}
	for name := range ds.all {
		last[name] = &lastProbe{}
	}
	progress := skipRepeats(func(line string) { a.log.Info(line) })
	_, changed := a.inForce.Load()
	for len(ds.retryable()) > 0 && a.sleep(driverReviewInterval, changed) {
		var assignments *wire.Assignments
		assignments, changed = a.inForce.Load()
		// Wait for the first assignments. destroyOrphans runs then, and would mistake a probe's sandbox for a leftover.
		if assignments == nil {
			continue
		}
		if !ds.hasDiskSpace(false) {
			for _, name := range ds.retryable() {
				if assignments.GetProbeImage() != nil && errors.Is(ds.state(name).problem, driver.ErrNeedsImage) {
					ds.storeProbeResult(name, nil, errDiskFull)
				}
			}
			continue
		}
		for _, name := range ds.retryable() {
			if s := ds.state(name); !s.needsImage && (s.waitsForDisk() || time.Since(last[name].ended) >= reprobeInterval) {
				ds.probe(a.ctx, ds.all[name], nil)
				a.afterProbe(name, last[name])
			}
		}
		if ds.hasDiskSpace(false) && a.driversUntried.Swap(false) {
			wake(a.describeNow)
		}
		for _, name := range ds.retryable() {
			if image := assignments.GetProbeImage(); image != nil && ds.state(name).needsImage && ds.bootDue(name, image, last[name]) {
				if !proto.Equal(image, last[name].image) {
					last[name] = &lastProbe{image: image}
				}
				last[name].fetched = a.bootFirstVM(name, image, progress)
				a.afterProbe(name, last[name])
			}
		}
	}
}

// bootDue reports whether it is time for a VM driver to try to boot image.
func (ds *Drivers) bootDue(name string, image *api.Image, last *lastProbe) bool {
	switch {
	case !proto.Equal(image, last.image):
		return true
	case ds.state(name).waitsForDisk():
		return ds.hasDiskSpace(true)
	}
	return (!last.fetched || ds.state(name).used) && time.Since(last.ended) >= rebootInterval
}

func (a *Agent) bootFirstVM(name string, image *api.Image, progress func(string)) (fetched bool) {
	ds := a.config.Drivers
	ds.storeProbeResult(name, nil, errProbing)
	_ = a.register(a.ctx) // If this fails, syncDescription tries again.
	files, err := a.images.fetch(a.ctx, image, progress)
	if err != nil {
		ds.storeProbeResult(name, nil, err)
		return false
	}
	ds.update(name, func(s *driverState) { s.proven = image }) // Nothing reads proven unless the probe passes.
	ds.probe(a.ctx, ds.all[name], files)
	return true
}

// afterProbe sends the servers the result of a probe, and logs the driver's first failure.
func (a *Agent) afterProbe(name string, last *lastProbe) {
	last.ended = time.Now()
	_ = a.register(a.ctx) // If this fails, syncDescription tries again.
	problem := a.config.Drivers.state(name).problem
	if problem != nil && !errors.Is(problem, driver.ErrNeedsImage) && !last.warned && a.ctx.Err() == nil {
		last.warned = true
		a.log.Warn("a driver does not work on this host", "driver", name, "cause", problem)
	}
}

// driverBroken reports whether the driver, and not the sandbox, is to blame for a failed start. It finds out by starting a trial
// sandbox of a kind that has worked before. If that fails too, it tells the servers before it returns, and the driver takes no more
// sandboxes until a later trial passes.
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
	_ = a.register(ctx) // If this fails, syncDescription tries again.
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
