package policy_test

import (
	"net/netip"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/policy"
)

func TestAGrantOpensNoPortOfADeniedHost(t *testing.T) {
	grant := func(net string) *api.Rule { return &api.Rule{Action: policy.Allow, Net: net, Grant: true} }
	deny := func(net string, except ...string) *api.Rule {
		return &api.Rule{Action: policy.Deny, Net: net, Except: except}
	}
	ending := func(in time.Duration) *api.Rule {
		return &api.Rule{Action: policy.Deny, Net: "a.x", ExpiresAt: timestamppb.New(epoch.Add(in))}
	}
	target := policy.Target{Name: "a.x", Addr: netip.MustParseAddr("203.0.113.7"), Port: 8443}
	for _, c := range []struct {
		want  string
		rules []*api.Rule
	}{
		{policy.Deny, []*api.Rule{deny("a.x"), grant("*.x:8443")}},
		{policy.Deny, []*api.Rule{deny("a.x"), grant("a.x:8443")}}, // a grant made before the denial was added
		{policy.Deny, []*api.Rule{deny("*.x"), grant("*:*")}},
		{policy.Deny, []*api.Rule{deny("a.x"), grant("203.0.113.0/24:8000-9000")}},
		{policy.Deny, []*api.Rule{deny("203.0.113.7"), grant("a.x:8443")}},
		{policy.Deny, []*api.Rule{ending(time.Second), grant("*.x:8443")}},

		{policy.Allow, []*api.Rule{ending(0), grant("*.x:8443")}},
		{policy.Allow, []*api.Rule{deny("b.x"), grant("*.x:8443")}},
		{policy.Allow, []*api.Rule{deny("a.x:443"), grant("*.x:8443")}},
		{policy.Allow, []*api.Rule{deny("*.x", "a.x:8443"), grant("*.x:8443")}},
		{policy.Allow, []*api.Rule{{Action: policy.Deny, Net: "a.x", Paths: []string{"/admin"}}, grant("*.x:8443")}},
		{policy.Allow, []*api.Rule{grant("*.x:8443"), deny("a.x")}},
		{policy.Allow, []*api.Rule{deny("a.x"), grant("*:*"), {Action: policy.Allow, Net: "a.x:8443"}}}, // only grants are restricted, not ordinary allow rules
	} {
		p := must(policy.Compile([]policy.Layer{{Name: "all", Rules: c.rules}}, policy.Options{Ask: true}))
		if d, _ := p.Connect(target, epoch); d.Action != c.want {
			t.Errorf("%v gives %v", c.rules, d)
		}
	}
	admin := &api.Rule{Action: policy.Deny, Net: "a.x", Paths: []string{"/admin/**"}}
	for path, want := range map[string]string{"/admin/users": policy.Deny, "/news": policy.Allow} {
		if d := compiled(admin, grant("*.x:8443")).Net("a.x", 8443, "GET", path, epoch); d.Action != want {
			t.Errorf("with /admin denied, %s gives %v", path, d)
		}
	}
	if d := compiled(deny("a.x"), grant("*.x:8443")).Lookup("a.x", epoch); d.Action != policy.Deny {
		t.Errorf("its name can be looked up: %v", d)
	}
}
