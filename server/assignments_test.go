package server

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// After its first message, the leader sends a host only changes, which it computes from a cache. This test makes random changes, and
// checks that the host always ends up with the same assignments as a full rebuild without the cache would give.
func TestCachedAssignmentsAgreeWithFreshOnes(t *testing.T) {
	s := &Server{state: fsm.New(), identity: &pki.Identity{SealKey: make([]byte, 32)}}
	random, kept, roll, sent := rand.New(rand.NewPCG(1, 0)), &term{ctx: t.Context()}, wire.AssignmentTracker{}, &assignmentSet{}
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	changes := 0
	for step := range 1000 {
		must(applyOffline(s.state, func(tx *fsm.Tx) error {
			name := pick("a", "b", "c", "d", "e")
			switch random.IntN(7) {
			case 0:
				deleteSandboxRow(tx, name)
			case 1:
				return s.PutSecret(tx, pick("key", "other"), []string{"a.example"}, fmt.Sprint(step))
			case 2:
				tx.Delete(pick("key", "other"), &wire.Secret{})
			case 3:
				layer := pick(ruleLayers...)
				putRule(tx, &api.LayerRule{Layer: layer, Target: map[string]string{roleLayer: "x", sandboxLayer: name}[layer], Rule: &api.Rule{Id: fmt.Sprint(step)}})
			case 4:
				if rules := fsm.List[*api.LayerRule](tx.View, ""); len(rules) > 0 {
					deleteRule(tx, rules[random.IntN(len(rules))])
				}
			default:
				putSandbox(tx, &wire.Sandbox{Info: &api.Sandbox{Name: name, Host: pick("ours", "ours", "theirs"), State: pick(wire.Running, wire.Running, wire.Deleting)},
					Wiring: &wire.Wiring{Role: pick("x", "y"), Secrets: []*wire.SecretUse{{Name: pick("key", "other")}}}})
			}
			return nil
		}))
		current, index, err := s.hostAssignments(kept, "ours")
		must(err)
		news := &wire.Assignments{}
		news.Sandboxes, news.Dropped, err = s.diffAssignments(sent, current)
		must(err)
		if differs := current.digest != sent.digest; step > 0 && differs != (len(news.Sandboxes)+len(news.Dropped) > 0) {
			t.Fatalf("step %d: the digest differs: %t, with the news %v", step, differs, news)
		} else if differs {
			changes++
		}
		sent = current

		anew, err := s.rebuildAssignments(&assignmentSet{}, s.state.View(), "ours")
		must(err)
		want, _, err := s.diffAssignments(&assignmentSet{}, anew)
		must(err)
		got := slices.SortedFunc(slices.Values(roll.Complete(news).GetSandboxes()), func(a, b *wire.Assignment) int {
			return strings.Compare(a.GetSandbox().GetInfo().GetName(), b.GetSandbox().GetInfo().GetName())
		})
		if index != s.state.View().Index || current.digest != anew.digest || !proto.Equal(&wire.Assignments{Sandboxes: got}, &wire.Assignments{Sandboxes: want}) {
			t.Fatalf("step %d: as of %d the host has\n%v, and not\n%v", step, index, got, want)
		}
	}
	if changes < 200 || changes > 900 {
		t.Errorf("%d steps changed the host's assignments; the steps no longer try both", changes)
	}
}
