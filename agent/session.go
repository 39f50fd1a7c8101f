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
)

const (
	// greetPatience bounds a guest's boot and greeting. It is long since a host may be emulated.
	greetPatience = 5 * time.Minute
	// greetTries is how many greetings may fail in a row before the sandbox does.
	greetTries = 3
)

// session is one stretch in which a sandbox may act: its channel is up, and the host has its lease and room for its record.
type session struct {
	ctx   context.Context
	guest *channel.Client
}

// guard gives the sandbox its network and its channel whenever the host has a lease and room, until ctx ends.
func (b *box) guard(ctx context.Context, instance driver.Instance) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer func() {
		err = cmp.Or(context.Cause(ctx), err)
		fail(nil)
	}()
	if name := b.assignment.Load().GetSandbox().GetWiring().GetAttendant(); name != "" {
		attend := b.agent.plugins[name]
		if attend == nil {
			return fmt.Errorf("this host's holdco can't look after a %q sandbox; upgrade it", name)
		}
		b.hooks = attend(Sandbox{Placement: wire.PlacementOf(b.info), Profile: b.info.GetProfile(), Log: b.log, Record: b.record, Secret: b.secretFor, Fail: fail,
			MemoryKills: instance.MemoryKills, CheckHost: func(ctx context.Context) { b.agent.driverBroken(ctx, b.info.GetDriver()) }})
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
	link := b.agent.guard.Attach(b.meter.count(tcp), dns, netguard.Hooks{Record: b.record, Route: b.route, Ask: b.hooks.Ask, Meter: b.hooks.Meter})
	defer link.Close()
	go rejects.Serve(link)
	b.policing.Lock()
	b.link, b.gate = link, gate.New(b.agent.clock.Now, b.record)
	b.police()
	b.policing.Unlock()

	if b.shortOfRoom() {
		b.recordWait()
	}
	reported, freezer := wire.Started(b.info), b.startFreezer(ctx, instance)
	for failures := 0; ; {
		if err := freezer.await(ctx); err != nil {
			return err
		}
		lease, err := b.agent.lease.wait(ctx)
		if err != nil {
			return err
		}
		working, stop := b.agent.room.await(ctx, b.info.GetIsolation())
		err = b.serve(working, lease, instance, &reported)
		heldBack := working.Err() != nil && ctx.Err() == nil
		stop()
		if heldBack {
			b.recordWait()
		}
		if err == nil || lease.Err() != nil || heldBack {
			failures = 0
		} else if failures++; failures == greetTries {
			return fmt.Errorf("its init does not answer: %w", err)
		}
		if !rpc.Sleep(ctx, retryAfter) {
			return ctx.Err()
		}
	}
}

func (b *box) recordWait() {
	b.record("fenced", map[string]any{"reason": "the host is short of room for its work or its record"})
}

// serve runs one session. It fails only if that never began.
func (b *box) serve(ctx, lease context.Context, instance driver.Instance, reported *bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease, cancel)()
	guest, err := b.greet(ctx, instance)
	if err != nil {
		return err
	}
	b.greeted = true
	b.setSession(&session{ctx, guest})
	var work sync.WaitGroup
	if !*reported {
		*reported = true
		if !b.began.IsZero() {
			b.agent.config.Drivers.prove(b.info.GetDriver(), b.assignment.Load().GetSandbox().GetImage())
			b.agent.metrics.starts.WithLabelValues(b.info.GetDriver()).Observe(time.Since(b.began).Seconds())
		}
		// Beside the session, since the cut-off below must not wait for the servers.
		work.Go(func() { b.report(&wire.ReportRequest{State: wire.Running}) })
	}
	if b.hooks.Run != nil {
		work.Go(func() { b.hooks.Run(ctx, guest) })
	}
	select {
	case <-ctx.Done():
	case <-guest.Done():
	}
	cancel()
	b.setSession(nil)
	guest.Close()
	if lease.Err() != nil {
		b.record("fenced", map[string]any{"reason": "the host's lease has lapsed"})
	}
	work.Wait()
	return nil
}

func (b *box) greet(ctx context.Context, instance driver.Instance) (*channel.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, greetPatience)
	defer cancel()
	conn, err := instance.Channel(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := channel.Connect(ctx, conn)
	if err != nil {
		return nil, err
	}
	setup := channel.Setup{Hostname: names.From(b.info.GetName(), "sandbox"), CA: b.agent.ca.PEM()}
	for _, secret := range b.assignment.Load().GetSecrets() {
		setup.Env = append(setup.Env, secret.GetEnv()+"="+secret.GetPlaceholder())
		digest := sha256.Sum256([]byte(secret.GetPlaceholder()))
		b.record("credential", map[string]any{"what": "placeholder for " + secret.GetName(), "sha256": hex.EncodeToString(digest[:])})
	}
	if err = guest.Setup(ctx, setup); err == nil {
		err = b.gate.Attach(ctx, guest, b.info)
	}
	if err != nil {
		guest.Close()
		return nil, err
	}
	return guest, nil
}

func (b *box) setSession(s *session) {
	b.policing.Lock()
	b.open = s != nil
	b.police()
	b.policing.Unlock()

	b.mu.Lock()
	defer b.mu.Unlock()
	b.session = s
	close(b.opened)
	b.opened = make(chan struct{})
}

// awaitSession waits for the sandbox to be able to act.
func (b *box) awaitSession(ctx context.Context) (*session, error) {
	for {
		b.mu.Lock()
		s, changed := b.session, b.opened
		b.mu.Unlock()
		if s != nil {
			return s, nil
		}
		select {
		case <-changed:
		case <-b.wanted.Done():
			return nil, fmt.Errorf("%s is being removed", b.info.GetName())
		case <-ctx.Done():
			return nil, fmt.Errorf("%s does not answer, or its host has no lease or no disk space; see `holdco host list`", b.info.GetName())
		}
	}
}

// police gives netguard and the gate the sandbox's present settings, which deny everything unless all is well.
// The caller holds policing.
func (b *box) police() {
	if b.link == nil {
		return
	}
	var settings netguard.Settings
	if b.wanted.Err() == nil {
		var err error
		if settings, err = b.settings(); err != nil {
			b.log.Error("the policy is broken, so everything is denied", "error", err)
			b.record("fenced", map[string]any{"reason": "the policy is broken: " + err.Error()})
		}
	}
	if obey := b.hooks.Configure; obey != nil {
		obey(b.assignment.Load().GetSandbox().GetWiring().GetOrders())
	}
	b.gate.Update(settings.Policy) // without a channel, it is asked nothing
	if !b.open {
		settings = netguard.Settings{}
	}
	b.link.Update(settings)
}

func (b *box) settings() (netguard.Settings, error) {
	assignment := b.assignment.Load()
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

func (b *box) secretFor(host string) string {
	for _, secret := range b.assignment.Load().GetSecrets() {
		if slices.Contains(secret.GetHosts(), host) {
			return secret.GetValue()
		}
	}
	return ""
}
