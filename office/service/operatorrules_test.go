package service_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
	"holdco/policy"
)

// sandboxRules returns the operator's rules that a host is sent for one of its sandboxes.
func (h host) sandboxRules(name string) (rules []*api.Rule) {
	for _, a := range h.Assignments().GetSandboxes() {
		for _, layer := range a.GetLayers() {
			if a.GetSandbox().GetInfo().GetName() == name && layer.GetName() == "sandbox" {
				rules = append(rules, layer.GetRules()...)
			}
		}
	}
	return rules
}

func wantRules(t *testing.T, when string, rules []*api.Rule, want ...string) {
	t.Helper()
	var got []string
	for _, r := range rules {
		got = append(got, policy.Describe(r))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s, the rules are %q, and not %q", when, got, want)
	}
}

// followAssignments makes a fake host confirm each new set of assignments, and report as gone each sandbox that it is told to remove.
func (h host) followAssignments(t *testing.T) {
	stream := must(h.Nodes.Watch(t.Context(), &emptypb.Empty{}))
	go func() {
		for assignments, err := stream.Recv(); err == nil; assignments, err = stream.Recv() {
			// Errors are ignored here: if Renew or Report fails, the test's call that waits for it never succeeds.
			_, _ = h.Nodes.Renew(t.Context(), &wire.RenewRequest{Applied: assignments.GetIndex(), Digest: assignments.GetDigest()})
			for _, a := range assignments.GetSandboxes() {
				if info := a.GetSandbox().GetInfo(); info.GetState() == wire.Deleting || info.GetState() == wire.Moving {
					_, _ = h.Nodes.Report(t.Context(), &wire.ReportRequest{Sandbox: wire.PlacementOf(info), State: wire.Gone})
				}
			}
		}
	}()
}

func TestTheOperatorsRulesFollowAFirmsSandbox(t *testing.T) {
	t.Parallel()
	c, ctx, acme := startUpgraded(t), t.Context(), &api.Name{Name: "acme"}
	a := c.join("a")
	a.followAssignments(t)
	must(c.StartFirm(ctx, specfile.Demo("acme")))
	first := c.placed("acme.git", "a")
	add := func(action, net string, end *timestamppb.Timestamp) *api.Name {
		rule := &api.LayerRule{Layer: "sandbox", Target: "acme.git", Rule: &api.Rule{Action: action, Net: net, ExpiresAt: end}}
		return &api.Name{Name: must(c.AddRule(ctx, rule)).GetRule().GetId()}
	}
	end := timestamppb.New(time.Now().Add(time.Hour))
	add("deny", "*.x", end)
	add("allow", "open.x", end)
	lifted, revoked := add("deny", "lifted.y", nil), add("allow", "revoked.y", nil)
	must(c.TakeCheckpoint(ctx, &api.TakeCheckpointRequest{Name: "acme"}))
	must(c.DeleteRule(ctx, lifted))
	must(c.DeleteRule(ctx, revoked))
	add("deny", "later.y", nil)
	add("allow", "later.z", nil)
	own := []string{"allow net later.z", "deny net later.y", "allow net open.x", "deny net *.x"}

	must(a.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: first, State: wire.Failed}))
	if next := c.placed("acme.git", "a"); next.Key() == first.Key() {
		t.Fatal("the sandbox was not replaced")
	}
	wantRules(t, "once it is replaced", a.sandboxRules("acme.git"), own...)

	must(c.CancelFirm(ctx, acme))
	must(0, c.State().Until(ctx, func(view *fsm.View) (bool, error) {
		return fsm.Get[*officerpc.Head](view, "acme").GetArchive() != nil, nil
	}))
	must(c.ForkFirm(ctx, &api.ForkFirmRequest{Name: "acme", At: "last", Fork: "twin"}))
	c.placed("twin.git", "a")
	inherited := a.sandboxRules("twin.git")
	wantRules(t, "in a fork", inherited, "deny net later.y", "deny net lifted.y", "allow net open.x", "deny net *.x")
	if allowed, denied := inherited[2].GetExpiresAt().AsTime(), inherited[3].GetExpiresAt().AsTime(); !allowed.Equal(end.AsTime()) || !denied.After(end.AsTime()) {
		t.Errorf("of two rules that ended at %s, the fork's permission ends at %s and its denial at %s", end.AsTime(), allowed, denied)
	}
	c.remove("twin")

	must(c.Assign(ctx, &api.AssignRequest{Name: "acme", Title: "More", Details: "Go on."}))
	c.placed("acme.git", "a")
	wantRules(t, "once the firm is brought back", a.sandboxRules("acme.git"), own...)

	c.remove("acme")
	for _, r := range must(c.ListRules(ctx, &emptypb.Empty{})).GetRules() {
		firm, _, _ := strings.Cut(r.GetTarget(), ".")
		t.Errorf("the rule %v outlasts the firm %s", r.GetRule(), firm)
	}
}
