package spec

import (
	"testing"
	"time"

	"holdco/api"
	"holdco/policy"
)

func TestAGrantOverridesADenialOnlyWhereTheyMeet(t *testing.T) {
	deny := func(site string) *api.Rule { return &api.Rule{Action: "deny", Net: site} }
	for _, c := range []struct {
		grant string
		rules []*api.Rule
		want  bool
	}{
		{"example.com", []*api.Rule{deny("Example.com")}, true},
		{"example.com", []*api.Rule{deny("*")}, true},
		{"example.com", []*api.Rule{deny("other.com"), {Action: "ask", Net: "*"}, {Action: "deny", Exec: "curl"}}, false},
		{"example.com", []*api.Rule{{Action: "allow", Net: "example.com"}, deny("*")}, false},
		{"example.com", []*api.Rule{{Action: "allow", Net: "example.com", Methods: []string{"GET"}}, deny("*")}, true},
		{"example.com", []*api.Rule{{Action: "deny", Net: "example.com", Methods: []string{"POST"}}}, true},
		{"example.com", []*api.Rule{{Action: "deny", Net: "*", Except: []string{"example.com"}}}, false},
		{"example.com:22", []*api.Rule{deny("example.com:443")}, false},
		{"example.com:20-30", []*api.Rule{deny("*:22")}, true},
		{"*.example.com", []*api.Rule{deny("api.example.com")}, true},
		{"*.example.com:22", []*api.Rule{deny("api.example.com:*")}, true},
		{"10.0.0.0/8", []*api.Rule{deny("10.1.2.3")}, true},
		{"10.1.2.3", []*api.Rule{deny("10.0.0.0/8")}, true},
	} {
		if got := OverridesDeny(c.grant, c.rules); got != c.want {
			t.Errorf("%s under %v gives %t", c.grant, c.rules, got)
		}
	}
}

func TestNoGrantPassesAFinalRuleAndNoneCutsOffTheFirm(t *testing.T) {
	firm := &api.FirmSpec{FinalRules: []*api.Rule{{Action: "deny", Net: "*", Except: []string{"pypi.org"}}, {Action: "deny", Exec: "curl"}}}
	p, err := policy.Compile([]policy.Layer{{Name: "final", Rules: FinalRules(firm, "acme", Model{Endpoint: "api.anthropic.com:443"}, nil)},
		{Name: "sandbox", Rules: []*api.Rule{{Action: "allow", Net: "*:*", Grant: true}, {Action: "allow", Exec: "curl"}}}}, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for target, want := range map[policy.Target]string{{Name: "example.com", Port: 443}: "deny", {Name: "example.com", Port: 22}: "deny",
		{Name: "db.corp.internal", Port: 80}: "deny", {Name: "pypi.org", Port: 443}: "allow", {Name: "git.acme.internal", Port: 80}: "allow",
		{Name: "api.anthropic.com", Port: 443}: "allow"} {
		if d, _ := p.Connect(target, time.Time{}); d.Action != want {
			t.Errorf("%v gives %v", target, d)
		}
	}
	if d := p.Exec("/usr/bin/curl", nil, time.Time{}); d.Action != policy.Deny {
		t.Errorf("curl gives %v", d)
	}
	denials := FinalDenialsOf(firm, "acme")
	for resource, want := range map[string]bool{"net:example.com": true, "pods:example.com:22": true, "net:pypi.org": false, "net:*.org": false, "git": false, "drive:board": false} {
		if denials.Covers(resource) != want {
			t.Errorf("whether the rules cover %s is not %t", resource, want)
		}
	}
}
