package agent

import (
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/wire"
)

// This file runs the probes that did not settle a driver before the agent started. One may need an image or room on
// the disk, or it may have run sandboxes here before, and so is worth waiting for. Adopting a sandbox needs no probe.

const (
	driverReviewInterval = 500 * time.Millisecond
	// rebootInterval is how soon a trial VM that could not be fetched or booted is tried again with the same image.
	rebootInterval = time.Minute
)

// errProbing stands in for a VM driver's answer while it boots its first VM.
var errProbing = errors.New("it is booting a first VM, to prove that it can")

// lastProbe is what finishProbing remembers of a driver.
type lastProbe struct {
	ended time.Time
	// image is the one that it was given, and fetched says whether that arrived.
	image   *api.Image
	fetched bool
	// warned is whether its failure with that image has been logged.
	warned bool
}

// finishProbing returns once every driver is on offer or given up.
func (a *Agent) finishProbing() {
	ds, last := a.config.Drivers, map[string]*lastProbe{}
	for name := range ds.all {
		last[name] = &lastProbe{}
	}
	progress := skipRepeats(func(line string) { a.log.Info(line) })
	var assignments *wire.Assignments
	for len(ds.unsettled()) > 0 {
		select {
		case <-a.ctx.Done():
			return
		case assignments = <-a.probeWith:
		case <-time.After(driverReviewInterval):
		}
		// Until the first assignments, destroyOrphans may take a trial sandbox for one that an earlier agent left.
		if assignments == nil {
			continue
		}
		if !ds.hasDiskSpace(false) {
			for _, name := range ds.unsettled() {
				if assignments.GetProbeImage() != nil && errors.Is(ds.problem(name), driver.ErrNeedsImage) {
					ds.note(name, nil, errDiskFull)
				}
			}
			continue
		}
		for _, name := range ds.unsettled() {
			if !ds.needsImage(name) && (ds.waitsForDisk(name) || time.Since(last[name].ended) >= reprobeInterval) {
				ds.probe(a.ctx, ds.all[name], nil)
				a.afterProbe(name, last[name])
			}
		}
		if ds.hasDiskSpace(false) && a.driversUntried.Swap(false) {
			wake(a.describeNow)
		}
		for _, name := range ds.unsettled() {
			if image := assignments.GetProbeImage(); image != nil && ds.needsImage(name) && ds.bootDue(name, image, last[name]) {
				if !proto.Equal(image, last[name].image) {
					last[name] = &lastProbe{image: image}
				}
				last[name].fetched = a.bootFirstVM(name, image, progress)
				a.afterProbe(name, last[name])
			}
		}
	}
}

// bootDue reports whether a VM driver should now try an image.
func (ds *Drivers) bootDue(name string, image *api.Image, last *lastProbe) bool {
	switch {
	case !proto.Equal(image, last.image):
		return true
	case ds.waitsForDisk(name):
		return ds.hasDiskSpace(true)
	}
	return (!last.fetched || ds.used[name]) && time.Since(last.ended) >= rebootInterval
}

func (a *Agent) bootFirstVM(name string, image *api.Image, progress func(string)) (fetched bool) {
	ds := a.config.Drivers
	ds.note(name, nil, errProbing)
	_ = a.register(a.ctx) // keepDescribed tries again
	files, err := a.images.fetch(a.ctx, image, progress)
	if err != nil {
		ds.note(name, nil, err)
		return false
	}
	ds.prove(name, image) // It is read only if the driver comes to be offered.
	ds.probe(a.ctx, ds.all[name], files)
	return true
}

// afterProbe tells the servers, and logs the first problem.
func (a *Agent) afterProbe(name string, last *lastProbe) {
	last.ended = time.Now()
	_ = a.register(a.ctx) // keepDescribed tries again
	problem := a.config.Drivers.problem(name)
	if problem != nil && !errors.Is(problem, driver.ErrNeedsImage) && !last.warned && a.ctx.Err() == nil {
		last.warned = true
		a.log.Warn("a driver does not work on this host", "driver", name, "cause", problem)
	}
}
