package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/agent/gate"
	"holdco/internal/channel"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/record"
)

const (
	// connectTimeout bounds a guest's boot and the setup of its channel. It is long because a host's CPU may be emulated.
	connectTimeout = 5 * time.Minute
	// maxConnectFailures is how many attempts in a row to connect to init may fail before the sandbox counts as failed.
	maxConnectFailures = 3
)

// session is a period in which a sandbox may act: its channel is open, and its host has a lease and enough disk space.
type session struct {
	ctx   context.Context
	guest *channel.Client
}

// runSessions attaches the sandbox to netguard, and runs a session whenever the host has a lease and disk space. It returns
// once ctx or the sandbox ends.
func (sb *sandbox) runSessions(ctx context.Context, instance driver.Instance) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer func() {
		err = cmp.Or(context.Cause(ctx), err)
		fail(nil)
	}()
	go func() {
		select {
		case <-instance.Done():
			fail(instance.Err())
		case <-ctx.Done():
		}
	}()
	if name := sb.assignment.Load().GetSandbox().GetWiring().GetAttendant(); name != "" {
		plugin := sb.agent.plugins[name]
		if plugin == nil {
			return fmt.Errorf("this host's holdco can't look after a %q sandbox; upgrade it", name)
		}
		sb.hooks = plugin(Sandbox{Placement: wire.PlacementOf(sb.info), Profile: sb.info.GetProfile(), Log: sb.log, Record: sb.addEvent, Secret: sb.secretFor, Fail: fail,
			MemoryKills: instance.MemoryKills, Dial: sb.dialHostRoute, CheckHost: func(ctx context.Context) { sb.agent.driverBroken(ctx, sb.info.GetDriver()) }})
	}
	rejects, err := instance.Rejects(ctx)
	if err != nil {
		return fmt.Errorf("its network could not be reached: %w", err)
	}
	defer rejects.Close()
	tcp, dns, err := instance.Sockets(ctx)
	if err != nil {
		return fmt.Errorf("its network could not be reached: %w", err)
	}
	link := sb.agent.guard.Attach(countingListener{tcp, &sb.meter.connections}, dns, netguard.Hooks{
		Record: sb.addEvent, Route: sb.route, Ask: sb.hooks.Ask, Meter: sb.hooks.Meter, Monitor: sb.hooks.Monitor,
	})
	defer link.Close()
	go rejects.Serve(link)
	sb.policyMu.Lock()
	sb.link, sb.gate = link, gate.New(sb.agent.clock.Now, sb.addEvent)
	sb.applyPolicy()
	sb.policyMu.Unlock()

	if sb.shortOfDisk() {
		sb.recordWait()
	}
	reported, freezer := wire.Started(sb.info), &freezer{sandbox: sb, instance: instance}
	sb.agent.loops.Go(func() { freezer.run(ctx) })
	for failures := 0; ; {
		if _, err := freezer.running.Await(ctx, func(running bool) bool { return running }); err != nil {
			return err
		}
		lease, err := sb.agent.lease.wait(ctx)
		if err != nil {
			return err
		}
		working, stop := sb.agent.awaitDisk(ctx, sb.info.GetIsolation())
		err = sb.runSession(working, lease, instance, &reported)
		heldBack := working.Err() != nil && ctx.Err() == nil
		stop()
		if heldBack {
			sb.recordWait()
		}
		failures++
		if err == nil || lease.Err() != nil || heldBack {
			failures = 0
		}
		if failures == maxConnectFailures {
			return fmt.Errorf("its init does not answer: %w", err)
		}
		if !rpc.Sleep(ctx, retryInterval) {
			return ctx.Err()
		}
	}
}

func (sb *sandbox) recordWait() {
	sb.addEvent(record.Fenced{Reason: "the host is short of room for its work or its record"})
}

// runSession runs one session. It returns an error only if the session never began.
func (sb *sandbox) runSession(ctx, lease context.Context, instance driver.Instance, reported *bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease, cancel)()
	guest, err := sb.connect(ctx, instance)
	if err != nil {
		return err
	}
	sb.connected = true
	sb.setSession(&session{ctx, guest})
	var work sync.WaitGroup
	if !*reported {
		*reported = true
		if !sb.startedAt.IsZero() {
			sb.agent.config.Drivers.update(sb.info.GetDriver(), func(s *driverState) { s.proven = sb.assignment.Load().GetSandbox().GetImage() })
			sb.agent.metrics.starts.WithLabelValues(sb.info.GetDriver()).Observe(time.Since(sb.startedAt).Seconds())
		}
		// Report in the background, since ending the session below must never wait for the servers.
		work.Go(func() { sb.report(&wire.ReportRequest{State: wire.Running}) })
	}
	if sb.hooks.Run != nil {
		work.Go(func() { sb.hooks.Run(ctx, guest) })
	}
	select {
	case <-ctx.Done():
	case <-guest.Done():
	}
	cancel()
	sb.setSession(nil)
	guest.Close()
	if lease.Err() != nil {
		sb.addEvent(record.Fenced{Reason: "the host's lease has lapsed"})
	}
	work.Wait()
	return nil
}

// connect opens a channel to the sandbox's init, sends it the setup, and opens the exec gate.
func (sb *sandbox) connect(ctx context.Context, instance driver.Instance) (*channel.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	guest, err := driver.Connect(ctx, instance)
	if err != nil {
		return nil, err
	}
	setup := channel.Setup{Hostname: names.From(sb.info.GetName(), "sandbox"), CA: sb.agent.ca.PEM()}
	for _, secret := range sb.assignment.Load().GetSecrets() {
		setup.Env = append(setup.Env, secret.GetEnv()+"="+secret.GetPlaceholder())
		digest := sha256.Sum256([]byte(secret.GetPlaceholder()))
		sb.addEvent(record.Credential{What: "placeholder for " + secret.GetName(), SHA256: hex.EncodeToString(digest[:])})
	}
	if err = guest.Setup(ctx, setup); err == nil {
		err = sb.gate.Attach(ctx, guest, sb.info)
	}
	if err != nil {
		guest.Close()
		return nil, err
	}
	return guest, nil
}

func (sb *sandbox) setSession(s *session) {
	sb.policyMu.Lock()
	sb.inSession = s != nil
	sb.applyPolicy()
	sb.policyMu.Unlock()
	sb.session.Store(s)
}

// awaitSession returns the sandbox's current session, and waits for one if there is none.
func (sb *sandbox) awaitSession(ctx context.Context) (*session, error) {
	for {
		s, changed := sb.session.Load()
		if s != nil {
			return s, nil
		}
		select {
		case <-changed:
		case <-sb.wanted.Done():
			return nil, fmt.Errorf("%s is being removed", sb.info.GetName())
		case <-ctx.Done():
			return nil, fmt.Errorf("%s does not answer, or its host has no lease or no disk space; see `holdco host list`", sb.info.GetName())
		}
	}
}
