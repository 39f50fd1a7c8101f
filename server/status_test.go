package server

import (
	"testing"

	"holdco/api"
)

func TestAnAddressThatTwoNodesShareIsNotATarget(t *testing.T) {
	var targets []*api.Target
	for _, address := range []string{"127.0.0.1:7480", "10.0.0.2:7480", "127.0.0.1:7480"} {
		targets = append(targets, &api.Target{Targets: []string{address}})
	}
	if got := dropSharedAddresses(targets); len(got) != 1 || got[0].GetTargets()[0] != "10.0.0.2:7480" {
		t.Errorf("the targets are %v", got)
	}
}
