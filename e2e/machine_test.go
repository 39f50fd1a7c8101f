package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/testbin"
)

// This file has the basic helpers, which run commands and check their results.

// waitTimeout limits each wait and each command. It is far longer than anything should take.
var waitTimeout = map[bool]time.Duration{false: 5 * time.Minute, true: 20 * time.Minute}[kvmhost.Inside()]

// machine is where a test runs programs: either this computer, or a network namespace that stands for another computer.
type machine struct {
	t       *testing.T
	address string
	// program is the path of the machine's holdco. If it is empty, the holdco that was built for the tests is used.
	program string
	// env is the whole environment of each program. Nothing else is inherited.
	env []string
	// prefix comes before each command line, and enter runs a function inside the machine's network.
	prefix []string
	enter  func(func())
	attr   *syscall.SysProcAttr
}

func local(t *testing.T) *machine {
	home := t.TempDir()
	// With a higher GOGC, a command ends before its first garbage collection, which saves a quarter of its CPU time.
	return &machine{t: t, address: "127.0.0.1", enter: func(f func()) { f() },
		env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "GOGC=400"}}
}

// with returns a copy of the machine that has extra environment variables.
func (m *machine) with(env ...string) *machine {
	other := *m
	other.env = slices.Concat(m.env, env)
	return &other
}

func (m *machine) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	line := slices.Concat(m.prefix, []string{program}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = m.env, m.attr, 10*time.Second
	return cmd
}

func (m *machine) start(cmd *exec.Cmd) {
	m.t.Helper()
	var err error
	m.enter(func() { err = cmd.Start() })
	check(m.t, err)
}

// result is what a finished command printed, and its exit status.
type result struct {
	t              *testing.T
	line           string
	stdout, stderr string
	status         int
}

func (m *machine) run(stdin, program string, args ...string) result {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := m.command(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	m.start(cmd)
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		m.t.Fatal(err)
	}
	return result{m.t, filepath.Base(program) + " " + strings.Join(args, " "), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (m *machine) holdco(args ...string) result {
	m.t.Helper()
	return m.holdcoWithInput("", args...)
}

// holdcoWithInput runs a holdco command with the given standard input.
func (m *machine) holdcoWithInput(stdin string, args ...string) result {
	m.t.Helper()
	return m.run(stdin, m.holdcoPath(), args...)
}

func (m *machine) holdcoPath() string {
	if m.program != "" {
		return m.program
	}
	return testbin.Holdco(m.t)
}

func (r result) exits(status int) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d\n%s%s", r.line, r.status, status, r.stderr, r.stdout)
	}
	return r
}

// ok requires success, and returns the output.
func (r result) ok() string {
	r.t.Helper()
	return strings.TrimSpace(r.exits(0).stdout)
}

// refused requires that the command exited with status, and printed only one error message, which has each of parts in order.
func (r result) refused(status int, parts ...string) {
	r.t.Helper()
	r.exits(status)
	if messages := strings.Count("\n"+r.stderr, "\nholdco: "); messages != 1 || !strings.HasPrefix(r.stderr, "holdco: ") || r.stdout != "" {
		r.t.Fatalf("%s: want one message and no other output, got\n%s%s", r.line, r.stderr, r.stdout)
	}
	contains(r.t, r.stderr, parts...)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// contains requires text to have each of parts, in order.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

// eventually polls until holds returns true, and fails the test after waitTimeout.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(min(20*time.Millisecond+time.Since(start)/5, 5*time.Second)) {
		if time.Since(start) > waitTimeout {
			t.Fatal("this never happened: " + what)
		}
	}
}

// write writes a file, and returns its path. Unless name is absolute, the file goes in a new temporary folder.
func write(t *testing.T, name, content string) string {
	t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(t.TempDir(), name)
	}
	check(t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	check(t, err)
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
