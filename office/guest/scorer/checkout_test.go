package scorer

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
)

func TestAShallowHistoryIsCheckedOutWithItsLog(t *testing.T) {
	shell := func(dir, script string) []byte {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Stderr = dir, t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		return out
	}
	source, folder := t.TempDir(), t.TempDir()
	commit := shell(source, `git init -q; for n in 1 2; do echo $n >a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm $n; done
		git rev-parse HEAD | tee .git/shallow; git update-ref refs/holdco/shallow/$(cat .git/shallow) HEAD`)
	if err := checkOut(folder, strings.TrimSpace(string(commit)), bytes.NewReader(shell(source, "git bundle create -q - --all"))); err != nil {
		t.Fatal(err)
	}
	if got := string(shell(folder, "git log --format=%s; cat a")); got != "2\n2\n" {
		t.Errorf("the log and the file are %q", got)
	}
}
