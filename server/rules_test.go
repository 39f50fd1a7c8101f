package server

import (
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/policy"
)

func TestAnExceptionPassesOnlyTheRuleThatAsked(t *testing.T) {
	ask := &api.Rule{Id: "asks", Action: "ask", Net: "*.example"}
	deny := &api.Rule{Id: "denies", Action: "deny", Net: "feeds.example"}
	for name, c := range map[string]struct {
		final    []*api.Rule
		to, want string
	}{
		"answered":                 {[]*api.Rule{ask}, "asks", policy.Allow},
		"denied since":             {[]*api.Rule{deny, ask}, "asks", policy.Deny},
		"asked by another rule":    {[]*api.Rule{ask}, "removed", policy.Ask},
		"aimed at one that denies": {[]*api.Rule{deny}, "denies", policy.Deny},
	} {
		layer := withExceptions(&wire.Layer{Rules: c.final}, []*wire.Exception{{To: c.to, Rule: &api.Rule{Action: "allow", Net: "feeds.example"}}})
		p, err := policy.Compile([]policy.Layer{{Name: finalLayer, Rules: layer.GetRules()}}, policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if d := p.Net("feeds.example", 443, "", "", time.Now()); d.Action != c.want {
			t.Errorf("%s: %+v", name, d)
		}
	}
}
