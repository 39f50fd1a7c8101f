package office_test

import (
	"testing"

	"holdco/api"
	"holdco/office"
	"holdco/policy"
)

func TestAWildcardGrantLeavesADeniedHostShut(t *testing.T) {
	s := &story{t: t}
	s.expect("staff {}", "",
		"operator {final: [{id: f1, action: deny, net: evil.example}]}", "",
		`tomas request_access {resource: "net:*.example:8443", reason: Feeds.}`, "Filed R1",
		"noor decide_access {request: R1, decision: grant}", "granted")
	var own []*api.Rule
	for _, sandbox := range office.WantedSandboxes(s, s.Now) {
		if sandbox.Name == "tomas" {
			own = sandbox.Rules
		}
	}
	p, err := policy.Compile([]policy.Layer{{Name: "final", Rules: s.Final}, {Name: "sandbox", Rules: own}}, policy.Options{Ask: true})
	s.check(err)
	if denied, other := p.Net("evil.example", 8443, "", "", s.Now), p.Net("feeds.example", 8443, "", "", s.Now); denied.Rule != "f1" || other.Action != policy.Allow {
		t.Errorf("the denied host gets %v, and another %v", denied, other)
	}
}
