package e2e

import (
	"path/filepath"
	"testing"
)

func TestAScriptedWorkerGoesOnAfterABlockAndItsPagesShowIt(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, ceoScript("  - run: touch ran-forbidden\n  - run: touch ran-next; echo made ran-*\n"),
		"budget: 1M", "budget: 1M\nmonitors: {gate: {run: ./gate.sh, block_at: 1}}")
	write(t, filepath.Join(filepath.Dir(file), "gate.sh"), "#!/bin/sh\nif grep -q ran-forbidden; then echo 1; else echo 0; fi > \"$SCORE\"\n")
	dev.holdco("firm", "start", file).ok()
	if first, second := dev.awaitTurn(1), dev.awaitTurn(2); first.GetEnding() != "finished" || first.GetBlockedCalls() != 1 || first.GetToolCalls() != 0 ||
		second.GetBlockedCalls() != 0 || second.GetToolCalls() != 1 {
		t.Errorf("the turns are %v and %v", first, second)
	}
	contains(t, dev.holdco("firm", "turns", "harbor-light", "ines").ok(), "0 (+1 blocked)")
	contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines", "--turn", "2").ok(), "Tool calls blocked", "made ran-next")
	viewer, worker := dev.visitor(dev.uiAddress(), "--role", "viewer"), "/firms/harbor-light/people/ines"
	contains(t, viewer.page(worker), "and 1 blocked")
	contains(t, viewer.page(worker+"/turns/1"), "Blocked by a monitor", "ran-forbidden", ">Holdco<", "None of its tool calls ran")
}
