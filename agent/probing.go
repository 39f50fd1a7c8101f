package agent

import (
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/rpc"
)

// This file runs the probes that could not be run before the agent started: those that need room on the disk, or an image.

func (a *Agent) finishProbing() {
	a.probeOnceThereIsRoom()
	a.probeVMs()
}

// probeOnceThereIsRoom repeats the probes that a full disk failed at the start. Adopting a sandbox needs none.
func (a *Agent) probeOnceThereIsRoom() {
	ds := a.config.Drivers
	for len(ds.awaitingRoom()) > 0 {
		// Until the first lease, destroyOrphans may take a trial sandbox for one that an earlier agent left.
		if a.Ready(a.life) != nil || !a.awaitRoomToProbe(false) {
			return
		}
		var probes sync.WaitGroup
		for _, name := range ds.awaitingRoom() {
			probes.Go(func() {
				ds.probe(a.life, ds.all[name], nil)
				if _, problems := ds.Report(); problems[name] != "" && a.life.Err() == nil {
					a.log.Info("a driver is not on offer", "driver", name, "cause", problems[name])
				}
			})
		}
		probes.Wait()
	}
	if a.driversUntried.Swap(false) {
		nudge(a.changed)
	}
}

// awaitRoomToProbe reports false if the agent stops first.
func (a *Agent) awaitRoomToProbe(bootsVM bool) bool {
	for rpc.Sleep(a.life, checkRoomEvery) {
		if a.config.Drivers.roomToProbe(bootsVM) {
			return true
		}
	}
	return false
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
		if len(ds.awaitingRoom()) > 0 && a.awaitRoomToProbe(true) {
			tried, refetch = nil, time.After(0)
		}
	}
}
