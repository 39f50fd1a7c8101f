package e2e

import (
	"strings"
	"testing"
)

// These tests check that a worker's own commands can't starve its harness of disk, memory, processes or CPU.

// runHogFirm runs a firm whose CEO takes the given playbook steps, which use up some resource, and returns the file "notes" that
// they write. limits holds the profile's YAML keys that limit that resource.
func (m *machine) runHogFirm(limits, steps string) (notes string) {
	m.t.Helper()
	script := ceoScript(steps + "  - run: office publish_file --file notes --path board/notes\n")
	f, story := m.runFirm(scriptedFirm(m.t, script, "isolation: namespace", "isolation: namespace\n"+limits), 1)
	if turn := m.turns("ines")[0]; f.Outcome != "stalled" || turn.GetEnding() != "finished" {
		m.t.Fatalf("the firm is %+v, and its first turn %v\n%s", f, turn, story)
	}
	return m.holdco("firm", "drive", f.Name, "board/notes").ok()
}

func TestAWorkerThatFillsItsDiskGetsToCleanUp(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--driver", "namespace")
	notes := dev.runHogFirm("  disk: 16MiB", `  - run: head -c 64M /dev/zero > big; head -c 6000 /dev/urandom | base64
  - run: seq 9000 | xargs touch 2>&1 | tail -1
  - run: rm big [0-9]*; echo "cleaned $((6*7))" > notes
`)
	contains(t, notes, "cleaned 42")
	contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines", "--turn", "1").ok(), "error writing", "cannot touch")
}

func TestAWorkersCommandsYieldToItsHarness(t *testing.T) {
	t.Parallel()
	notes := local(t).dev("--driver", "namespace").runHogFirm("", `  - run: |
      processes() { grep processes /proc/$1/limits | tr -s ' ' | cut -d' ' -f4; }
      niceness() { cut -d' ' -f19 /proc/$1/stat; }
      {
        echo "scores" $(cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj)
        echo "nicer $(( $(niceness self) > $(niceness $PPID) ))"
        echo "processes left to the harness $(( $(processes $PPID) - $(processes self) ))"
      } > notes
`)
	contains(t, notes, "scores 300 1000", "nicer 1", "processes left to the harness 128")
}

func TestATurnThatEndsOnAFullDiskIsRemembered(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--driver", "namespace")
	script := ceoScript(`  - run: head -c 64M /dev/zero > big; seq 2000; echo "mark $((6*7))"
`) + `- role: ceo
  mail: {body: Clean up}
  do:
  - run: rm big; echo "remembered $(grep -c 'mark 4[2]' ~/.holdco/conversation.json)"
`
	dev.holdco("firm", "start", scriptedFirm(t, script, "isolation: namespace", "isolation: namespace\n  disk: 16MiB")).ok()
	dev.awaitTurn(1)
	dev.holdco("firm", "mail", "harbor-light", "Clean up").ok()
	eventually(t, "the CEO has cleaned up", func() bool {
		return strings.Contains(dev.holdco("firm", "transcript", "harbor-light", "ines").ok(), "| remembered ")
	})
	contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines").ok(), "| remembered 1")
}
