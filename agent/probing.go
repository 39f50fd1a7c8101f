package agent

import (
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/api"
)

// This file keeps probing the drivers whose first probe, before the agent started, was not conclusive. Such a driver needs
// an image or disk space, or has worked on this host before and so is worth retrying. Adopting a sandbox needs no probe.

const (
	driverReviewInterval = 500 * time.Millisecond
	// rebootInterval is how soon a VM probe that could not fetch or boot its image is tried again with the same image.
	rebootInterval = time.Minute
)

// errProbing is a VM driver's problem while it boots its first VM.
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

// finishProbing probes the unsettled drivers, and returns once each is either offered or given up on.
func (a *Agent) finishProbing() {
	ds, last := a.config.Drivers, map[string]*lastProbe{}
	for name := range ds.all {
		last[name] = &lastProbe{}
	}
	progress := skipRepeats(func(line string) { a.log.Info(line) })
	assignments, changed := a.inForce.Load()
	for len(ds.unsettled()) > 0 {
		select {
		case <-a.ctx.Done():
			return
		case <-changed:
			assignments, changed = a.inForce.Load()
		case <-time.After(driverReviewInterval):
		}
		// Wait for the first assignments. destroyOrphans runs then, and would mistake a probe's sandbox for a leftover.
		if assignments == nil {
			continue
		}
		if !ds.hasDiskSpace(false) {
			for _, name := range ds.unsettled() {
				if assignments.GetProbeImage() != nil && errors.Is(ds.state(name).problem, driver.ErrNeedsImage) {
					ds.note(name, nil, errDiskFull)
				}
			}
			continue
		}
		for _, name := range ds.unsettled() {
			if s := ds.state(name); !s.needsImage && (s.waitsForDisk() || time.Since(last[name].ended) >= reprobeInterval) {
				ds.probe(a.ctx, ds.all[name], nil)
				a.afterProbe(name, last[name])
			}
		}
		if ds.hasDiskSpace(false) && a.driversUntried.Swap(false) {
			wake(a.describeNow)
		}
		for _, name := range ds.unsettled() {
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
	ds.note(name, nil, errProbing)
	_ = a.register(a.ctx) // syncDescription tries again.
	files, err := a.images.fetch(a.ctx, image, progress)
	if err != nil {
		ds.note(name, nil, err)
		return false
	}
	ds.update(name, func(s *driverState) { s.proven = image }) // This is used only if the probe succeeds.
	ds.probe(a.ctx, ds.all[name], files)
	return true
}

// afterProbe sends the servers the result of a probe, and logs the driver's first failure.
func (a *Agent) afterProbe(name string, last *lastProbe) {
	last.ended = time.Now()
	_ = a.register(a.ctx) // syncDescription tries again.
	problem := a.config.Drivers.state(name).problem
	if problem != nil && !errors.Is(problem, driver.ErrNeedsImage) && !last.warned && a.ctx.Err() == nil {
		last.warned = true
		a.log.Warn("a driver does not work on this host", "driver", name, "cause", problem)
	}
}
