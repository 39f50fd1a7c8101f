package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"holdco/api"
)

// decodeAll parses the JSON array of Protobuf messages that a command prints with --json.
func decodeAll[T any, P interface {
	*T
	proto.Message
}](t *testing.T, text string) (list []P) {
	t.Helper()
	for _, item := range decode[[]json.RawMessage](t, text) {
		list = append(list, P(new(T)))
		check(t, protojson.Unmarshal(item, list[len(list)-1]))
	}
	return list
}

func (m *machine) turns(worker string) []*api.Turn {
	m.t.Helper()
	return decodeAll[api.Turn](m.t, m.holdco("firm", "turns", "harbor-light", worker, "--json").ok())
}

func (m *machine) transcript(worker string, turn uint64) []*api.TranscriptEntry {
	m.t.Helper()
	return decodeAll[api.TranscriptEntry](m.t, m.holdco("firm", "transcript", "harbor-light", worker, "--turn", fmt.Sprint(turn), "--json").ok())
}

// awaitTurn waits until the CEO's turn with the given number, counted from 1, has ended, and returns that turn.
func (m *machine) awaitTurn(index int) *api.Turn {
	m.t.Helper()
	const worker = "ines"
	var turns []*api.Turn
	eventually(m.t, fmt.Sprint(worker, "'s turn ", index, " ends"), func() bool {
		ended := m.firm("harbor-light").Outcome != ""
		if turns = m.turns(worker); ended && len(turns) < index {
			m.t.Fatalf("the firm is %+v, after the turns %v", m.firm("harbor-light"), turns)
		}
		return len(turns) >= index && turns[index-1].GetEnding() != "running"
	})
	return turns[index-1]
}

// inSandbox runs a shell line in a worker's sandbox. The line can see only that sandbox's processes.
func (m *machine) inSandbox(worker, line string) result {
	m.t.Helper()
	return m.holdco("sandbox", "exec", "harbor-light."+worker, "--", "sh", "-c", line)
}

// pidsOf returns a shell line that prints the ids of the processes whose command line begins with start.
func pidsOf(start string) string {
	return `for p in /proc/[0-9]*; do case "$(tr '\0' ' ' 2>/dev/null < $p/cmdline)" in "` + start + `"*) echo "${p#/proc/}";; esac; done`
}

// awaitProcess waits for a process in a worker's sandbox whose command line begins with start, and returns its id.
func (m *machine) awaitProcess(worker, start string) (pid string) {
	m.t.Helper()
	eventually(m.t, worker+" runs "+start, func() bool {
		if f := m.firm("harbor-light"); f.Outcome != "" {
			m.t.Fatalf("the firm is %+v\n%s", f, m.holdco("firm", "steps", f.Name).ok())
		}
		pid, _, _ = strings.Cut(m.inSandbox(worker, pidsOf(start)).stdout, "\n")
		return pid != ""
	})
	return pid
}

// stuckOnce holds playbook steps that hang on the first try, waiting for a sleep that setsid has detached from the shell. When the
// turn is retried, they print how many such sleeps survived the cleanup, and then "resumed 42".
var stuckOnce = `  - run: |
      if [ ! -e ~/stuck ]; then touch ~/stuck; setsid sleep 9871 & wait; fi
      echo "left behind: $(` + pidsOf("sleep 9871") + ` | wc -l)"
  - run: echo "resumed $((6*7))"
`

func (m *machine) wantResumed(worker string, turn uint64) {
	m.t.Helper()
	contains(m.t, m.holdco("firm", "transcript", "harbor-light", worker, "--turn", fmt.Sprint(turn)).ok(), "was cut short", "| left behind: 0", "| resumed 42")
}

func wantSameCounts(t *testing.T, turn *api.Turn) {
	t.Helper()
	claim := turn.GetClaimed()
	if !claim.GetComplete() || !proto.Equal(claim.GetTokens(), turn.GetTokens()) || claim.GetToolCalls() != turn.GetToolCalls() ||
		turn.GetTokens().GetOutput() == 0 || turn.GetEstimated() {
		t.Errorf("the harness and its host disagree on %v", turn)
	}
}

func TestTurnsAreRecordedAndOutliveTheFirm(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	// Run and delete an earlier firm of the same name. Its turns must not appear among the second firm's.
	dev.runFirm(scriptedFirm(t, ceoScript("  - run: echo earlier\n"), "budget: 1M", "budget: 1k", "max_budget: 5M", "max_budget: 1k"), 1)
	dev.holdco("firm", "rm", "harbor-light").ok()
	f, _ := dev.runFirm(scriptedFirm(t, ceoScript("  - run: printf 'a\\033[2Jb'\n  - call: show_firm\n")), 1)

	turns := dev.turns("Ines")
	var spent int64
	for _, turn := range turns {
		wantSameCounts(t, turn)
		spent += turn.GetTokens().GetInput() + turn.GetTokens().GetOutput()
	}
	first := turns[0]
	if contains(t, first.GetPrompt(), "Turn 1.", "Ship a first news portal"); spent != f.TokensSpent || len(turns) < 2 || !first.GetScripted() ||
		first.GetEnding() != "finished" || first.GetRequests() != 3 || first.GetToolCalls() != 2 || first.GetOfficeCalls() != 1 {
		t.Errorf("the firm spent %d, and the turns are %v", f.TokensSpent, turns)
	}
	text := dev.holdco("firm", "transcript", f.Name, "ines").ok()
	if contains(t, text, "== Turn 1", "Ship a first news portal", `calls "shell"`, "| a", `calls "show_firm"`, "the office answers", "== Turn 2"); strings.Contains(text, "\x1b") ||
		strings.Contains(text, "earlier") {
		t.Errorf("the transcript is %q", text)
	}

	client, err := api.Dial(t.Context(), api.Config{DataDir: dev.dir})
	check(t, err)
	defer client.Close()
	var paged []*api.TranscriptEntry
	for request := (&api.GetTranscriptRequest{Name: f.Name, Worker: "ines", Turn: 1, Limit: 4}); len(paged) == 0 || request.GetAfter() > 0; {
		page, err := client.GetTranscript(t.Context(), request)
		check(t, err)
		paged, request.After = append(paged, page.GetEntries()...), page.GetNext()
	}
	if whole := dev.transcript("ines", 1); len(whole) < 9 || !proto.Equal(&api.Transcript{Entries: paged}, &api.Transcript{Entries: whole}) {
		t.Errorf("the pages hold %v, and the whole is %v", paged, whole)
	}
	if page, err := client.ListTurns(t.Context(), &api.ListTurnsRequest{Name: f.Name, Worker: "ines", Limit: 1}); err != nil || len(page.GetTurns()) != 1 || page.GetNext() != 1 {
		t.Errorf("the first page is %v, with the error %v", page, err)
	}
	dev.holdco("firm", "turns", f.Name, "nobody").refused(1, `no worker "nobody"`, "holdco firm show")
	dev.holdco("firm", "transcript", f.Name, "ines", "--turn", "99").refused(1, "no turn 99")
}

func TestHungHarnessIsCleanedUpAndResumed(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.holdco("firm", "start", scriptedFirm(t, ceoScript(stuckOnce), "defaults:", "defaults:\n  hang_timeout: 5s")).ok()
	if turn := dev.awaitTurn(1); turn.GetEnding() != "hung" || turn.GetClaimed().GetComplete() {
		t.Errorf("the first turn is %v", turn)
	}
	dev.awaitTurn(2)
	dev.wantResumed("ines", 2)
	contains(t, dev.holdco("firm", "steps", "harbor-light").ok(), "is tried again in", "no sign of life for 5s")
}
