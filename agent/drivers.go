package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/diskroom"
	"holdco/internal/node"
)

// Drivers holds a host's drivers, and the results of probing them. A probe is a driver's test of itself, with a real sandbox.
type Drivers struct {
	all map[string]driver.Driver
	// disk measures the disk on which the drivers keep their files.
	disk func() diskroom.Room
	// used marks the drivers that had run sandboxes in the agent's folder before the agent started.
	used map[string]bool

	mu       sync.Mutex
	offered  map[string]*api.Driver
	problems map[string]error
	// unproved marks the VM drivers that passed every check that needs no image, and have yet to boot a VM.
	unproved map[string]bool
	// proven holds the image with which each driver last started a sandbox.
	proven map[string]*api.Image
}

// Probe probes the driver named only, or all of them if only is empty. It fails, with the cause and the fix, if no driver
// could ever run a sandbox here. It does not fail while the disk of the agent's folder, dir, is full, or if a driver has
// sandboxes there: the agent must start in order to adopt those, and probes again later.
func Probe(ctx context.Context, all []driver.Driver, only, dir string) (*Drivers, error) {
	ds := &Drivers{all: map[string]driver.Driver{}, offered: map[string]*api.Driver{}, problems: map[string]error{}, unproved: map[string]bool{},
		proven: map[string]*api.Image{}, disk: func() diskroom.Room { return diskroom.Of(dir) }}
	ds.used = map[string]bool{}
	hasSandboxes := false
	var probes sync.WaitGroup
	for _, d := range all {
		ds.all[d.Name()] = d
		if only == "" || only == d.Name() {
			sandboxes, err := os.ReadDir(filepath.Join(dir, sandboxesDir, d.Name()))
			ds.used[d.Name()] = err == nil
			hasSandboxes = hasSandboxes || len(sandboxes) > 0
			probes.Go(func() { ds.probe(ctx, d, nil) })
		}
	}
	probes.Wait()
	if len(ds.offered)+len(ds.unproved) > 0 || hasSandboxes || ds.anyWaitsForDisk() || ctx.Err() != nil {
		return ds, ctx.Err()
	}
	var causes []string
	told := map[string]bool{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(ds.problems))) {
		if cause := ds.problems[name].Error(); !told[cause] {
			causes, told[cause] = append(causes, name+": "+cause), true
		}
	}
	return nil, errors.New("this host can't run sandboxes\n" + strings.Join(causes, "\n"))
}

func (ds *Drivers) probe(ctx context.Context, d driver.Driver, image *driver.Image) {
	hadRoom := ds.hasDiskSpace(image != nil)
	report, err := d.Probe(ctx, image)
	if err != nil && !errors.Is(err, driver.ErrNeedsImage) && (!hadRoom || !ds.hasDiskSpace(image != nil)) {
		err = fmt.Errorf("%w (%w)", errDiskFull, err)
	}
	ds.note(d.Name(), report, err)
}

// errDiskFull marks a failure for which a full disk may be the only cause.
var errDiskFull = errors.New("the disk is nearly full, so it is tried again once there is room")

func (ds *Drivers) hasDiskSpace(bootsVM bool) bool {
	disk := ds.disk()
	return disk.Free >= recordFloor(disk) && (!bootsVM || disk.Free >= vmFloor(disk))
}

func (ds *Drivers) problem(name string) error {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.problems[name]
}

func (ds *Drivers) waitsForDisk(name string) bool { return errors.Is(ds.problem(name), errDiskFull) }

func (ds *Drivers) anyWaitsForDisk() bool {
	return slices.ContainsFunc(ds.unsettled(), ds.waitsForDisk)
}

func (ds *Drivers) note(name string, report *api.Driver, err error) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if err == nil {
		ds.offered[name] = report
		delete(ds.problems, name)
		delete(ds.unproved, name)
		return
	}
	ds.problems[name] = err
	if errors.Is(err, driver.ErrNeedsImage) {
		ds.unproved[name] = true
	}
}

// Report returns the drivers that work, and why each of the others that was tried does not.
func (ds *Drivers) Report() (offered []*api.Driver, problems map[string]string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(ds.offered)) {
		offered = append(offered, proto.CloneOf(ds.offered[name]))
	}
	problems = map[string]string{}
	for name, err := range ds.problems {
		problems[name] = strings.ToValidUTF8(err.Error(), "")
	}
	return offered, problems
}

// report returns what a driver offers, or nil if the driver is not offered.
func (ds *Drivers) report(name string) *api.Driver {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return proto.CloneOf(ds.offered[name])
}

// setFailure records why an offered driver can't start sandboxes. An empty failure means that it can again.
func (ds *Drivers) setFailure(name, failure string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.offered[name].Failure = failure
}

func (ds *Drivers) prove(name string, image *api.Image) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.proven[name] = image
}

func (ds *Drivers) provenImage(name string) *api.Image {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.proven[name]
}

func (ds *Drivers) needsImage(name string) bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.unproved[name]
}

// unsettled lists the drivers that are not offered, but still may be. Firecracker comes before qemu, so that a host with
// both never offers qemu alone.
func (ds *Drivers) unsettled() (names []string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(ds.problems)) {
		if ds.unproved[name] || ds.used[name] || errors.Is(ds.problems[name], errDiskFull) {
			names = append(names, name)
		}
	}
	return names
}

// probing reports whether any driver is waiting for an image or for disk space, or is booting its first VM.
func (ds *Drivers) probing() bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(ds.problems)), func(err error) bool {
		return errors.Is(err, driver.ErrNeedsImage) || errors.Is(err, errProbing) || errors.Is(err, errDiskFull)
	})
}

// onDisk maps the folder of each sandbox on this host to its driver, whether or not that driver is offered.
func (ds *Drivers) onDisk(folder *node.Folder) (map[string]driver.Driver, error) {
	found := map[string]driver.Driver{}
	for name, d := range ds.all {
		dirs, err := sandboxDirs(folder.Path(sandboxesDir, name))
		if err != nil {
			return found, err
		}
		for _, dir := range dirs {
			found[dir] = d
		}
	}
	return found, nil
}
