package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/agent/driver"
	"holdco/agent/gate"
	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/watched"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/record"
)

const retryInterval = time.Second

// sandbox manages one sandbox on this host, from its assignment until nothing of it is left.
type sandbox struct {
	agent *Agent
	// info describes the sandbox as of its first assignment, and is never updated. Only its State can go out of date.
	info       *api.Sandbox
	dir        string
	log        *slog.Logger
	hooks      Hooks
	assignment atomic.Pointer[wire.Assignment]
	// reassigned wakes the sandbox's freezer when the assignment changes.
	reassigned chan struct{}
	// startedAt is when the driver was asked to start the sandbox. It is zero if the sandbox was adopted.
	startedAt time.Time
	// connected is whether the sandbox's init has ever answered this agent.
	connected bool
	// addEvent adds an event about the sandbox to the record.
	addEvent func(record.Detail)
	meter    meter

	// wanted ends when the sandbox is to be destroyed, and listed ends when the servers stop listing the sandbox among this host's
	// assignments. Both also end when the agent stops.
	wanted, listed             context.Context
	cancelWanted, cancelListed context.CancelFunc

	// policyMu serializes the updates of link and gate, and guards inSession.
	policyMu  sync.Mutex
	link      *netguard.Link
	gate      *gate.Gate // set at the same time as link
	inSession bool

	session watched.Value[*session] // nil while the sandbox has no channel, no lease or no disk space
}

func newSandbox(a *Agent, key string, assignment *wire.Assignment) *sandbox {
	info := assignment.GetSandbox().GetInfo()
	sb := &sandbox{
		agent: a, info: info, log: a.log.With("sandbox", info.GetName()),
		reassigned: make(chan struct{}, 1),
		addEvent:   func(detail record.Detail) { a.record.Append(info.GetFirm(), info.GetName(), detail) },
		dir:        a.config.Folder.Path(sandboxesDir, info.GetDriver(), key),
	}
	sb.meter.since = a.clock.Now()
	sb.listed, sb.cancelListed = context.WithCancel(a.ctx)
	sb.wanted, sb.cancelWanted = context.WithCancel(sb.listed)
	sb.assignment.Store(assignment)
	if wire.Leaving(info) {
		sb.cancelWanted()
	}
	return sb
}

// assign puts a new assignment in force. A nil assignment means that the servers no longer list the sandbox.
func (sb *sandbox) assign(assignment *wire.Assignment) {
	sb.policyMu.Lock()
	defer sb.policyMu.Unlock()
	switch {
	case assignment == nil:
		sb.cancelListed()
	case proto.Equal(sb.assignment.Swap(assignment), assignment):
		return
	case wire.Leaving(assignment.GetSandbox().GetInfo()):
		sb.cancelWanted()
	}
	sb.applyPolicy()
	wake(sb.reassigned)
}

// run starts the sandbox, supervises it and destroys it. If the agent stops first, run leaves the sandbox in place.
func (sb *sandbox) run() {
	defer sb.cancelListed()
	ctx := sb.agent.ctx
	if sb.info.GetState() != wire.Failed && sb.wanted.Err() == nil {
		if err := sb.supervise(); sb.wanted.Err() == nil {
			sb.log.Warn("the sandbox failed", "cause", err)
			sb.report(&wire.ReportRequest{State: wire.Failed, Reason: strings.ToValidUTF8(err.Error(), "?"), HostFault: sb.hostAtFault(err),
				FromInside: errors.Is(err, driver.ErrEndedInside)})
		}
	}
	for d := sb.agent.config.Drivers.all[sb.info.GetDriver()]; d != nil && ctx.Err() == nil; {
		err := d.Destroy(ctx, sb.dir)
		if err == nil || ctx.Err() != nil {
			break
		}
		sb.log.Error("the sandbox could not be destroyed; trying again", "error", err)
		rpc.Sleep(ctx, 10*retryInterval)
	}
	<-sb.wanted.Done()
	if ctx.Err() == nil {
		sb.report(&wire.ReportRequest{State: wire.Gone})
		<-sb.listed.Done()
	}
}

// errEndedUnseen means that a sandbox ended while no agent was running, as when its host was rebooted.
var errEndedUnseen = errors.New("it ended while its agent was away")

// hostAtFault reports whether the host, and not the sandbox, caused a failure.
func (sb *sandbox) hostAtFault(failure error) bool {
	return errors.Is(failure, errEndedUnseen) || sb.shortOfDisk() || !sb.connected && sb.agent.driverBroken(sb.wanted, sb.info.GetDriver())
}

// supervise runs the sandbox until it is no longer wanted, or fails. It then returns the cause of any failure.
func (sb *sandbox) supervise() error {
	instance, err := sb.adoptOrStart(sb.wanted)
	if err != nil {
		return err
	}
	defer instance.Close()
	err = sb.runSessions(sb.wanted, instance)
	return cmp.Or(instance.Err(), err)
}

// adoptOrStart adopts the sandbox that an earlier agent started, or starts it.
func (sb *sandbox) adoptOrStart(ctx context.Context) (driver.Instance, error) {
	d := sb.agent.config.Drivers.all[sb.info.GetDriver()]
	if d == nil {
		return nil, fmt.Errorf("this host's holdco has no driver %q; upgrade it", sb.info.GetDriver())
	}
	if _, err := os.Stat(sb.dir); err == nil {
		instance, err := d.Adopt(ctx, sb.dir)
		if wire.Started(sb.info) && err != nil {
			return nil, fmt.Errorf("%w: %w", errEndedUnseen, err)
		} else if err == nil {
			return instance, nil
		}
		if err := d.Destroy(ctx, sb.dir); err != nil {
			return nil, err
		}
	} else if wire.Started(sb.info) {
		return nil, fmt.Errorf("%w, and its folder is gone", errEndedUnseen)
	}
	image, err := sb.agent.images.fetch(ctx, sb.assignment.Load().GetSandbox().GetImage(), sb.reportProgress)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(sb.dir), 0o700)
	}
	if err != nil {
		return nil, err
	}
	if image != nil {
		wake(sb.agent.describeNow)
	}
	sb.startedAt = time.Now()
	spec := driver.Spec{Dir: sb.dir, Profile: sb.info.GetProfile(), Image: image}
	if sb.info.GetFirm() != "" {
		spec.Builtin = sb.agent.config.Builtin
	}
	return d.Start(ctx, spec)
}

// reportProgress tells the servers why the sandbox is still starting. A failed report is not retried.
func (sb *sandbox) reportProgress(reason string) {
	ctx, cancel := context.WithTimeout(sb.wanted, retryInterval)
	defer cancel()
	_, _ = sb.agent.servers.Report(ctx, &wire.ReportRequest{Sandbox: wire.PlacementOf(sb.info), State: wire.Starting, Reason: reason})
}

// report records a new state and sends it to the servers. It retries until they have it, or no longer list the sandbox.
func (sb *sandbox) report(r *wire.ReportRequest) {
	r.Sandbox = wire.PlacementOf(sb.info)
	sb.addEvent(record.SandboxState{State: r.GetState(), Reason: r.GetReason(), ID: sb.info.GetId(), Epoch: sb.info.GetEpoch(),
		Driver: sb.info.GetDriver(), Isolation: sb.info.GetIsolation(), Unenforced: append([]string{}, sb.info.GetUnenforced()...)})
	for {
		_, err := sb.agent.servers.Report(sb.listed, r)
		if err == nil || status.Code(err) == codes.NotFound || !rpc.Sleep(sb.listed, retryInterval) {
			return
		}
	}
}
