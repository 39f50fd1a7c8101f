package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"holdco/agent/driver/microvm"
	"holdco/internal/diskroom"
	"holdco/internal/rpc"
)

// This file makes sandboxes wait while the host's disk is too full to record what they do, or while VMs are about to fill
// it. A waiting sandbox is frozen and cut off, as when the lease has lapsed, but it stays on this host and loses nothing.

const diskCheckInterval = 250 * time.Millisecond

// recordFloor is the free disk space below which all sandboxes are frozen. The space that remains is for events that are not in the
// record yet, and for the Raft log of a server that shares the disk.
func recordFloor(disk diskroom.Room) int64 { return min(32<<20, disk.Size/8) }

// vmFloor is the free disk space below which VMs are frozen. The space that remains is for what VMs write before the next check, and
// for the blobs of a server that shares the disk.
func vmFloor(disk diskroom.Room) int64 { return min(2<<30, disk.Size/16) }

// shortage says which sandboxes are frozen for lack of disk space, and why: all of them, or just VMs. An empty field means no freeze.
type shortage struct{ all, vms string }

// next returns the new shortage, given the disk's free space and any problem with the record. A shortage begins when free space falls
// below a floor (recordFloor or vmFloor). To avoid flapping, it ends only when free space is 25% above that floor.
func (was shortage) next(dir string, disk diskroom.Room, recordTrouble string) (now shortage) {
	below := func(floor int64, already string) string {
		enough := floor + floor/4
		if disk.Free >= enough || disk.Free >= floor && already == "" {
			return ""
		}
		return fmt.Sprintf("its disk is nearly full; make sure that %s is free under %s", humanize.IBytes(uint64(enough)), dir)
	}
	now.all = below(recordFloor(disk), was.all)
	if now.all == "" {
		now.all = recordTrouble
	}
	now.vms = below(vmFloor(disk), was.vms)
	return now
}

// reason returns why a sandbox with this isolation must wait, or "".
func (s shortage) reason(isolation string) string {
	if isolation == "vm" && s.vms != "" {
		return s.vms
	}
	return s.all
}

// awaitDisk blocks until there is enough disk space for a sandbox with this isolation to run. The returned context ends with ctx, or
// when space runs short again.
func (a *Agent) awaitDisk(ctx context.Context, isolation string) (context.Context, context.CancelFunc) {
	_, _ = a.shortage.Await(ctx, func(s shortage) bool { return s.reason(isolation) == "" }) // On an error, the context below has ended too.
	working, stop := context.WithCancel(ctx)
	go func() {
		_, _ = a.shortage.Await(working, func(s shortage) bool { return s.reason(isolation) != "" })
		stop()
	}()
	return working, stop
}

func (a *Agent) watchDisk() {
	for rpc.Sleep(a.ctx, diskCheckInterval) {
		a.checkDisk()
		a.mu.Lock()
		if now, _ := a.shortage.Load(); a.unsaved && now.all == "" {
			if err := a.saveFolder(); err != nil {
				a.log.Error("this host's settings could not be saved, so its next start will have the old ones", "error", err)
			}
		}
		a.mu.Unlock()
	}
}

// saveFolder saves the data folder's state. If the disk is full, watchDisk tries again later. The caller holds mu.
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
	was, _ := a.shortage.Load()
	now := was.next(dir, diskroom.Of(dir), a.record.Trouble())
	if now == was {
		return
	}
	a.shortage.Store(now)
	wake(a.describeNow)
	if now.all != was.all && now.all == "" {
		a.log.Info("this host has room again, and its work goes on")
	} else if now.all != was.all {
		a.log.Warn("work on this host waits", "cause", now.all)
	}
}

// holdReason returns why a lack of disk space is stopping work on this host, or "". The servers get it as api.Host.Holding.
func (a *Agent) holdReason() string {
	now, _ := a.shortage.Load()
	for _, sb := range a.allSandboxes() {
		if reason := now.reason(sb.info.GetIsolation()); reason != "" {
			return reason
		}
	}
	if now.all == "" && a.driversUntried.Load() {
		return "its disk was full at its start, and it is now trying its drivers"
	}
	return now.all
}

// shortOfDisk measures the disk, and reports whether it is too full for this sandbox to run.
func (sb *sandbox) shortOfDisk() bool {
	sb.agent.checkDisk()
	now, _ := sb.agent.shortage.Load()
	return now.reason(sb.info.GetIsolation()) != ""
}

// vmHeadroom returns the free space that the host needs so that any one VM can fill its own disk without making the others wait.
func (a *Agent) vmHeadroom(disk diskroom.Room) (needed int64) {
	for _, sb := range a.allSandboxes() {
		var file unix.Stat_t
		if unix.Stat(filepath.Join(sb.dir, microvm.DiskFile), &file) == nil {
			const blockSize = 512
			counted := cmp.Or(sb.info.GetProfile().GetReserve().GetDisk(), file.Size)
			needed = max(needed, vmFloor(disk)+max(0, counted-file.Blocks*blockSize))
		}
	}
	return needed
}
