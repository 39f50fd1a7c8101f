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
	"path/filepath"
	"time"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/netguard/capture"
	"holdco/record"
)

// ErrTimedOut means that a Throwaway's command reached its time limit.
var ErrTimedOut = errors.New("the command reached its time limit")

// Throwaway is a sandbox for one command. It needs no cluster, and is policed as an agent's sandboxes are.
type Throwaway struct {
	// Driver must have been made with Tied, or killing this process would leave the sandbox behind.
	Driver  driver.Driver
	Profile *api.Profile
	Image   *driver.Image
	Mounts  []string
	// Layers is its whole policy, the profile's rules included.
	Layers []*wire.Layer
	// Unenforced is what it asks for and goes ahead without, since the driver lacks it.
	Unenforced []string
	// Private, Proxy and ProxyByName are as in Config.
	Private     []netip.Prefix
	Proxy       *url.URL
	ProxyByName bool
	// Limit counts from the command's start. Zero asks for none.
	Limit time.Duration
	// Record takes the events, from many goroutines.
	Record func(record.Detail)
	Log    *slog.Logger
}

// Run returns the command's status. By then nothing is left of the sandbox, or of any process in it.
func (t Throwaway) Run(ctx context.Context, command channel.Command) (status int, err error) {
	dir, err := os.MkdirTemp("", "holdco-run-")
	if err != nil {
		return 0, fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
	}
	var rejects *capture.Rejects
	defer func() {
		if err = errors.Join(err, t.Driver.Destroy(context.WithoutCancel(ctx), dir)); rejects != nil {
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
	instance, err := t.Driver.Start(ctx, driver.Spec{ID: filepath.Base(dir), Dir: dir, Profile: t.Profile, Image: t.Image, Mounts: t.Mounts})
	if err != nil {
		return 0, err
	}
	defer instance.Close()
	// This copy outlasts the keeper's, so that Destroy doesn't wait for the closing. If there is none, guard says why.
	rejects, _ = instance.Rejects(ctx)
	sb.agent.loops.Go(func() { end(sb.runSessions(ctx, instance)) })
	defer func() { end(nil); sb.agent.loops.Wait() }()
	go func() {
		select {
		case <-instance.Done():
			end(instance.Err())
		case <-ctx.Done():
		}
	}()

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

// runUnblocked returns soon after ctx ends, even while a write of the output waits for its reader. That one
// write may then outlast it.
func runUnblocked(ctx context.Context, guest *channel.Client, command channel.Command) (int, error) {
	const grace = 200 * time.Millisecond
	var status int
	done := make(chan error, 1)
	go func() {
		var err error
		status, err = guest.Run(ctx, command)
		done <- err
	}()
	abandoned := make(chan struct{})
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { close(abandoned) }) })()
	select {
	case err := <-done:
		return status, err
	case <-abandoned:
		return 0, context.Cause(ctx)
	}
}

// newSandbox is on an agent that has only what policing takes. With no servers to lose, its lease never lapses.
func (t Throwaway) newSandbox(ctx context.Context, dir string) (*sandbox, error) {
	const century = 100 * 365 * 24 * time.Hour
	a := &Agent{log: t.Log, lease: newLease(), ctx: ctx}
	var err error
	if a.ca, err = netguard.NewCA(); err != nil {
		return nil, err
	}
	if a.guard, err = netguard.New(netguard.Config{CA: a.ca, Log: t.Log, Private: t.Private, Proxy: t.Proxy, ProxyByName: t.ProxyByName}); err != nil {
		return nil, err
	}
	a.lease.extend(time.Now(), century)
	// One that is running already has nothing to report.
	info := &api.Sandbox{Name: "sandbox", State: wire.Running, Driver: t.Driver.Name(), Profile: t.Profile, Unenforced: t.Unenforced}
	sb := &sandbox{agent: a, info: info, dir: dir, log: t.Log, recordOverride: t.Record, opened: make(chan struct{}), wanted: ctx, listed: ctx}
	sb.assignment.Store(&wire.Assignment{Sandbox: &wire.Sandbox{Info: info}, Layers: t.Layers})
	return sb, nil
}
