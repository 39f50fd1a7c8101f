package scheduler

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

var (
	limits      = []string{"cpus", "memory", "disk", "pids"}
	firecracker = &api.Driver{Name: "firecracker", Isolation: "vm", Enforces: limits, Images: []string{"built"}}
	qemu        = &api.Driver{Name: "qemu", Isolation: "vm", Enforces: limits, Images: []string{"built"}}
	emulated    = &api.Driver{Name: "qemu", Isolation: "vm", Enforces: limits, Images: []string{"built"}, Emulated: true}
	namespace   = &api.Driver{Name: "namespace", Isolation: "namespace", Enforces: []string{"disk"}, Images: []string{"host"}}
	lenient     = &api.Driver{Name: "namespace", Isolation: "namespace", Images: []string{"host"}, Lenient: true}
)

func host(name string, drivers ...*api.Driver) *api.Host {
	return &api.Host{Name: name, State: wire.Ready, Arch: "amd64", Drivers: drivers, Capacity: &api.Resources{Cpus: 2, Memory: 2 * gib, Disk: 10 * gib}}
}

func with[T any](value T, change func(T)) T {
	change(value)
	return value
}

// waiting returns a sandbox that has no host yet. If name has a dot, the part before the dot is the sandbox's firm.
func waiting(name string, profile *api.Profile) *wire.Sandbox {
	s := &wire.Sandbox{Info: &api.Sandbox{Name: name, State: wire.Waiting, Profile: profile}}
	if firm, _, ok := strings.Cut(name, "."); ok {
		s.Info.Firm = firm
	}
	if profile.GetImage() == "debian" {
		s.Image = &api.Image{Name: "debian", Arch: "amd64"}
	}
	return s
}

// light returns a waiting sandbox that asks for namespace isolation.
func light(name string) *wire.Sandbox { return waiting(name, &api.Profile{Isolation: "namespace"}) }

// vm returns a waiting sandbox that needs a VM with this much memory.
func vm(name string, memory int64) *wire.Sandbox {
	return waiting(name, &api.Profile{Image: "debian", Memory: memory})
}

// on marks s as placed on host, and returns it.
func on(host, state, isolation string, s *wire.Sandbox) *wire.Sandbox {
	s.Info.Host, s.Info.State, s.Info.Isolation = host, state, isolation
	return s
}

func planFor(hosts []*api.Host, sandboxes []*wire.Sandbox) []Decision {
	f := fleetOf(hosts, nil)
	for _, s := range sandboxes {
		f.SetSandbox(s.Info.Name, s)
	}
	return f.Plan(len(sandboxes))
}

// describeDecision describes a decision in one line.
func describeDecision(d Decision) string {
	name := d.Sandbox.GetInfo().GetName()
	switch {
	case d.Host == "":
		return name + " waits: " + d.Reason
	case len(d.Unenforced) > 0:
		return fmt.Sprintf("%s on %s with %s, without %v.", name, d.Host, d.Driver.GetName(), d.Unenforced)
	}
	return fmt.Sprintf("%s on %s with %s.", name, d.Host, d.Driver.GetName())
}

func TestStories(t *testing.T) {
	type (
		hosts     = []*api.Host
		sandboxes = []*wire.Sandbox
	)
	state := func(s string) func(*api.Host) { return func(h *api.Host) { h.State = s } }
	for _, story := range []struct {
		title     string
		hosts     hosts
		sandboxes sandboxes
		want      []string // the expected prefix of each line of the plan
	}{
		{
			"a host that is unreachable, broken or lacks a program is passed over",
			hosts{
				with(host("a", namespace), func(h *api.Host) { h.Fault = &api.HostFault{Kind: wire.Unreachable, Reason: "nobody can reach a"} }),
				host("b", with(proto.CloneOf(namespace), func(d *api.Driver) { d.Failure = "no holdco-guest" })),
				with(host("c", namespace), func(h *api.Host) { h.LacksBuiltin = true }),
			},
			sandboxes{light("1"), with(light("2"), func(s *wire.Sandbox) { s.Wiring = &wire.Wiring{Programs: []string{wire.Builtin}} })},
			[]string{"1 on c", "2 waits: host b could take it, but can't start sandboxes: no holdco-guest"},
		}, {
			"a sandbox goes back to where it failed to start, or to its drained host, only if nothing else fits",
			hosts{host("a", firecracker), host("b", firecracker), with(host("c", firecracker), func(h *api.Host) { h.Draining = true })},
			func() (all sandboxes) {
				for _, name := range []string{"1", "2", "3"} {
					all = append(all, with(vm(name, 2*gib), func(s *wire.Sandbox) { s.FailedOn, s.LastHost = []string{"a"}, "c" }))
				}
				return all
			}(),
			[]string{"1 on b", "2 on a", "3 on c"},
		}, {
			"a firm is spread before the fleet is",
			hosts{host("a", namespace), host("b", namespace)},
			sandboxes{on("b", wire.Running, "namespace", light("x.1")), on("b", wire.Running, "namespace", light("x.2")), light("f.1"), light("f.2"), light("f.3")},
			[]string{"f.1 on a with namespace.", "f.2 on b with namespace.", "f.3 on a with namespace."},
		}, {
			"the oldest goes first, and one that does not fit holds up nobody",
			hosts{host("a", firecracker)},
			sandboxes{
				with(vm("young", gib/2), func(s *wire.Sandbox) { s.Info.CreatedAt = &timestamppb.Timestamp{Seconds: 2} }),
				with(vm("middle", gib), func(s *wire.Sandbox) { s.Info.CreatedAt = &timestamppb.Timestamp{Seconds: 1} }),
				vm("old", 3*gib/2),
			},
			[]string{"old on a", "middle waits: no host has 1.0 GiB of memory free", "young on a"},
		}, {
			"a failed sandbox holds nothing, and one that is being deleted still does",
			hosts{host("a", firecracker), host("b", firecracker)},
			sandboxes{on("a", wire.Deleting, "vm", vm("x", 2*gib)), on("b", wire.Failed, "vm", vm("y", 2*gib)), vm("1", 2*gib), vm("2", gib)},
			[]string{"1 on b", "2 waits"},
		}, {
			"a host with both VM drivers uses firecracker, and an emulator is the last resort",
			hosts{host("a", emulated), host("b", qemu, firecracker)},
			sandboxes{vm("1", gib), vm("2", gib), vm("3", gib)},
			[]string{"1 on b with firecracker.", "2 on b with firecracker.", "3 on a with qemu."},
		}, {
			"only a VM reserves its memory limit",
			hosts{host("a", lenient)},
			sandboxes{waiting("s", &api.Profile{Isolation: "namespace", Memory: 64 * gib})},
			[]string{"s on a with namespace, without [memory]."},
		}, {
			"a tenth of a CPU adds up exactly",
			hosts{with(host("a", namespace), func(h *api.Host) { h.Capacity.Cpus = 0.3 })},
			sandboxes{
				waiting("1", &api.Profile{Isolation: "namespace", Reserve: &api.Resources{Cpus: 0.1}}),
				waiting("2", &api.Profile{Isolation: "namespace", Reserve: &api.Resources{Cpus: 0.2}}),
				waiting("3", &api.Profile{Isolation: "namespace", Reserve: &api.Resources{Cpus: 0.1}}),
			},
			[]string{"1 on a", "2 on a", "3 waits: no host has 0.1 CPUs free"},
		}, {
			"a profile that names no boundary gets no weaker one than a VM",
			hosts{with(host("a", namespace), func(h *api.Host) { h.Problems = map[string]string{"firecracker": "no /dev/kvm"} })},
			sandboxes{waiting("s", nil)},
			[]string{"s waits: no host offers `isolation: vm` (firecracker on a: no /dev/kvm); add a host"},
		}, {
			"except on a lenient host",
			hosts{host("a", lenient)}, sandboxes{waiting("s", nil)},
			[]string{"s on a with namespace."},
		}, {
			"no limit or rule is ignored",
			hosts{host("a", namespace)},
			sandboxes{with(waiting("s", &api.Profile{Isolation: "namespace", Pids: 9, Disk: gib}), func(s *wire.Sandbox) {
				s.Wiring = &wire.Wiring{RoleRules: []*api.Rule{{Exec: "curl"}, {Net: "*"}}}
			})},
			[]string{"s waits: no host can enforce these settings with its namespace driver: pids, exec;"},
		}, {
			"the reason is that of the host that came nearest",
			hosts{host("a", namespace), host("b", firecracker), with(host("c", firecracker), state(wire.Down))},
			sandboxes{vm("s", 3*gib)},
			[]string{"s waits: no host is large enough: it reserves 3.0 GiB of memory and host b has 2.0 GiB of memory in all; lower `memory`"},
		}, {
			"an image needs its driver and its architecture",
			hosts{with(host("a", firecracker), func(h *api.Host) { h.Arch = "arm64" })},
			sandboxes{vm("built", 0), waiting("bare", nil)},
			[]string{`built waits: image "debian" is for amd64`, "bare waits: no host can run `image: host`"},
		},
		{"no hosts", nil, sandboxes{light("s")}, []string{"s waits: the cluster has no hosts"}},
		{"hosts that are down", hosts{with(host("a", namespace), state(wire.Down))}, sandboxes{light("s")}, []string{"s waits: every host is down"}},
		{
			"a host that is still joining is not down",
			hosts{with(host("a", namespace), state(wire.Down)), with(host("b"), state(wire.Joining))}, sandboxes{light("s")},
			[]string{"s waits: no host is ready yet; b is joining"},
		},
	} {
		t.Run(story.title, func(t *testing.T) {
			plan := planFor(story.hosts, story.sandboxes)
			if len(plan) != len(story.want) {
				t.Fatalf("%d decisions, want %d", len(plan), len(story.want))
			}
			for i, d := range plan {
				if got := describeDecision(d); !strings.HasPrefix(got, story.want[i]) {
					t.Errorf("got  %s\nwant %s", got, story.want[i])
				}
			}
		})
	}
}

func TestTally(t *testing.T) {
	hosts := []*api.Host{host("a"), host("b")}
	SetLoads(hosts, []*wire.Sandbox{
		on("a", wire.Running, "vm", vm("1", gib)),
		on("a", wire.Starting, "namespace", waiting("2", &api.Profile{Memory: gib, Reserve: &api.Resources{Cpus: 0.25}})),
		on("a", wire.Failed, "vm", vm("3", gib)),
		on("removed", wire.Running, "vm", vm("4", gib)),
		vm("5", gib),
	})
	if want := (&api.Resources{Cpus: 0.25, Memory: gib + 32*mib, Disk: 4*gib + 64*mib}); !proto.Equal(hosts[0].Reserved, want) || hosts[0].Sandboxes != 2 {
		t.Errorf("a: %v", hosts[0])
	}
	if !proto.Equal(hosts[1].Reserved, &api.Resources{}) || hosts[1].Sandboxes != 0 {
		t.Errorf("b: %v", hosts[1])
	}
}
