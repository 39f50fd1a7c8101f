package agent

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/internal/diskroom"
	"holdco/internal/level"
	"holdco/internal/wire"
)

const (
	describeInterval = 3 * time.Second
	// maxCached bounds the list of cached image files in a host's description.
	maxCached = 300
)

// saveAtStart saves the agent's settings, and the time at which the host first ran this release. A sweep uses that time to
// tell which of its runs an upgrade affected.
func (a *Agent) saveAtStart() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if folder := a.config.Folder; folder.Level != level.Current {
		folder.Level, folder.LevelSince = level.Current, a.clock.Now()
	}
	return a.saveFolder()
}

// describe returns the description of this host that the servers store. It leaves out figures that fluctuate, such as free memory,
// since each change to the description is a write to the Raft log.
func (a *Agent) describe() (*api.Host, error) {
	var memory unix.Sysinfo_t
	var disk unix.Statfs_t
	cached, err := a.images.blobs.Digests()
	if err := errors.Join(err, unix.Sysinfo(&memory), unix.Statfs(a.config.Folder.Dir, &disk)); err != nil {
		return nil, err
	}
	kept := a.config.Reserve
	host := &api.Host{
		Address: a.config.Address, Http: a.config.Ports.MetricsAddress(a.config.Address), Labels: a.config.Folder.Settings.Labels, Arch: runtime.GOARCH,
		Programs: namespace.Programs(wire.NotedPrograms), LacksBuiltin: a.config.Builtin == "",
		Capacity: &api.Resources{
			Cpus:   max(0, float64(runtime.NumCPU())-kept.GetCpus()),
			Memory: max(0, int64(memory.Totalram)*int64(memory.Unit)-kept.GetMemory()),
			Disk:   max(0, int64(disk.Blocks)*disk.Bsize-kept.GetDisk()),
		},
		Holding: a.holdReason(), Cached: cached[:min(len(cached), maxCached)],
	}
	host.Release, host.Level, host.LevelSince = a.config.Release, level.Current, timestamppb.New(a.config.Folder.LevelSince)
	room := diskroom.Of(a.config.Folder.Dir)
	host.LowDisk = host.GetHolding() != "" || room.Free < max(a.config.MinFreeDisk, a.vmHeadroom(room))
	host.CannotReach = a.unreachable.causes()
	host.Probing = a.config.Drivers.probing() // Read this before Report, so that a driver whose probe ends now is not missed by both.
	host.Drivers, host.Problems = a.config.Drivers.Report()
	// A driver marked Lenient may be given a sandbox that asked for a VM. Prefer the namespace driver to gVisor for that, since gVisor
	// enforces no exec or file rules.
	namespaces := slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return d.GetIsolation() == "namespace" })
	for _, d := range host.GetDrivers() {
		d.Lenient = a.config.Lenient && (d.GetIsolation() != "gvisor" || !namespaces)
	}
	return host, nil
}

// register sends this host's description to the servers.
func (a *Agent) register(ctx context.Context) error {
	// Send one at a time, so that an older description can't overtake a newer one.
	a.registering.Lock()
	defer a.registering.Unlock()
	host, err := a.describe()
	if err == nil {
		_, err = a.servers.Register(ctx, host)
	}
	return err
}

// syncDescription registers the host again whenever its description changes, as with its free disk or cached images.
func (a *Agent) syncDescription() {
	var last *api.Host
	for a.sleep(describeInterval, a.describeNow) {
		host, err := a.describe()
		if err != nil || proto.Equal(host, last) || a.register(a.ctx) != nil {
			continue
		}
		if host.GetLowDisk() && !last.GetLowDisk() {
			a.log.Warn("free disk is below --min-free-disk, or what its VMs may need, so this host takes no new sandbox", "data_dir", a.config.Folder.Dir)
		}
		last = host
	}
}
