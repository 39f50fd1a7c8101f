package builtin

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// result runs one tool call, and returns the text that the model would get.
func (r *rig) result(name, arguments string) string {
	c := call{Name: name, args: []byte(arguments)}
	r.runCall(r.t.Context(), r.turn, false, &c)
	return c.Result
}

func TestShell(t *testing.T) {
	r := newRig(t, routes[0])
	want(t, r.result("shell", `{"command": "echo $((6*7)) >&2"}`), "42")
	want(t, r.result("shell", `{"command": "exit $((1+2))"}`), "Error: exit status 3")
	want(t, r.result("shell", `{"command": "sleep 600", "seconds": "0.05"}`), "Error: stopped at the time limit of 50ms")
	want(t, r.result("shell", `{"command": 5}`), "Error: the arguments don't fit")
	want(t, r.result("shell", `{}`), "Error: give command")
	if len(r.reported) != 4 {
		t.Errorf("the office was told of the failures %v", r.reported)
	}
	long := r.result("shell", `{"command": "seq 1000001 1100000"}`)
	want(t, long, "1000002\n", "1099999\n")
	if len(long) > maxOutput+100 {
		t.Errorf("the result has %d bytes", len(long))
	}

	r.blocked = "Holdco blocked registry.example"
	want(t, r.result("shell", `{"command": "false"}`), r.blocked)
	r.turn.ShellSeconds = 0.05
	want(t, r.result("shell", `{"command": "sleep 600", "seconds": 900}`), "time limit of 50ms")
}

func TestTheShellIsBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("this machine has no bash")
	}
	want(t, newRig(t, routes[0]).result("shell", `{"command": "mkdir {a,b} && [[ -d b ]] && source /dev/null && echo fine"}`), "fine")
}

func TestAWorkerWithNoShellHasOnlyTheOfficesTools(t *testing.T) {
	r := newRig(t, routes[0])
	r.turn.Shell = false
	r.mustRun("Work.", runs("true"), calls("write_file", `{"path": "a", "content": ""}`), done)
	want(t, r.last(), "the office heard shell", "the office heard write_file")
	wantNot(t, r.last(), "Run a command", "edit_file")
}

func TestFileTools(t *testing.T) {
	r := newRig(t, routes[0])
	writeTestFile(t, filepath.Join(r.Workspace, "windows.txt"), "one\r\ntwo\r\ncaf\xe9\r\n")
	writeTestFile(t, filepath.Join(r.Workspace, "binary"), "\x00\x01")
	writeTestFile(t, filepath.Join(r.Workspace, "long"), strings.Repeat(strings.Repeat("x", 99)+"\n", 1000))
	if err := syscall.Mkfifo(filepath.Join(r.Workspace, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"write_file", `{"path": "site/index.html", "content": "a\nb\na\n"}`, "Wrote 6 bytes"},
		{"write_file", `{"path": "site/index.html", "text": "lost"}`, "Error: give the file's content"},
		{"read_file", `{"path": "site/index.html"}`, "1\ta\n2\tb\n3\ta\n"},
		{"read_file", `{"path": "site/index.html", "offset": "2", "limit": 1}`, "2\tb\n[There is more, from offset 3.]"},
		{"read_file", `{"path": "site/index.html", "offset": 9, "limit": null}`, "[The file has 3 lines.]"},
		{"edit_file", `{"path": "site/index.html", "old_text": "a", "new_text": "c"}`, "2 times"},
		{"edit_file", `{"path": "site/index.html", "old_text": "z", "new_text": "c"}`, "Error: old_text is not in"},
		{"edit_file", `{"path": "site/index.html", "old_text": "b"}`, "nothing was changed"},
		{"edit_file", `{"path": "site/index.html", "old_text": "b\n", "new_text": ""}`, "Replaced 1"},
		{"edit_file", `{"path": "site/index.html", "old_text": "a", "new_text": "$1", "replace_all": "true"}`, "Replaced 2"},
		{"read_file", `{"path": "site/index.html"}`, "1\t$1\n2\t$1\n"},
		{"edit_file", `{"path": "windows.txt", "old_text": "one\ntwo", "new_text": "1\n2"}`, "Replaced 1"},
		{"write_file", `{"path": "~/notes", "content": ""}`, filepath.Join(r.Home, "notes")},
		{"read_file", `{"path": "long"}`, "[There is more, from offset 318.]"},
		{"read_file", `{"path": "board/pack.md"}`, "fetch_file"},
		{"read_file", `{"path": "binary"}`, "is not text"},
		{"read_file", `{"path": "pipe"}`, "special file"},
		{"write_file", `{"path": "site", "content": ""}`, "is a folder"},
	} {
		want(t, r.result(c[0], c[1]), c[2])
	}
	if edited, _ := os.ReadFile(filepath.Join(r.Workspace, "windows.txt")); string(edited) != "1\r\n2\r\ncaf\xe9\r\n" {
		t.Errorf("an edit changed the rest of a file: %q", edited)
	}
}
