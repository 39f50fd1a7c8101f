package agent

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/node"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	sandboxesDir    = "sandboxes"
	rewatchInterval = 200 * time.Millisecond
)

// followAssignments keeps the host's sandboxes in line with what the leader assigns, and reconnects whenever the stream ends.
func (a *Agent) followAssignments() {
	for {
		err := a.watchAssignments()
		if status.Code(err) == codes.PermissionDenied { // The host was removed from the cluster, so destroy everything.
			a.apply(&wire.Assignments{})
		}
		if !rpc.Sleep(a.ctx, rewatchInterval) {
			return
		}
		a.log.Debug("the assignments' stream ended", "error", err)
	}
}

func (a *Agent) watchAssignments() error {
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	a.mu.Lock()
	a.restartWatch = cancel
	a.mu.Unlock()
	if err := a.register(ctx); err != nil {
		return err
	}
	a.learnTime(ctx)
	stream, err := a.servers.Watch(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	for tracker := (wire.AssignmentTracker{}); ; {
		assignments, err := stream.Recv()
		if err != nil {
			return err
		}
		a.apply(tracker.Complete(assignments))
	}
}

// apply puts assignments in force. It returns once their policies apply, while sandboxes start and stop in the background.
func (a *Agent) apply(assignments *wire.Assignments) {
	assigned := map[string]*wire.Assignment{}
	for _, assignment := range assignments.GetSandboxes() {
		assigned[wire.PlacementOf(assignment.GetSandbox().GetInfo()).Key()] = assignment
	}
	a.mu.Lock()
	if previous, _ := a.inForce.Load(); previous == nil {
		a.destroyOrphans(assigned)
	}
	var changes []func()
	for key, sb := range a.sandboxes {
		changes = append(changes, func() { sb.assign(assigned[key]) })
	}
	for key, assignment := range assigned {
		if a.sandboxes[key] == nil {
			sb := newSandbox(a, key, assignment)
			a.sandboxes[key] = sb
			a.loops.Go(func() {
				sb.run()
				a.mu.Lock()
				defer a.mu.Unlock()
				delete(a.sandboxes, key)
			})
		}
	}
	a.mu.Unlock()

	// Do this outside the lock, since closing a connection can call back into the agent.
	for _, change := range changes {
		change()
	}
	a.inForce.Store(assignments)
	wake(a.renewNow)
}

func (a *Agent) allSandboxes() []*sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sandboxes))
}

// findSandbox returns the sandbox whose placement has this Key, or nil.
func (a *Agent) findSandbox(key string) *sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sandboxes[key]
}

// destroyOrphans destroys the sandboxes that were deleted while no agent ran.
func (a *Agent) destroyOrphans(assigned map[string]*wire.Assignment) {
	found, err := a.config.Drivers.onDisk(a.config.Folder, sandboxesDir, "")
	if err != nil {
		a.log.Error("can't look for leftover sandboxes", "error", err)
	}
	// An earlier agent that was killed during a probe may have left its folder behind. No probe of this agent is running now.
	probes, _ := a.config.Drivers.onDisk(a.config.Folder, "drivers", "probe-") // The next probe reports any bad folder.
	maps.Copy(found, probes)
	for dir, d := range found {
		if assigned[filepath.Base(dir)] == nil {
			a.loops.Go(func() {
				if err := d.Destroy(a.ctx, dir); err != nil {
					a.log.Error("a leftover sandbox could not be destroyed", "dir", dir, "error", err)
				}
			})
		}
	}
}

// DestroyAll destroys every sandbox in the folder of an agent that is not running.
func DestroyAll(ctx context.Context, folder *node.Folder, drivers *Drivers) error {
	found, err := drivers.onDisk(folder, sandboxesDir, "")
	for dir, d := range found {
		err = errors.Join(err, d.Destroy(ctx, dir))
	}
	return err
}
