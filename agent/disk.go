package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"holdco/agent/driver/microvm"
	"holdco/internal/diskroom"
	"holdco/internal/rpc"
)

// This file makes work wait while the host could not record it, or while VMs are about to fill its disk. A sandbox that
// waits is frozen and cut off, as when the lease has lapsed, but it stays on this host and loses nothing.

const diskCheckInterval = 250 * time.Millisecond

// recordFloor leaves room for the events that are under way, and for the log of a server on the same disk.
func recordFloor(disk diskroom.Room) int64 { return min(32<<20, disk.Size/8) }

// vmFloor leaves room for what VMs write between two checks, and for the blobs of a server on the same disk.
func vmFloor(disk diskroom.Room) int64 { return min(2<<30, disk.Size/16) }

// shortage says why sandboxes wait. Each field is empty if those don't.
type shortage struct{ all, vms string }

// next returns the shortage that follows from a disk's room and a record's trouble. One ends only at a quarter above its floor.
func (was shortage) next(dir string, disk diskroom.Room, recordTrouble string) (now shortage) {
	below := func(floor int64, already string) string {
		enough := floor + floor/4
		if disk.Free >= enough || disk.Free >= floor && already == "" {
			return ""
		}
		return fmt.Sprintf("its disk is nearly full; make sure that %s is free under %s", humanize.IBytes(uint64(enough)), dir)
	}
	if now.all = below(recordFloor(disk), was.all); now.all == "" {
		now.all = recordTrouble
	}
	now.vms = below(vmFloor(disk), was.vms)
	return now
}

// reason returns why a sandbox with this boundary waits, or "".
func (s shortage) reason(isolation string) string {
	if isolation == "vm" && s.vms != "" {
		return s.vms
	}
	return s.all
}

// room is the present shortage. Its zero value has none.
type room struct {
	mu       sync.Mutex
	shortage shortage
	changed  chan struct{}
}

func (r *room) current() (_ shortage, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.shortage, r.changed
}

func (r *room) set(s shortage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed != nil {
		close(r.changed)
	}
	r.shortage, r.changed = s, nil
}

// await returns once a sandbox with this boundary may work. The context that it returns ends when that must wait
// again, or with ctx.
func (r *room) await(ctx context.Context, isolation string) (context.Context, context.CancelFunc) {
	until := func(ctx context.Context, waits bool) {
		for now, changed := r.current(); (now.reason(isolation) != "") != waits && ctx.Err() == nil; now, changed = r.current() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
	until(ctx, false)
	working, stop := context.WithCancel(ctx)
	go func() {
		until(working, true)
		stop()
	}()
	return working, stop
}

func (a *Agent) watchDisk() {
	for rpc.Sleep(a.ctx, diskCheckInterval) {
		a.checkDisk()
		a.mu.Lock()
		if now, _ := a.room.current(); a.unsaved && now.all == "" {
			if err := a.saveFolder(); err != nil {
				a.log.Error("this host's settings could not be saved, so its next start will have the old ones", "error", err)
			}
		}
		a.mu.Unlock()
	}
}

// saveFolder writes the folder's state. On a full disk it leaves that to watchRoom. The caller holds mu.
func (a *Agent) saveFolder() error {
	err := a.config.Folder.Save()
	a.unsaved = diskroom.Full(err)
	if a.unsaved {
		return nil
	}
	return err
}

func (a *Agent) checkDisk() {
	if a.config.Folder == nil { // A throwaway sandbox has no folder, and no record on this disk.
		return
	}
	a.checkingDisk.Lock()
	defer a.checkingDisk.Unlock()
	dir := a.config.Folder.Dir
	was, _ := a.room.current()
	now := was.next(dir, diskroom.Of(dir), a.record.Trouble())
	if now == was {
		return
	}
	a.room.set(now)
	wake(a.describeNow)
	if now.all != was.all && now.all == "" {
		a.log.Info("this host has room again, and its work goes on")
	} else if now.all != was.all {
		a.log.Warn("work on this host waits", "cause", now.all)
	}
}

// holdReason is as in api.Host.
func (a *Agent) holdReason() string {
	now, _ := a.room.current()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, sb := range a.sandboxes {
		if reason := now.reason(sb.info.GetIsolation()); reason != "" {
			return reason
		}
	}
	if now.all == "" && a.driversUntried.Load() {
		return "its disk was full at its start, and it is now trying its drivers"
	}
	return now.all
}

// shortOfDisk reports whether the sandbox would have to wait now.
func (sb *sandbox) shortOfDisk() bool {
	sb.agent.checkDisk()
	now, _ := sb.agent.room.current()
	return now.reason(sb.info.GetIsolation()) != ""
}

// vmHeadroom is the free disk that the host needs for any one of its VMs to fill its own, with no other made to wait.
func (a *Agent) vmHeadroom(disk diskroom.Room) (needed int64) {
	a.mu.Lock()
	boxes := slices.Collect(maps.Values(a.sandboxes))
	a.mu.Unlock()
	for _, sb := range boxes {
		var file unix.Stat_t
		if unix.Stat(filepath.Join(sb.dir, microvm.DiskFile), &file) == nil {
			const blockSize = 512
			counted := cmp.Or(sb.info.GetProfile().GetReserve().GetDisk(), file.Size)
			needed = max(needed, vmFloor(disk)+max(0, counted-file.Blocks*blockSize))
		}
	}
	return needed
}
