package agent

import (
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
	"holdco/internal/wire"
	"holdco/netguard"
)

const retryAfter = time.Second

// box is one sandbox on this host, from its assignment until nothing of it is left.
type box struct {
	agent *Agent
	// info is as first assigned. Only its state changes afterwards.
	info       *api.Sandbox
	key        string // of its placement
	dir        string
	log        *slog.Logger
	hooks      Hooks
	assignment atomic.Pointer[wire.Assignment]
	// reassigned wakes the freezer.
	reassigned chan struct{}
	// began is when the driver was asked to start it. It is zero for one that was adopted.
	began time.Time
	// greeted is whether its guest has answered this agent.
	greeted bool
	// witness takes the place of the host's record for a Throwaway.
	witness func(kind string, detail map[string]any)
	meter   meter

	// wanted ends when the sandbox is to go, and listed when the servers have forgotten it. Both end
	// with the agent too.
	wanted, listed context.Context
	unwant, unlist context.CancelFunc

	// policing orders the changes to link, and guards open.
	policing sync.Mutex
	link     *netguard.Link
	gate     *gate.Gate // set with link
	open     bool

	mu      sync.Mutex
	session *session // nil while the sandbox is cut off
	opened  chan struct{}
}

func newBox(a *Agent, assignment *wire.Assignment) *box {
	info := assignment.GetSandbox().GetInfo()
	key := wire.PlacementOf(info).Key()
	b := &box{
		agent: a, info: info, key: key, log: a.log.With("sandbox", info.GetName()), opened: make(chan struct{}),
		reassigned: make(chan struct{}, 1),
		dir:        a.config.Folder.Path(sandboxesDir, info.GetDriver(), key),
	}
	b.meter.since = a.clock.Now()
	b.listed, b.unlist = context.WithCancel(a.life)
	b.wanted, b.unwant = context.WithCancel(b.listed)
	b.assignment.Store(assignment)
	if wire.Leaving(info) {
		b.unwant()
	}
	return b
}

// assign puts a change in force. A nil assignment means that the servers no longer list the sandbox.
func (b *box) assign(assignment *wire.Assignment) {
	b.policing.Lock()
	defer b.policing.Unlock()
	switch {
	case assignment == nil:
		b.unlist()
	case proto.Equal(b.assignment.Swap(assignment), assignment):
		return
	case wire.Leaving(assignment.GetSandbox().GetInfo()):
		b.unwant()
	}
	b.police()
	nudge(b.reassigned)
}

func (b *box) record(kind string, detail map[string]any) {
	if b.witness != nil {
		b.witness(kind, detail)
		return
	}
	b.agent.record.Append(b.info.GetFirm(), b.info.GetName(), kind, detail)
}

// run takes the sandbox through its life. If the agent stops first, it leaves the sandbox running.
func (b *box) run() {
	defer b.unlist()
	life := b.agent.life
	if b.info.GetState() != wire.Failed && b.wanted.Err() == nil {
		if err := b.live(); b.wanted.Err() == nil {
			b.log.Warn("the sandbox failed", "cause", err)
			b.report(&wire.ReportRequest{State: wire.Failed, Reason: strings.ToValidUTF8(err.Error(), "?"), HostFault: b.hostAtFault(err),
				FromInside: errors.Is(err, driver.ErrEndedInside)})
		}
	}
	for life.Err() == nil {
		err := b.destroy(life)
		if err == nil || life.Err() != nil {
			break
		}
		b.log.Error("the sandbox could not be destroyed; trying again", "error", err)
		rpc.Sleep(life, 10*retryAfter)
	}
	<-b.wanted.Done()
	if life.Err() == nil {
		b.report(&wire.ReportRequest{State: wire.Gone})
		<-b.listed.Done()
	}
}

// errEndedUnseen is the end of a sandbox that no agent saw, as when its host was restarted.
var errEndedUnseen = errors.New("it ended while its agent was away")

// hostAtFault reports whether the sandbox's failure is the host's doing.
func (b *box) hostAtFault(failure error) bool {
	return errors.Is(failure, errEndedUnseen) || b.shortOfRoom() || !b.greeted && b.agent.driverBroken(b.wanted, b.info.GetDriver())
}

func (b *box) destroy(ctx context.Context) error {
	if d := b.agent.config.Drivers.all[b.info.GetDriver()]; d != nil {
		return d.Destroy(ctx, b.dir)
	}
	return nil
}

// live returns when the sandbox is no longer wanted, or with the reason why it failed.
func (b *box) live() error {
	instance, err := b.obtain(b.wanted)
	if err != nil {
		return err
	}
	defer instance.Close()
	ctx, cancel := context.WithCancel(b.wanted)
	defer cancel()
	go func() {
		select {
		case <-instance.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	err = b.guard(ctx, instance)
	if death := instance.Err(); death != nil {
		return death
	}
	return err
}

// obtain adopts the sandbox that an earlier agent started, or starts it.
func (b *box) obtain(ctx context.Context) (driver.Instance, error) {
	d := b.agent.config.Drivers.all[b.info.GetDriver()]
	if d == nil {
		return nil, fmt.Errorf("this host's holdco has no driver %q; upgrade it", b.info.GetDriver())
	}
	if _, err := os.Stat(b.dir); err == nil {
		instance, err := d.Adopt(ctx, b.dir)
		if wire.Started(b.info) && err != nil {
			return nil, fmt.Errorf("%w: %w", errEndedUnseen, err)
		} else if err == nil {
			return instance, nil
		}
		if err := d.Destroy(ctx, b.dir); err != nil {
			return nil, err
		}
	} else if wire.Started(b.info) {
		return nil, fmt.Errorf("%w, and its folder is gone", errEndedUnseen)
	}
	image, err := b.agent.images.fetch(ctx, b.assignment.Load().GetSandbox().GetImage(), b.progress)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(b.dir), 0o700)
	}
	if err != nil {
		return nil, err
	}
	if image != nil {
		nudge(b.agent.changed)
	}
	b.began = time.Now()
	spec := driver.Spec{ID: b.key, Dir: b.dir, Profile: b.info.GetProfile(), Image: image}
	if b.info.GetFirm() != "" {
		spec.Builtin = b.agent.config.Builtin
	}
	return d.Start(ctx, spec)
}

// progress says why the sandbox is still starting. A report that is lost is not worth repeating.
func (b *box) progress(reason string) {
	ctx, cancel := context.WithTimeout(b.wanted, retryAfter)
	defer cancel()
	_, _ = b.agent.servers.Report(ctx, &wire.ReportRequest{Sandbox: wire.PlacementOf(b.info), State: wire.Starting, Reason: reason})
}

// report tells the record and the servers of a new state. It returns once the servers have it, or
// have no use for it.
func (b *box) report(r *wire.ReportRequest) {
	r.Sandbox = wire.PlacementOf(b.info)
	b.record("sandbox", map[string]any{"state": r.GetState(), "reason": r.GetReason(), "id": b.info.GetId(), "epoch": b.info.GetEpoch(),
		"driver": b.info.GetDriver(), "isolation": b.info.GetIsolation(), "unenforced": append([]string{}, b.info.GetUnenforced()...)})
	for {
		_, err := b.agent.servers.Report(b.listed, r)
		if err == nil || status.Code(err) == codes.NotFound || !rpc.Sleep(b.listed, retryAfter) {
			return
		}
	}
}
