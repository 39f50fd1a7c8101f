package server

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/wire"
	"holdco/record"
)

const (
	// maxDeaths is how many times a movable sandbox is restarted after a failure that is not blamed on its host (a death). The count
	// is reset if the sandbox then runs for deathsResetAfter.
	maxDeaths        = 3
	deathsResetAfter = 10 * time.Minute
	// maxFailedOn is the number of hosts on which a sandbox may fail its first start without that counting as a death.
	maxFailedOn = 8
)

// Move starts the move of a movable sandbox. The sandbox is placed again only once its host has destroyed it, or has lost its
// lease.
func Move(tx *fsm.Tx, sandbox *wire.Sandbox, reason string) {
	setSandboxState(tx, withDisplaced(sandbox, false), wire.Moving, reason)
}

// withDisplaced returns a copy of a sandbox with Displaced set to byHost. That field says whether the host is to blame for the
// sandbox's replacement, and not the sandbox or its owner.
func withDisplaced(sandbox *wire.Sandbox, byHost bool) *wire.Sandbox {
	sandbox = proto.CloneOf(sandbox)
	sandbox.Displaced = byHost
	return sandbox
}

// OnBrokenHost reports whether a sandbox runs under a driver that has failed, so that its host can't start sandboxes with that driver.
func OnBrokenHost(view *fsm.View, sandbox *wire.Sandbox) bool {
	info := sandbox.GetInfo()
	broken := func(d *api.Driver) bool { return d.GetName() == info.GetDriver() && d.GetFailure() != "" }
	return live(info) && slices.ContainsFunc(fsm.Get[*api.Host](view, info.GetHost()).GetDrivers(), broken)
}

// Displace is like Move, but records that the host caused the move, and not the sandbox or its owner.
func Displace(tx *fsm.Tx, sandbox *wire.Sandbox, reason string) {
	setSandboxState(tx, withDisplaced(sandbox, true), wire.Moving, reason)
}

// requeue puts a sandbox back in the scheduler's queue, to start again on an empty disk. Call it only once the sandbox has stopped on
// its old host, or that host's lease has ended, so that two copies never act at once.
func requeue(tx *fsm.Tx, sandbox *wire.Sandbox, reason string) error {
	old := sandbox.GetInfo()
	sandbox = proto.CloneOf(sandbox)
	sandbox.LastHost, sandbox.CanMove = old.GetHost(), false
	info := sandbox.GetInfo()
	info.State, info.Reason, info.Host, info.Driver, info.Isolation, info.Unenforced = wire.Waiting, "", "", "", "", nil
	putSandbox(tx, sandbox)
	return AddEvent(tx, old, record.Freeform("sandbox_replaced", map[string]any{"from_host": old.GetHost(), "id": old.GetId(), "epoch": old.GetEpoch(), "reason": reason}))
}

// handleFailure handles a host's report that a sandbox has failed, by restarting the sandbox or marking it failed. A failure does not
// count toward maxDeaths if the host says that it was itself at fault. Nor does the first failed start on each host, because a host
// can be broken without knowing it.
func handleFailure(tx *fsm.Tx, sandbox *wire.Sandbox, reason string, hostFault bool) error {
	host, movable := sandbox.GetInfo().GetHost(), sandbox.GetWiring().GetMovable()
	starting := sandbox.GetInfo().GetState() == wire.Starting
	firstTry := starting && !slices.Contains(sandbox.GetFailedOn(), host) && len(sandbox.GetFailedOn()) < maxFailedOn
	// A sandbox that never ran has nothing on its disk, so it can go elsewhere even if it is not movable.
	excused := hostFault && (movable || starting) || firstTry && movable
	if !excused {
		return handleDeath(tx, sandbox, reason)
	}
	sandbox = withDisplaced(sandbox, true)
	if firstTry {
		sandbox.FailedOn = append(sandbox.FailedOn, host)
	}
	return requeue(tx, sandbox, reason)
}

func handleDeath(tx *fsm.Tx, sandbox *wire.Sandbox, reason string) error {
	sandbox = withDisplaced(sandbox, false)
	if tx.Now.Sub(sandbox.GetDiedAt().AsTime()) > deathsResetAfter {
		sandbox.Deaths = 0
	}
	sandbox.Deaths, sandbox.DiedAt = sandbox.GetDeaths()+1, timestamppb.New(tx.Now)
	if sandbox.GetWiring().GetMovable() && sandbox.GetDeaths() <= maxDeaths {
		return requeue(tx, sandbox, reason)
	}
	setSandboxState(tx, sandbox, wire.Failed, reason)
	return nil
}

// markHostDown marks as down a host that has had no lease for downAfter. Its sandboxes that can't move wait for the host to return.
func markHostDown(tx *fsm.Tx, name string, downAfter time.Duration) error {
	editHost(tx, name, func(host *api.Host) { host.State = wire.Down })
	return abandonSandboxes(tx, name, "host_down", fmt.Sprintf("host %s had no lease for %s", name, downAfter), false)
}

// deleteHost removes a host permanently. Each of its sandboxes that can't move is marked failed.
func deleteHost(tx *fsm.Tx, name string) error {
	tx.Delete(name, &api.Host{})
	tx.Delete(pki.Peer{Role: pki.Agent, Name: name}.String(), &wire.Member{})
	return abandonSandboxes(tx, name, "host_removed", fmt.Sprintf("host %s was removed", name), true)
}

// abandonSandboxes gives up on a host whose lease has ended. It records an event of the given kind, and requeues the host's movable
// sandboxes. If forGood is set, the host will never return, so its other sandboxes are marked failed.
func abandonSandboxes(tx *fsm.Tx, name, kind, reason string, forGood bool) error {
	// Any events that the host has not sent to the servers are lost, unless the host comes back.
	head := fsm.Get[*wire.RecordHead](tx.View, name)
	err := AddEvent(tx, nil, record.Freeform(kind, map[string]any{"host": name, "record_ends_at": head.GetSeq()}))
	if err == nil && !head.GetClosed() {
		err = markGap(tx, name, reason)
	}
	for _, sandbox := range sandboxesOn(tx.View, name) {
		switch info := sandbox.GetInfo(); {
		case err != nil:
		case info.GetState() == wire.Deleting:
			deleteSandboxRow(tx, info.GetName())
		case sandbox.GetWiring().GetMovable() && info.GetState() != wire.Failed:
			err = requeue(tx, withDisplaced(sandbox, true), reason)
		case forGood:
			// Deleting a sandbox waits for its host. The host is cleared so that a new host with the same name is not waited for.
			sandbox = proto.CloneOf(sandbox)
			sandbox.Info.Host = ""
			setSandboxState(tx, sandbox, wire.Failed, reason+", and its disk with it")
		}
	}
	return err
}
