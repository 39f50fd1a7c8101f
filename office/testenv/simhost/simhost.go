// Package simhost is for tests of the servers. It joins simulated hosts to a real cluster. They report their sandboxes as
// running without starting any, and make the calls that a foreman would make for a CEO who meets the goal alone.
// Such a firm costs a few dozen commits, where a firm in real sandboxes costs seconds of CPU.
package simhost

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
)

// Fleet is the simulated hosts of one cluster.
type Fleet struct {
	t *testing.T

	mu        sync.Mutex
	sandboxes map[string]*sandbox // by name
	// gated makes each CEO wait in the middle of its first turn, until OpenGate is called for its firm.
	gated bool
	// hires holds, by firm, how many workers its CEO hires.
	hires map[string]int
	// scorerGated makes each scorer wait before it answers, as gated does for CEOs.
	scorerGated bool
}

// sandbox is one placement of a simulated sandbox.
type sandbox struct {
	fleet     *Fleet
	host      *testcluster.Host
	office    officerpc.DeskClient
	placement *wire.Placement
	ctx       context.Context
	stop      context.CancelFunc
	// gate is not nil while the sandbox's CEO or scorer waits for it to be closed. The fleet's mutex guards it.
	gate chan struct{}
}

// New returns a fleet with no hosts.
func New(t *testing.T) *Fleet {
	return &Fleet{t: t, sandboxes: map[string]*sandbox{}, hires: map[string]int{}}
}

// Join adds a host with an agent's token. Each of changes may edit the description that the host registers with.
func (f *Fleet) Join(token, name string, changes ...func(*api.Host)) *testcluster.Host {
	description := testcluster.Description()
	for _, change := range changes {
		change(description)
	}
	return testcluster.JoinHost(f.t, token, name, description, f.apply)
}

func (f *Fleet) apply(ctx context.Context, host *testcluster.Host, assignments *wire.Assignments) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, assignment := range assignments.GetSandboxes() {
		info := assignment.GetSandbox().GetInfo()
		placement, box := wire.PlacementOf(info), f.sandboxes[info.GetName()]
		switch info.GetState() {
		case wire.Starting:
			if box != nil && box.placement.Key() == placement.Key() {
				continue
			}
			box = &sandbox{fleet: f, host: host, office: officerpc.NewDeskClient(host.Conn), placement: placement}
			box.ctx, box.stop = context.WithCancel(ctx)
			f.sandboxes[info.GetName()] = box
			go box.run(assignment.GetSandbox().GetWiring().GetAttendant())
		case wire.Deleting, wire.Moving:
			if box != nil && box.placement.Key() == placement.Key() {
				box.stop()
			}
			go report(ctx, host, placement, wire.Gone)
		}
	}
}

func report(ctx context.Context, host *testcluster.Host, placement *wire.Placement, state string) {
	_, _ = host.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: placement, State: state}) // This fails harmlessly if the sandbox has moved.
}

func (f *Fleet) sandbox(name string) *sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sandboxes[name]
}

// Kill makes a sandbox fail, as if its host had destroyed it.
func (f *Fleet) Kill(name string) {
	box := f.sandbox(name)
	box.stop()
	report(f.t.Context(), box.host, box.placement, wire.Failed)
}

// Hire makes the CEO of a firm that has yet to start hire some workers, who do no work.
func (f *Fleet) Hire(firm string, count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hires[firm] = count
}

// SetGated says whether CEOs who begin their first turn from now on wait for OpenGate.
func (f *Fleet) SetGated(gated bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gated = gated
}

// AwaitGate waits until a CEO is held in its first turn (see SetGated) in a sandbox whose name has the given prefix, and returns
// that name.
func (f *Fleet) AwaitGate(prefix string) (name string) {
	f.t.Helper()
	testcluster.Eventually(f.t, "a CEO waits at its gate", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.ContainsFunc(slices.Sorted(maps.Keys(f.sandboxes)), func(candidate string) bool {
			name = candidate
			return strings.HasPrefix(name, prefix) && f.sandboxes[name].gate != nil && f.sandboxes[name].ctx.Err() == nil
		})
	})
	return name
}

// OpenGate waits as AwaitGate does, and then lets that CEO go on.
func (f *Fleet) OpenGate(prefix string) {
	f.t.Helper()
	box := f.sandbox(f.AwaitGate(prefix))
	f.mu.Lock()
	defer f.mu.Unlock()
	close(box.gate)
	box.gate = nil
}
