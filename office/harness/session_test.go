package harness

import (
	"os"
	"os/exec"
	"testing"

	"github.com/google/uuid"
)

func TestRollBackReturnsToBeforeTheTurnsFirstAttempt(t *testing.T) {
	w, session := Worker{Home: t.TempDir()}, uuid.NewString()
	file := ".claude/projects/workspace/" + session + ".jsonl"
	write := func(name, text string) {
		if err := w.WriteFile(name, text); err != nil {
			t.Fatal(err)
		}
	}
	p := &program{dialect: &claudeCode{}, worker: w}
	write(sessionFile, session)
	write(file, "one\n")
	p.markTurn()
	write(file, "one\ntwo, which failed\n")
	p.markTurn()
	write(file, "one\ntwo, which failed\ntwo, which was refused\n")
	if err := p.rollBack(); err != nil {
		t.Fatal(err)
	}
	if kept, _ := os.ReadFile(w.find(file)); string(kept) != "one\n" || w.session() != session {
		t.Errorf("the conversation %q holds %q", w.session(), kept)
	}

	write(file, "")
	p.markTurn()
	write(file, "a first turn, which was refused\n")
	if err := p.rollBack(); err != nil || w.session() != "" {
		t.Errorf("with nothing to keep, the conversation is %q (%v)", w.session(), err)
	}
}

func TestOneFailedStartCostsNoConversation(t *testing.T) {
	const id = "0b0e5d6e-7c1f-4a52-9d38-2f4b8a6c1e77"
	w := Worker{Home: t.TempDir()}
	if err := w.WriteFile(sessionFile, id); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{id, id, ""} {
		p := &program{worker: w, cmd: exec.Command("false")}
		_ = p.cmd.Run() // It fails, as a program does that can't start.
		if p.forgetIfDamaged(&hearing{}); w.session() != want {
			t.Fatalf("after %d failed starts, the conversation is %q", i+1, w.session())
		}
	}
}
