package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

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

	mu     sync.Mutex
	states map[string]driverState
}

// driverState is what the agent has learnt about one driver.
type driverState struct {
	// used is whether the driver had run sandboxes in the agent's folder before the agent started.
	used bool
	// offered is the report of a probe that passed, and is never modified. While it is nil, problem says why.
	offered *api.Driver
	problem error
	// needsImage marks a VM driver that passed every check that needs no image, and has yet to boot a VM.
	needsImage bool
	// proven is the image with which the driver last started a sandbox. Health checks boot it, since it is known to work.
	proven *api.Image
	// healthChecked is when the last health check began. failure is why an offered driver can't start sandboxes, or "".
	healthChecked time.Time
	failure       string
}

func (s driverState) waitsForDisk() bool { return errors.Is(s.problem, errDiskFull) }

func (ds *Drivers) state(name string) driverState {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.states[name]
}

func (ds *Drivers) update(name string, change func(*driverState)) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	state := ds.states[name]
	change(&state)
	ds.states[name] = state
}

// matching returns the sorted names of the drivers whose state passes a test.
func (ds *Drivers) matching(test func(driverState) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ds.all)), func(name string) bool { return !test(ds.state(name)) })
}

// Probe probes the driver whose name is in only, or all drivers if only is empty. It fails, with the cause and the fix, if no
// driver could ever run a sandbox here. It does not fail while the disk of the agent's folder, dir, is full, or if a driver has
// sandboxes there: the agent must start in order to adopt them, and probes again later.
func Probe(ctx context.Context, all []driver.Driver, only, dir string) (*Drivers, error) {
	ds := &Drivers{all: map[string]driver.Driver{}, states: map[string]driverState{}, disk: func() diskroom.Room { return diskroom.Of(dir) }}
	hasSandboxes := false
	var probes sync.WaitGroup
	for _, d := range all {
		ds.all[d.Name()] = d
		if only == "" || only == d.Name() {
			sandboxes, err := os.ReadDir(filepath.Join(dir, sandboxesDir, d.Name()))
			ds.update(d.Name(), func(s *driverState) { s.used = err == nil })
			hasSandboxes = hasSandboxes || len(sandboxes) > 0
			probes.Go(func() { ds.probe(ctx, d, nil) })
		}
	}
	probes.Wait()
	promising := ds.matching(func(s driverState) bool { return s.offered != nil || s.needsImage || s.waitsForDisk() })
	if len(promising) > 0 || hasSandboxes || ctx.Err() != nil {
		return ds, ctx.Err()
	}
	var causes []string
	told := map[string]bool{}
	for _, name := range slices.Backward(ds.matching(func(s driverState) bool { return s.problem != nil })) {
		if cause := ds.state(name).problem.Error(); !told[cause] {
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
	ds.storeProbeResult(d.Name(), report, err)
}

// errDiskFull marks a failure for which a full disk may be the only cause.
var errDiskFull = errors.New("the disk is nearly full, so it is tried again once there is room")

func (ds *Drivers) hasDiskSpace(bootsVM bool) bool {
	disk := ds.disk()
	return disk.Free >= recordFloor(disk) && (!bootsVM || disk.Free >= vmFloor(disk))
}

// storeProbeResult stores the result of a probe.
func (ds *Drivers) storeProbeResult(name string, report *api.Driver, err error) {
	ds.update(name, func(s *driverState) {
		s.problem = err
		if err == nil {
			s.offered, s.needsImage = report, false
		} else if errors.Is(err, driver.ErrNeedsImage) {
			s.needsImage = true
		}
	})
}

// Report returns the drivers that work, and the problem of each driver whose probe failed.
func (ds *Drivers) Report() (offered []*api.Driver, problems map[string]string) {
	problems = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(ds.all)) {
		if s := ds.state(name); s.problem != nil {
			problems[name] = strings.ToValidUTF8(s.problem.Error(), "")
		} else if report := proto.CloneOf(s.offered); report != nil {
			report.Failure = s.failure
			offered = append(offered, report)
		}
	}
	return offered, problems
}

// retryable lists the drivers that have not passed a probe yet, but may pass a later one. The order is by name, so firecracker is
// probed before qemu. Otherwise a host with both would offer only qemu for a while, and be given VMs to run on it.
func (ds *Drivers) retryable() []string {
	return ds.matching(func(s driverState) bool { return s.problem != nil && (s.needsImage || s.used || s.waitsForDisk()) })
}

// probing reports whether any driver is waiting for an image or for disk space, or is booting its first VM.
func (ds *Drivers) probing() bool {
	return len(ds.matching(func(s driverState) bool {
		return errors.Is(s.problem, driver.ErrNeedsImage) || errors.Is(s.problem, errProbing) || s.waitsForDisk()
	})) > 0
}

// onDisk maps each folder PARENT/DRIVER/PREFIX* in the data folder to its driver, whether or not that driver is offered.
func (ds *Drivers) onDisk(folder *node.Folder, parent, prefix string) (found map[string]driver.Driver, failure error) {
	found = map[string]driver.Driver{}
	for name, d := range ds.all {
		entries, err := os.ReadDir(folder.Path(parent, name))
		if !errors.Is(err, fs.ErrNotExist) {
			failure = cmp.Or(failure, err)
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				found[folder.Path(parent, name, entry.Name())] = d
			}
		}
	}
	return found, failure
}
