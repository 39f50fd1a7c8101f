package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

// naivePlace is a slow, simple reference implementation that the tests compare Plan with. It caches nothing: for every host and
// driver it adds up all sandboxes again, and it picks the best-ranked option that fits.
func naivePlace(hosts []*api.Host, all []*wire.Sandbox, s *wire.Sandbox) (best *api.Host, with *api.Driver) {
	strength := map[string]int{"namespace": 1, "gvisor": 2, "vm": 3, "": 3}
	p, bestRank := s.Info.Profile, ""
	for _, h := range hosts {
		for _, d := range h.Drivers {
			var cpus float64
			var memory, disk int64
			count := func(p *api.Profile, isolation string) {
				cpus += p.Reserve.GetCpus()
				if isolation == "vm" {
					memory += cmp.Or(p.Reserve.GetMemory(), p.Memory, 512*mib)
					disk += cmp.Or(p.Reserve.GetDisk(), p.Disk, 4*gib)
				} else {
					memory += cmp.Or(p.Reserve.GetMemory(), 32*mib)
					disk += cmp.Or(p.Reserve.GetDisk(), 64*mib)
				}
			}
			count(p, d.Isolation)
			var neighbours, colleagues, ignored, distance int
			for _, other := range all {
				if info := other.Info; info.Host == h.Name && info.State != wire.Failed {
					count(info.Profile, info.Isolation)
					neighbours++
					if info.Firm == s.Info.Firm && info.Firm != "" {
						colleagues++
					}
				}
			}
			for limit, set := range map[string]bool{"memory": p.Memory > 0, "pids": p.Pids > 0, "fs": len(p.Rules) > 0} {
				if set && !slices.Contains(d.Enforces, limit) {
					ignored++
				}
			}
			weaker := strength[d.Isolation] < strength[p.Isolation]
			if weaker {
				distance = 2
			} else if strength[d.Isolation] > strength[p.Isolation] {
				distance = 1
			}
			boots := s.Image == nil && slices.Contains(d.Images, "host") || s.Image != nil && slices.Contains(d.Images, "built") && s.Image.Arch == h.Arch
			room := cpus <= h.Capacity.Cpus && memory <= h.Capacity.Memory && disk <= h.Capacity.Disk
			if p.Placement == "pack" {
				colleagues, neighbours = 999-colleagues, 999-neighbours
			}
			lacksImage := s.Image == nil || len(h.Cached) == 0
			rank := fmt.Sprintf("%d %d %03d %t %03d %s", distance, ignored, colleagues, lacksImage, neighbours, h.Name)
			open := h.State == wire.Ready && !h.Draining && !h.LowDisk && (p.HostLabels == nil || p.HostLabels["zone"] == h.Labels["zone"])
			if open && boots && room && (d.Lenient || !weaker && ignored == 0) && (best == nil || rank < bestRank) {
				best, with, bestRank = h, d, rank
			}
		}
	}
	return best, with
}

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// randomSubset keeps about three in four of values.
func randomSubset(r *rand.Rand, values ...string) []string {
	return slices.DeleteFunc(values, func(string) bool { return r.IntN(4) == 0 })
}

func randomFleet(r *rand.Rand) (hosts []*api.Host, sandboxes []*wire.Sandbox) {
	for _, i := range r.Perm(r.IntN(6)) {
		h := &api.Host{
			Name: fmt.Sprint("h", i), State: pick(r, wire.Ready, wire.Ready, wire.Ready, wire.Down, wire.Joining), Arch: pick(r, "amd64", "amd64", "arm64"),
			Capacity: &api.Resources{Cpus: pick(r, 1.0, 4), Memory: pick[int64](r, gib, 4*gib), Disk: pick[int64](r, gib, 8*gib, 32*gib)},
			Draining: r.IntN(10) == 0, LowDisk: r.IntN(10) == 0, Cached: randomSubset(r, "root"), Labels: pick(r, nil, map[string]string{"zone": "a"}, map[string]string{"zone": "b"}),
		}
		for _, isolation := range randomSubset(r, "namespace", "gvisor", "vm") {
			h.Drivers = append(h.Drivers, &api.Driver{
				Name: isolation, Isolation: isolation, Lenient: r.IntN(4) == 0,
				Enforces: randomSubset(r, "memory", "pids", "fs"), Images: randomSubset(r, "host", "built"),
			})
		}
		hosts = append(hosts, h)
	}
	for i := range r.IntN(30) {
		s := waiting(fmt.Sprint(pick(r, "", "f.", "g."), i), &api.Profile{
			Image: pick(r, "host", "debian"), Isolation: pick(r, "", "vm", "gvisor", "namespace"),
			Memory: pick[int64](r, 0, gib/4, 2*gib), Pids: pick[int64](r, 0, 100), Rules: pick(r, nil, []*api.Rule{{Fs: "/etc"}}),
			Reserve:   pick(r, nil, &api.Resources{Cpus: 0.5}, &api.Resources{Memory: gib / 8, Disk: gib / 2}),
			Placement: pick(r, "", "pack"), HostLabels: pick(r, nil, nil, map[string]string{"zone": "a"}),
		})
		if s.Image != nil {
			s.Image.Root = &api.Blob{Digest: "root"}
		}
		s.Info.CreatedAt = &timestamppb.Timestamp{Seconds: r.Int64N(10)}
		if r.IntN(4) == 0 {
			on(fmt.Sprint("h", r.IntN(6)), pick(r, wire.Starting, wire.Running, wire.Failed, wire.Deleting), pick(r, "vm", "namespace"), s)
		}
		sandboxes = append(sandboxes, s)
	}
	return hosts, sandboxes
}

func TestPlanAgreesWithANaiveTwin(t *testing.T) {
	var placed, left int
	for seed := range uint64(1000) {
		hosts, sandboxes := randomFleet(rand.New(rand.NewPCG(seed, 0)))
		plan := planFor(hosts, sandboxes)

		sameHosts, same := randomFleet(rand.New(rand.NewPCG(seed, 0)))
		if !slices.EqualFunc(hosts, sameHosts, equal) || !slices.EqualFunc(sandboxes, same, equal) {
			t.Fatalf("seed %d: Plan changed what it was given", seed)
		}
		queue := slices.DeleteFunc(slices.Clone(same), func(s *wire.Sandbox) bool { return s.Info.State != wire.Waiting })
		slices.SortStableFunc(queue, func(a, b *wire.Sandbox) int { return cmp.Compare(a.Info.CreatedAt.Seconds, b.Info.CreatedAt.Seconds) })
		if len(plan) != len(queue) {
			t.Fatalf("seed %d: %d decisions for %d sandboxes", seed, len(plan), len(queue))
		}
		for i, s := range queue {
			h, d := naivePlace(hosts, same, s)
			if got := plan[i]; got.Sandbox.Info.Name != s.Info.Name || got.Host != h.GetName() || got.Driver != d || (got.Reason == "") == (h == nil) {
				t.Fatalf("seed %d: %s\nThe twin puts %s on %q with %q.", seed, describeDecision(got), s.Info.Name, h.GetName(), d.GetName())
			}
			if h == nil {
				left++
				continue
			}
			placed++
			on(h.Name, wire.Starting, d.Isolation, s)
		}
	}
	if placed < 1000 || left < 1000 {
		t.Errorf("%d were placed and %d left waiting; the fleets no longer try both", placed, left)
	}
}

// A Fleet caches its rankings of hosts. This test makes many random changes to one Fleet, and checks after each round that it still
// places sandboxes as naivePlace does, which caches nothing.
func TestAFleetThatIsToldOfChangesAgreesWithTheTwin(t *testing.T) {
	placed := 0
	for seed := range uint64(60) {
		r, f := rand.New(rand.NewPCG(seed, 1)), NewFleet()
		hosts, sandboxes := map[string]*api.Host{}, map[string]*wire.Sandbox{}
		_, shapes := randomFleet(r)
		for round := range int64(30) {
			newHosts, _ := randomFleet(r)
			for _, h := range newHosts[:min(len(newHosts), r.IntN(3))] {
				hosts[h.Name] = h
				if r.IntN(8) == 0 {
					delete(hosts, h.Name)
				}
				f.SetHost(h.Name, hosts[h.Name])
			}
			for i := range min(len(shapes), 4) {
				s := proto.CloneOf(pick(r, shapes...))
				name := fmt.Sprint(s.Info.Firm, r.IntN(8))
				s.Info.Name, s.Info.CreatedAt = name, &timestamppb.Timestamp{Seconds: round, Nanos: int32(i)}
				sandboxes[name] = s
				if r.IntN(4) == 0 {
					delete(sandboxes, name)
				}
				f.SetSandbox(name, sandboxes[name])
			}
			var plan []Decision
			for more := f.Plan(2); len(more) > 0; more = f.Plan(2) {
				for _, d := range more {
					plan, d.Sandbox.Info.Reason = append(plan, d), d.Reason
				}
			}
			plan = slices.DeleteFunc(plan, func(d Decision) bool { return d.Host == "" })
			all := slices.SortedFunc(maps.Values(sandboxes), func(a, b *wire.Sandbox) int { return a.Info.CreatedAt.AsTime().Compare(b.Info.CreatedAt.AsTime()) })
			for _, s := range all {
				if s.Info.State != wire.Waiting {
					continue
				}
				h, d := naivePlace(slices.Collect(maps.Values(hosts)), all, s)
				if h == nil {
					continue
				}
				if len(plan) == 0 || plan[0].Sandbox != s || plan[0].Host != h.Name || plan[0].Driver != d {
					t.Fatalf("seed %d, round %d: the twin puts %s on %s with %s, and the plan is %v", seed, round, s.Info.Name, h.Name, d.Name, plan)
				}
				plan, placed = plan[1:], placed+1
				f.SetSandbox(s.Info.Name, on(h.Name, wire.Starting, d.Isolation, s))
			}
			if len(plan) > 0 {
				t.Fatalf("seed %d, round %d: the twin has no place for %s", seed, round, describeDecision(plan[0]))
			}
		}
	}
	if placed < 500 {
		t.Errorf("only %d were placed", placed)
	}
}

func equal[M proto.Message](a, b M) bool { return proto.Equal(a, b) }
