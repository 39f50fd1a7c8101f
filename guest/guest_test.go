package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"holdco/internal/channel"
)

// The drivers' conformance suite tests init inside real sandboxes. These tests cover the cases that the suite can't reach.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func TestEnvironmentHasEachNameOnce(t *testing.T) {
	t.Setenv("OF_INIT", "private")
	in := &Init{env: []string{"LANG=setup", "A=setup", "B=setup"}}
	env := in.environment(root, "/somewhere", []string{"B=first", "B=own=last", "HOME="})
	for name, want := range map[string][]string{
		"LANG": {"setup"}, "A": {"setup"}, "B": {"own=last"}, "HOME": {""}, "USER": {"root"}, "PWD": {"/somewhere"}, "OF_INIT": nil,
	} {
		var got []string
		for _, pair := range env {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				got = append(got, value)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestBadEnvironmentIsNotShown(t *testing.T) {
	for _, bad := range []string{"hunter2", "=hunter2", "KEY=hunter2\x00"} {
		err := checkEnv([]string{"GOOD=", bad})
		if err == nil || !strings.Contains(err.Error(), "entry 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestFindProgram(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]fs.FileMode{"plain/tool": 0o644, "bin/tool": 0o755, "later/tool": 0o755, "folder/tool/x": 0o755} {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), nil, mode))
	}
	for path, want := range map[string]string{
		"missing:folder:plain:bin:later": dir + "/bin/tool",
		dir + "/later:bin":               dir + "/later/tool",
		"folder:plain":                   dir + "/plain/tool",
		"folder":                         "",
		"":                               "",
	} {
		if got := findProgram("tool", dir, []string{"PATH=" + path}); got != want {
			t.Errorf("PATH=%s gave %q, want %q", path, got, want)
		}
	}
}

func TestImagesOwnAccountsAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "passwd")
	const theirs = "root:x:0:0::/root:/bin/bash\ncoworker:x:7:7::/:/bin/sh"
	check(t, os.WriteFile(path, []byte(theirs), 0o644))
	for range 2 {
		check(t, new(Init).addLines(path, root.passwdLine(), worker.passwdLine()))
	}
	if got, want := contents(t, path), theirs+"\nworker:x:1000:1000:worker:/home/worker:/bin/sh\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailedWriteLeavesTheOldFileAlone(t *testing.T) {
	for name, write := range map[string]func(string, fs.FileMode, io.Reader) error{"nameless": writeFile, "named": writeNamed} {
		dir := t.TempDir()
		path := filepath.Join(dir, "file")
		check(t, write(path, 0o666, strings.NewReader("old")))
		broke := errors.New("it broke")
		if err := write(path, 0o600, io.MultiReader(strings.NewReader("new"), iotest.ErrReader(broke))); !errors.Is(err, broke) {
			t.Errorf("%s: got %v, want the source's error", name, err)
		}
		info, err := os.Stat(path)
		check(t, err)
		if files, _ := os.ReadDir(dir); len(files) != 1 || info.Mode() != 0o666 || contents(t, path) != "old" {
			t.Errorf("%s: the folder has %v, and the file has mode %v and %q", name, files, info.Mode(), contents(t, path))
		}
	}
}

func TestFailedStartSaysWhatToChange(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{
		syscall.ENOENT: "no such interpreter", syscall.EACCES: "workspace-exec", syscall.EAGAIN: "raise pids", syscall.E2BIG: "too long",
	} {
		var said strings.Builder
		status, err := explainStart(channel.Command{Args: []string{"tool\n"}, Stderr: &said}, errno)
		if err != nil || (status == statusNotFound) != (errno == syscall.ENOENT) ||
			!strings.HasPrefix(said.String(), `holdco: "tool\n": `) || !strings.Contains(said.String(), want) {
			t.Errorf("%v gave %d, %v and %q, want %q", errno, status, err, &said, want)
		}
	}
}
