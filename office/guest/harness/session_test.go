package harness

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

func TestEachHarnessHasARowAndAnAdapter(t *testing.T) {
	rows := models.HarnessNames(func(h models.Harness) bool { return h.Name != models.Builtin })
	slices.Sort(rows)
	if registered := slices.Sorted(maps.Keys(adapters)); !slices.Equal(registered, rows) {
		t.Errorf("models.Harnesses has %v, and the adapters are %v", rows, registered)
	}
}

func TestRollBackReturnsToBeforeTheTurnsFirstAttempt(t *testing.T) {
	w, session := Worker{Home: t.TempDir()}, uuid.NewString()
	file := ".claude/projects/workspace/" + session + ".jsonl"
	write := func(name, text string) {
		if err := w.WriteFile(name, text); err != nil {
			t.Fatal(err)
		}
	}
	p := &program{adapter: &claudeCode{}, worker: w}
	write(sessionFile, session)
	write(file, "one\n")
	p.markTurn()
	write(file, "one\ntwo, which failed\n")
	p.markTurn()
	write(file, "one\ntwo, which failed\ntwo, which was refused\n")
	if err := p.rollBack(); err != nil {
		t.Fatal(err)
	}
	if kept, _ := os.ReadFile(w.find(file)); string(kept) != "one\n" || w.sessionIn(sessionFile) != session {
		t.Errorf("the conversation %q holds %q", w.sessionIn(sessionFile), kept)
	}

	write(file, "")
	p.markTurn()
	write(file, "a first turn, which was refused\n")
	if err := p.rollBack(); err != nil || w.sessionIn(sessionFile) != "" {
		t.Errorf("with nothing to keep, the conversation is %q (%v)", w.sessionIn(sessionFile), err)
	}
}

// fakeClaude is a script that stands in for Claude Code, and appends each prompt to its conversation's file. It fails to start while a
// file named "broken" exists, or if that conversation contains the word "damaged".
const fakeClaude = `#!/bin/sh
while [ "$1" != --resume ] && [ "$1" != --session-id ]; do shift; done
file=.claude/projects/workspace/$2.jsonl
if [ -e broken ] || grep -qs damaged "$file"; then exit 1; fi
mkdir -p .claude/projects/workspace
grep -m 1 '"user"' >> "$file"
echo '{"type":"system","subtype":"init"}'
echo '{"type":"result","subtype":"success"}'
`

func TestAConversationIsGivenUpOnlyIfItStopsTheProgram(t *testing.T) {
	home := t.TempDir()
	w := Worker{Home: home, Workspace: home, Scratch: home, Report: func(harnessrpc.Report) {}}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.WriteFile(filepath.Join(home, "claude"), []byte(fakeClaude), 0o755))
	t.Setenv("PATH", home+":"+os.Getenv("PATH"))
	try := func(prompt string) error {
		turn := harnessrpc.Turn{Harness: models.ClaudeCode, Prompt: prompt}
		p, err := w.start(turn)
		check(err)
		defer p.stop()
		_, err = p.runTurn(t.Context(), turn)
		return err
	}
	file := func() string { return w.find((&claudeCode{}).conversationGlob(w.sessionIn(sessionFile))) }
	conversation := func() string {
		text, err := os.ReadFile(file())
		check(err)
		return string(text)
	}
	check(try("first"))

	for _, failures := range []int{1, maxFailedStarts - 1, maxFailedStarts + 1, maxFailedStarts + 2} {
		check(w.WriteFile("broken", ""))
		for range failures {
			if try("unheard") == nil {
				t.Fatal("a broken program played its turn")
			}
		}
		check(os.Remove(filepath.Join(home, "broken")))
		check(try("next"))
		if text := conversation(); !strings.Contains(text, "first") || strings.Contains(text, "could not be loaded") {
			t.Fatalf("after %d failed starts, the conversation is %s", failures, text)
		}
	}

	check(os.WriteFile(file(), []byte(`{"type":"damaged"}`), 0o644))
	for i := 1; i <= maxFailedStarts; i++ {
		if err := try("unheard"); err == nil || strings.Contains(err.Error(), "without its conversation") != (i == maxFailedStarts) {
			t.Fatalf("start %d gives %v", i, err)
		}
	}
	check(try("afresh"))
	check(try("later"))
	if text := conversation(); strings.Count(text, "could not be loaded") != 1 || !strings.Contains(text, "afresh") || !strings.Contains(text, "later") {
		t.Errorf("the new conversation is %s", text)
	}

	check(os.WriteFile(file(), []byte("overwritten"), 0o644))
	check(try("at once"))
	if text := conversation(); !strings.Contains(text, "could not be loaded") || strings.Contains(text, "overwritten") {
		t.Errorf("after its file was overwritten, the conversation is %s", text)
	}
}
