package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"time"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/unblock"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/netguard/capture"
	"holdco/record"
)

// ErrTimedOut means that a Throwaway's command reached its time limit.
var ErrTimedOut = errors.New("the command reached its time limit")

// Throwaway is a sandbox for one command, which `holdco run` starts on a user's machine. It needs no cluster, and its
// policy is enforced by the same code as an agent's.
type Throwaway struct {
	// Driver must have been made with driver.Config.Tied, or killing this process would leave the sandbox behind.
	Driver  driver.Driver
	Profile *api.Profile
	Image   *driver.Image
	Mounts  []string
	// Layers is the sandbox's whole policy, including the profile's rules.
	Layers []*wire.Layer
	// Unenforced lists what the profile asks for but the driver can't enforce.
	Unenforced []string
	// Private, Proxy and ProxyByName are as in Config.
	Private     []netip.Prefix
	Proxy       *url.URL
	ProxyByName bool
	// Limit is how long the command may run. Zero means no limit.
	Limit time.Duration
	// Record receives the sandbox's events, from many goroutines.
	Record func(record.Detail)
	Log    *slog.Logger
}

// Run starts the sandbox, runs the command and returns its exit status. By then nothing is left of the sandbox.
func (t Throwaway) Run(ctx context.Context, command channel.Command) (status int, err error) {
	dir, err := os.MkdirTemp("", "holdco-run-")
	if err != nil {
		return 0, fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
	}
	var rejects *capture.Rejects
	defer func() {
		err = errors.Join(err, t.Driver.Destroy(context.WithoutCancel(ctx), dir))
		if rejects != nil {
			rejects.Abandon()
		}
	}()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	sb, err := t.newSandbox(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer sb.agent.lease.stop()
	instance, err := t.Driver.Start(ctx, driver.Spec{Dir: dir, Profile: t.Profile, Image: t.Image, Mounts: t.Mounts})
	if err != nil {
		return 0, err
	}
	defer instance.Close()
	// The kernel is slow to close the last descriptor of this packet socket. Hold one here, so that the wait does not fall on the
	// keeper's exit and delay Destroy. The error is ignored, since runSessions makes the same call and reports it.
	rejects, _ = instance.Rejects(ctx)
	sb.agent.loops.Go(func() { end(sb.runSessions(ctx, instance)) })
	defer func() { end(nil); sb.agent.loops.Wait() }()

	s, err := sb.awaitSession(ctx)
	if err == nil {
		if t.Limit > 0 {
			defer time.AfterFunc(t.Limit, func() { end(ErrTimedOut) }).Stop()
		}
		status, err = runUnblocked(ctx, s.guest, command)
	}
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), instance.Err(), err)
	}
	return status, nil
}

// runUnblocked is guest.Run, but returns soon after ctx ends even if a write of the output is blocked. The blocked write may still
// be running when runUnblocked returns.
func runUnblocked(ctx context.Context, guest *channel.Client, command channel.Command) (int, error) {
	const grace = 200 * time.Millisecond
	waiting, abandon := context.WithCancel(context.Background())
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, abandon) })()
	return unblock.Call(waiting, func() (int, error) { return guest.Run(ctx, command) })
}

// newSandbox makes a sandbox on a minimal Agent, with just enough to enforce a policy. It has no servers, so its lease
// never lapses.
func (t Throwaway) newSandbox(ctx context.Context, dir string) (*sandbox, error) {
	const century = 100 * 365 * 24 * time.Hour
	a := &Agent{log: t.Log, ctx: ctx}
	var err error
	if a.ca, err = netguard.NewCA(); err != nil {
		return nil, err
	}
	if a.guard, err = netguard.New(netguard.Config{CA: a.ca, Log: t.Log, Private: t.Private, Proxy: t.Proxy, ProxyByName: t.ProxyByName}); err != nil {
		return nil, err
	}
	a.lease.extend(time.Now(), century)
	// Marking the sandbox as already Running keeps runSession from reporting to servers.
	info := &api.Sandbox{Name: "sandbox", State: wire.Running, Driver: t.Driver.Name(), Profile: t.Profile, Unenforced: t.Unenforced}
	sb := &sandbox{agent: a, info: info, dir: dir, log: t.Log, addEvent: t.Record, wanted: ctx, listed: ctx}
	sb.assignment.Store(&wire.Assignment{Sandbox: &wire.Sandbox{Info: info}, Layers: t.Layers})
	return sb, nil
}
