package main

import (
	"strings"
	"testing"

	"holdco/api"
)

func TestVerifyNamesTheSweepOfEachImportedChain(t *testing.T) {
	var out strings.Builder
	cmd := wholeTree()
	cmd.SetOut(&out)
	err := showChains(cmd, &api.VerifyEventsResponse{Chains: []*api.Chain{
		{Host: "vm@far", Events: 1, Gaps: []string{"after 7"}, Imported: &api.ImportedChain{Sweep: "whole", LeftOut: 2, Stretches: 1}},
		{Host: "vm@far", Problem: "an event was changed", Imported: &api.ImportedChain{Sweep: "broken"}},
	}})
	if err == nil || err.Error() != "the record of vm@far (sweep broken) is not intact: an event was changed" {
		t.Errorf("the error is %v", err)
	}
	for _, want := range []string{"\nvm@far (sweep broken) ", "A gap on vm@far (sweep whole), after 7", "2 events, in 1 stretch."} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
