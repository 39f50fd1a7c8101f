package e2e

import (
	"testing"
)

// hogFirm runs a firm whose CEO takes these steps, and returns the file that it then publishes. The limits bound each load.
func (m *machine) hogFirm(limits, steps string) (notes string) {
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
	notes := dev.hogFirm("  disk: 16MiB", `  - run: head -c 64M /dev/zero > big; head -c 6000 /dev/urandom | base64
  - run: seq 9000 | xargs touch 2>&1 | tail -1
  - run: rm big [0-9]*; echo "cleaned $((6*7))" > notes
`)
	contains(t, notes, "cleaned 42")
	contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines", "--turn", "1").ok(), "error writing", "cannot touch")
}

func TestAWorkersCommandsYieldToItsHarness(t *testing.T) {
	t.Parallel()
	notes := local(t).dev("--driver", "namespace").hogFirm("  extends: "+write(t, "few.yaml", "pids: 200\n"), `  - run: |
      for p in 1 $PPID $$; do echo "score $(cat /proc/$p/oom_score_adj)"; done > scores
      echo "nicer by $(( $(nice) - $(cut -d' ' -f19 /proc/$PPID/stat) > 0 ))" >> scores
      sh -c 'i=0; while [ $i -lt 400 ]; do sleep 600 & echo $! >> sleepers; i=$((i+1)); done' >/dev/null 2>errors; true
  - run: 'while read pid; do kill $pid; done < sleepers'
  - run: 'until cat scores errors > notes; do :; done'
`)
	contains(t, notes, "score 300\nscore 1000\nnicer by 1", "fork")
}
