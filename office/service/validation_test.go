package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/specfile"
)

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), part) {
		t.Errorf("want a refusal with %q, and got %v", part, err)
	}
}

func (c cluster) dryRun(spec *api.SweepSpec) error {
	spec.Name, spec.Repeats, spec.Parallel = "trial", 1, 1
	_, err := c.RunSweep(c.T.Context(), &api.RunSweepRequest{Sweep: spec, DryRun: true})
	return err
}

func TestTheAPIRefusesPricesThatCapNothing(t *testing.T) {
	c, spec := start(t), specfile.Demo("acme")
	prices := map[string]*api.Price{spec.GetDefaults().GetModel(): {Input: 3}}
	wantRefusal(t, c.dryRun(&api.SweepSpec{Prices: prices, Cells: []*api.CellSpec{{Firm: spec}}}), "output is 0 or missing")
	spec.Prices = prices
	_, err := c.StartFirm(t.Context(), spec)
	wantRefusal(t, err, "output is 0 or missing")
}

func TestTheAPIMendsOrRefusesARuleThatMatchesNothing(t *testing.T) {
	c, ctx := start(t), t.Context()
	add := func(r *api.Rule) (*api.LayerRule, error) {
		return c.AddRule(ctx, &api.LayerRule{Layer: "final", Rule: r})
	}
	if r := must(add(&api.Rule{Action: "deny", Exec: "npm\n", Args: "^publish\n"})).GetRule(); r.GetExec() != "npm" || r.GetArgs() != "^publish" {
		t.Errorf("the rule is stored as %v", r)
	}
	_, err := add(&api.Rule{Action: "deny", Exec: "npm", ExpiresAt: &timestamppb.Timestamp{Seconds: 1}})
	wantRefusal(t, err, "expired already")

	dead, spec := []*api.Rule{{Action: "deny", Exec: "n\u200bpm"}}, specfile.Demo("acme")
	spec.Defaults.Rules = dead
	_, added := add(dead[0])
	_, applied := c.ApplyProfile(ctx, &api.Profile{Name: "p", Rules: dead})
	_, created := c.CreateSandbox(ctx, &api.CreateSandboxRequest{Name: "s", Profile: &api.Profile{Rules: dead}})
	_, started := c.StartFirm(ctx, spec)
	for _, err := range []error{added, applied, created, started} {
		wantRefusal(t, err, "U+200B")
	}
}

func TestAnAgentIsSentTidyRules(t *testing.T) {
	c := start(t)
	a := c.join("a")
	must(c.CreateSandbox(t.Context(), &api.CreateSandboxRequest{Name: "s", Profile: &api.Profile{Isolation: "namespace",
		Rules: []*api.Rule{{Action: "deny", Net: "a.com", Paths: []string{"/admin\n"}}}}}))
	c.placed("s", "a")
	var paths []string
	for _, layer := range a.Assignments().GetSandboxes()[0].GetLayers() {
		for _, r := range layer.GetRules() {
			paths = append(paths, r.GetPaths()...)
		}
	}
	if !slices.Equal(paths, []string{"/admin"}) {
		t.Errorf("the host gets the paths %q", paths)
	}
}

func TestTheAPIRefusesASweepThatCostsFarMoreThanItsSize(t *testing.T) {
	c := start(t)
	wantRefusal(t, c.dryRun(&api.SweepSpec{Cells: slices.Repeat([]*api.CellSpec{{}}, 100_000)}), "from 1 to 500 cells")

	spec := &api.SweepSpec{Factors: []string{"n"}}
	for i := range 20 {
		firm := specfile.Demo("acme")
		firm.Defaults.Model = "playbook/./own.yaml"
		firm.Playbooks = map[string]string{"./own.yaml": "rules: [{mail: {}, do: [&s {run: " + strings.Repeat("x", 100_000) + "}" + strings.Repeat(", *s", 18) + "]}]"}
		spec.Cells = append(spec.Cells, &api.CellSpec{Factors: map[string]string{"n": fmt.Sprint(i)}, Firm: firm})
	}
	wantRefusal(t, c.dryRun(spec), "over the limit of 32 MiB")
}
