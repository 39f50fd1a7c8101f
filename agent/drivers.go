package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/node"
)

// Drivers is a host's drivers, with what probing them has shown.
type Drivers struct {
	all map[string]driver.Driver

	mu       sync.Mutex
	offered  map[string]*api.Driver
	problems map[string]error
	// unproved holds the VM drivers that are sound as far as can be told without an image.
	unproved map[string]bool
	// proven holds the image with which each driver last started a sandbox.
	proven map[string]*api.Image
}

// Probe tries the driver named only, or all of them if that is empty. It fails, with the cause and
// the fix, if none could ever run a sandbox here.
func Probe(ctx context.Context, all []driver.Driver, only string) (*Drivers, error) {
	ds := &Drivers{all: map[string]driver.Driver{}, offered: map[string]*api.Driver{}, problems: map[string]error{}, unproved: map[string]bool{},
		proven: map[string]*api.Image{}}
	var probes sync.WaitGroup
	for _, d := range all {
		ds.all[d.Name()] = d
		if only == "" || only == d.Name() {
			probes.Go(func() { ds.probe(ctx, d, nil) })
		}
	}
	probes.Wait()
	if len(ds.offered)+len(ds.unproved) > 0 || ctx.Err() != nil {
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
	report, err := d.Probe(ctx, image)
	ds.note(d.Name(), report, err)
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

// report returns nil for a driver that is not on offer.
func (ds *Drivers) report(name string) *api.Driver {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return proto.CloneOf(ds.offered[name])
}

// setFailure says why a driver on offer can't start sandboxes, or with "" that it can.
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

// awaitingImage has firecracker before qemu, so that a host with both never offers qemu alone.
func (ds *Drivers) awaitingImage() []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return slices.Sorted(maps.Keys(ds.unproved))
}

// probing reports whether a driver waits for an image, or is booting its first VM.
func (ds *Drivers) probing() bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(ds.problems)), func(err error) bool {
		return errors.Is(err, driver.ErrNeedsImage) || errors.Is(err, errProbing)
	})
}

// onDisk finds the folders of sandboxes, whether or not their drivers are on offer.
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

// errProbing stands in for a VM driver's answer while it boots its first VM.
var errProbing = errors.New("it is booting a first VM, to prove that it can")

// refetchAfter is how soon a trial's image is asked for again. A host that offers no driver may never be sent
// new assignments, so it can't wait for those.
const refetchAfter = time.Minute

// probeVMs has the VM drivers prove themselves, once for each image that the cluster offers.
func (a *Agent) probeVMs() {
	ds := a.config.Drivers
	var image, tried *api.Image
	var refetch <-chan time.Time
	progress, warned := onChange(func(line string) { a.log.Info(line) }), map[string]string{}
	for len(ds.awaitingImage()) > 0 {
		select {
		case <-a.life.Done():
			return
		case assignments := <-a.probeWith:
			image = assignments.GetProbeImage()
		case <-refetch:
		}
		if image == nil || proto.Equal(image, tried) {
			continue
		}
		for _, name := range ds.awaitingImage() {
			ds.note(name, nil, errProbing)
			_ = a.register(a.life) // follow registers again whenever it reconnects
			if files, err := a.images.fetch(a.life, image, progress); err != nil {
				ds.note(name, nil, err)
				refetch = time.After(refetchAfter)
			} else {
				tried = image
				ds.prove(name, image) // It is read only if the driver comes to be offered.
				ds.probe(a.life, ds.all[name], files)
			}
			if _, problems := ds.Report(); problems[name] != "" && problems[name] != warned[name] && a.life.Err() == nil {
				warned[name] = problems[name]
				a.log.Warn("a driver does not work on this host", "driver", name, "cause", problems[name])
			}
		}
		_ = a.register(a.life)
	}
}
