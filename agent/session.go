package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/agent/gate"
	"holdco/internal/channel"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/policy"
	"holdco/record"
)

const (
	// connectTimeout bounds a guest's boot and greeting. It is long since a host may be emulated.
	connectTimeout = 5 * time.Minute
	// maxConnectFailures is how many greetings may fail in a row before the sandbox does.
	maxConnectFailures = 3
)

// session is one stretch in which a sandbox may act: its channel is up, and the host has its lease and room for its record.
type session struct {
	ctx   context.Context
	guest *channel.Client
}

// runSessions gives the sandbox its network and its channel whenever the host has a lease and room, until ctx ends.
func (sb *sandbox) runSessions(ctx context.Context, instance driver.Instance) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer func() {
		err = cmp.Or(context.Cause(ctx), err)
		fail(nil)
	}()
	if name := sb.assignment.Load().GetSandbox().GetWiring().GetAttendant(); name != "" {
		attend := sb.agent.plugins[name]
		if attend == nil {
			return fmt.Errorf("this host's holdco can't look after a %q sandbox; upgrade it", name)
		}
		sb.hooks = attend(Sandbox{Placement: wire.PlacementOf(sb.info), Profile: sb.info.GetProfile(), Log: sb.log, Record: sb.addEvent, Secret: sb.secretFor, Fail: fail,
			MemoryKills: instance.MemoryKills, CheckHost: func(ctx context.Context) { sb.agent.driverBroken(ctx, sb.info.GetDriver()) }})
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
	link := sb.agent.guard.Attach(sb.meter.count(tcp), dns, netguard.Hooks{Record: sb.addEvent, Route: sb.route, Ask: sb.hooks.Ask, Meter: sb.hooks.Meter})
	defer link.Close()
	go rejects.Serve(link)
	sb.policyMu.Lock()
	sb.link, sb.gate = link, gate.New(sb.agent.clock.Now, sb.addEvent)
	sb.applyPolicy()
	sb.policyMu.Unlock()

	if sb.shortOfDisk() {
		sb.recordWait()
	}
	reported, freezer := wire.Started(sb.info), sb.startFreezer(ctx, instance)
	for failures := 0; ; {
		if err := freezer.await(ctx); err != nil {
			return err
		}
		lease, err := sb.agent.lease.wait(ctx)
		if err != nil {
			return err
		}
		working, stop := sb.agent.room.await(ctx, sb.info.GetIsolation())
		err = sb.runSession(working, lease, instance, &reported)
		heldBack := working.Err() != nil && ctx.Err() == nil
		stop()
		if heldBack {
			sb.recordWait()
		}
		if err == nil || lease.Err() != nil || heldBack {
			failures = 0
		} else if failures++; failures == maxConnectFailures {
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

// runSession runs one session. It fails only if that never began.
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
			sb.agent.config.Drivers.prove(sb.info.GetDriver(), sb.assignment.Load().GetSandbox().GetImage())
			sb.agent.metrics.starts.WithLabelValues(sb.info.GetDriver()).Observe(time.Since(sb.startedAt).Seconds())
		}
		// Beside the session, since the cut-off below must not wait for the servers.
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

func (sb *sandbox) connect(ctx context.Context, instance driver.Instance) (*channel.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := instance.Channel(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := channel.Connect(ctx, conn)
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

	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.session = s
	close(sb.opened)
	sb.opened = make(chan struct{})
}

// awaitSession waits for the sandbox to be able to act.
func (sb *sandbox) awaitSession(ctx context.Context) (*session, error) {
	for {
		sb.mu.Lock()
		s, changed := sb.session, sb.opened
		sb.mu.Unlock()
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

// applyPolicy gives netguard and the gate the sandbox's present settings, which deny everything unless all is well.
// The caller holds policing.
func (sb *sandbox) applyPolicy() {
	if sb.link == nil {
		return
	}
	var settings netguard.Settings
	if sb.wanted.Err() == nil {
		var err error
		if settings, err = sb.settings(); err != nil {
			sb.log.Error("the policy is broken, so everything is denied", "error", err)
			sb.addEvent(record.Fenced{Reason: "the policy is broken: " + err.Error()})
		}
	}
	if obey := sb.hooks.Configure; obey != nil {
		obey(sb.assignment.Load().GetSandbox().GetWiring().GetOrders())
	}
	sb.gate.Update(settings.Policy) // without a channel, it is asked nothing
	if !sb.inSession {
		settings = netguard.Settings{}
	}
	sb.link.Update(settings)
}

func (sb *sandbox) settings() (netguard.Settings, error) {
	assignment := sb.assignment.Load()
	wiring := assignment.GetSandbox().GetWiring()
	var layers []policy.Layer
	for _, layer := range assignment.GetLayers() {
		layers = append(layers, policy.Layer{Name: layer.GetName(), Rules: layer.GetRules()})
	}
	compiled, err := policy.Compile(layers, policy.Options{Ask: wiring.GetAsk()})
	if err != nil {
		return netguard.Settings{}, err
	}
	settings := netguard.Settings{Policy: compiled, HowToAsk: wiring.GetHowToAsk(), Models: slices.Concat(wiring.GetModels(), assignment.GetSandbox().GetInfo().GetProfile().GetModels())}
	if m := wiring.GetOwnModel(); m != nil {
		settings.OwnModel = &netguard.OwnModel{Root: m.GetRoot(), Protocol: m.GetProtocol(), Name: m.GetName(), Routing: m.GetRouting(), OtherServers: m.GetOtherServers()}
	}
	for _, s := range assignment.GetSecrets() {
		settings.Secrets = append(settings.Secrets, netguard.Secret{Name: s.GetName(), Placeholder: s.GetPlaceholder(), Value: s.GetValue(), Hosts: s.GetHosts()})
	}
	for _, r := range wiring.GetRoutes() {
		settings.Routes = append(settings.Routes, netguard.Route{Name: r.GetName(), Port: int(r.GetPort())})
	}
	return settings, nil
}

func (sb *sandbox) secretFor(host string) string {
	for _, secret := range sb.assignment.Load().GetSecrets() {
		if slices.Contains(secret.GetHosts(), host) {
			return secret.GetValue()
		}
	}
	return ""
}
