//go:build linux

package localrun

import (
	"testing"
	"time"

	"holdco/agent"
	"holdco/api"
	"holdco/policy"
)

func TestARunThatCannotReadItsClustersRulesHasNoNetwork(t *testing.T) {
	profile := &api.Profile{Rules: []*api.Rule{{Action: policy.Allow, Net: "example.com"}}}
	for unreachable, want := range map[bool]string{false: policy.Allow, true: policy.Deny} {
		sent, err := (&Runner{sandbox: agent.Throwaway{Profile: profile}, unreachable: unreachable}).layers(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var layers []policy.Layer
		for _, layer := range sent {
			layers = append(layers, policy.Layer{Name: layer.GetName(), Rules: layer.GetRules()})
		}
		p, err := policy.Compile(layers, policy.Options{})
		if d := p.Net("example.com", 443, "", "", time.Now()); err != nil || d.Action != want {
			t.Errorf("unreachable %v: %v, %v", unreachable, d, err)
		}
	}
}
