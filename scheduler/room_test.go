package scheduler

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/wire"
)

func TestASandboxIsUnfitOnlyWhereWaitingWouldNotHelp(t *testing.T) {
	vm := &wire.Sandbox{Image: &api.Image{}, Info: &api.Sandbox{Profile: &api.Profile{Isolation: "vm"}}}
	namespaces := []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{wire.HostImage}}}
	plain := &api.Host{Name: "a", State: wire.Ready, Drivers: namespaces}
	if reason := NewRoom([]*api.Host{plain}, nil).WhyUnfit(vm); !strings.Contains(reason, "no host offers `isolation: vm`") {
		t.Errorf("with no driver for it, the reason is %q", reason)
	}
	for name, hosts := range map[string][]*api.Host{
		"no host":             nil,
		"a host that is down": {plain, {Name: "b", State: wire.Down}},
		"a host that probes":  {plain, {Name: "b", State: wire.Ready, Drivers: namespaces, Probing: true}},
		"a host too small":    {plain, {Name: "b", State: wire.Ready, Drivers: []*api.Driver{{Name: "qemu", Isolation: "vm", Images: []string{"built"}}}}},
	} {
		if reason := NewRoom(hosts, nil).WhyUnfit(vm); reason != "" {
			t.Errorf("with %s, the reason is %q", name, reason)
		}
	}
}

func TestAHostThatHasNoRoomToTryItsDriversIsWaitedFor(t *testing.T) {
	plain := &wire.Sandbox{Info: &api.Sandbox{Profile: &api.Profile{Isolation: "namespace"}}}
	for holding, unfit := range map[string]bool{"": true, "its disk is nearly full": false} {
		host := &api.Host{Name: "a", State: wire.Ready, Probing: true, Holding: holding}
		if reason := NewRoom([]*api.Host{host}, nil).WhyUnfit(plain); (reason != "") != unfit {
			t.Errorf("with holding %q, the reason is %q", holding, reason)
		}
	}
}

func TestOnlyHostsThatTakeSandboxesAreCounted(t *testing.T) {
	room := NewRoom([]*api.Host{{Name: "a", State: wire.Ready}, {Name: "b", State: wire.Down},
		{Name: "c", State: wire.Ready, Draining: true}, {Name: "d", State: wire.Ready, LowDisk: true}}, nil)
	if got := room.Hosts(); got != 1 {
		t.Errorf("%d are counted", got)
	}
}

func TestAProfileThatNamesNoIsolationReservesAsAVM(t *testing.T) {
	if got := Reserves([]*api.Profile{{}}).GetMemory(); got != vmMemory {
		t.Errorf("it reserves %d bytes", got)
	}
}

func TestASandboxWaitsForAHostOfItsLevel(t *testing.T) {
	later := with(light("acme.later"), func(s *wire.Sandbox) { s.Wiring = &wire.Wiring{Level: 1} })
	older, upgraded := host("older", namespace), with(host("upgraded", namespace), func(h *api.Host) { h.Level = 1 })
	room := NewRoom([]*api.Host{older}, nil)
	if fitted, reason := room.Take([]*wire.Sandbox{light("acme.earlier"), later}); fitted != 1 || !strings.Contains(reason, "older could take it, but runs an older release") {
		t.Errorf("%d fit, since %s", fitted, reason)
	}
	if reason := room.WhyUnfit(later); reason != "" {
		t.Errorf("it is refused, where it should wait: %s", reason)
	}
	if plan := planFor([]*api.Host{older, upgraded}, []*wire.Sandbox{later}); plan[0].Host != "upgraded" {
		t.Errorf("the plan is %s", describeDecision(plan[0]))
	}
}
