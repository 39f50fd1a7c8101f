package drivertest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/channel"
)

// HelperPath is where InstallHelper puts the test binary.
const HelperPath = channel.Workspace + "/.helper"

// Sandbox is a running sandbox with an open channel.
type Sandbox struct {
	*Bench
	Dir      string
	Instance driver.Instance
	Client   *channel.Client

	root bool
}

// NewDir returns a path for a sandbox's folder, and destroys any sandbox there when t ends. The path is too long for a Unix socket's
// address on purpose, since drivers must cope with that.
func (b *Bench) NewDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long ", 24)+"name")
	t.Cleanup(func() {
		if err := b.Driver.Destroy(context.Background(), dir); err != nil {
			t.Error("Destroy:", err)
		}
	})
	return dir
}

func (b *Bench) spec(dir string, p *api.Profile) driver.Spec {
	return driver.Spec{Dir: dir, Profile: p, Image: b.subject.Image, Builtin: b.builtin}
}

// Start starts a sandbox that lasts as long as t. It cancels the context of Driver.Start at once, which the sandbox must survive.
func (b *Bench) Start(t *testing.T, p *api.Profile) *Sandbox {
	t.Helper()
	return b.startIn(t, b.NewDir(t), p)
}

func (b *Bench) startIn(t *testing.T, dir string, p *api.Profile) *Sandbox {
	t.Helper()
	ctx, cancel := context.WithCancel(b.Context(t))
	defer cancel()
	instance, err := b.Driver.Start(ctx, b.spec(dir, p))
	must(t, err)
	cancel()
	return b.open(t, dir, instance)
}

func (b *Bench) open(t *testing.T, dir string, instance driver.Instance) *Sandbox {
	t.Helper()
	t.Cleanup(func() { instance.Close() })
	sb := &Sandbox{Bench: b, Dir: dir, Instance: instance}
	sb.Client = sb.connect(t)
	return sb
}

func (sb *Sandbox) connect(t *testing.T) *channel.Client {
	t.Helper()
	client, err := driver.Connect(sb.Context(t), sb.Instance)
	if err != nil {
		t.Fatal(err, "\n", sb.Instance.Err())
	}
	t.Cleanup(func() { client.Close() })
	return client
}

// AsRoot returns the same sandbox, on which Exec, Try, Sh, Expect and Refuses run as root.
func (sb Sandbox) AsRoot() *Sandbox {
	sb.root = true
	return &sb
}

// Exec returns a command's status, and its output and errors together.
func (sb *Sandbox) Exec(t *testing.T, cmd channel.Command) (int, string) {
	t.Helper()
	var out strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Root = &out, &out, sb.root
	status, err := sb.Client.Run(sb.Context(t), cmd)
	if err != nil {
		t.Fatalf("running %q: %v\n%s\n%v", cmd.Args, err, &out, sb.Instance.Err())
	}
	return status, strings.TrimSpace(out.String())
}

// exits runs a command, and checks that it exits with status and that its output contains the argument says.
func (sb *Sandbox) exits(t *testing.T, cmd channel.Command, status int, says string) {
	t.Helper()
	if got, out := sb.Exec(t, cmd); got != status || !strings.Contains(out, says) {
		t.Errorf("%q gave %d and %q, want %d and %q", cmd.Args, got, out, status, says)
	}
}

// Try is Exec for a line of shell.
func (sb *Sandbox) Try(t *testing.T, script string) (int, string) {
	t.Helper()
	return sb.Exec(t, shell(script))
}

// Sh returns the output of a line of shell that must succeed.
func (sb *Sandbox) Sh(t *testing.T, script string) string {
	t.Helper()
	status, out := sb.Try(t, script)
	if status != 0 {
		t.Fatalf("%s\nended with status %d: %s", script, status, out)
	}
	return out
}

// Expect checks the output of a line of shell that must succeed.
func (sb *Sandbox) Expect(t *testing.T, script, want string) {
	t.Helper()
	if got := sb.Sh(t, script); got != want {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

// Refuses checks that a line of shell fails, and that its output contains the argument why, ignoring case.
func (sb *Sandbox) Refuses(t *testing.T, script, why string) {
	t.Helper()
	if status, out := sb.Try(t, script); status == 0 || !strings.Contains(strings.ToLower(out), strings.ToLower(why)) {
		t.Errorf("%s\nended with status %d and %q, want a failure with %q", script, status, out, why)
	}
}

// InstallHelper copies the test binary to HelperPath. The profile must permit workspace-exec.
func (sb *Sandbox) InstallHelper(t *testing.T) {
	t.Helper()
	self, err := os.Open("/proc/self/exe")
	must(t, err)
	defer self.Close()
	must(t, sb.Client.WriteFile(sb.Context(t), HelperPath, 0o755, self))
}

func shell(script string) channel.Command {
	return channel.Command{Args: []string{"sh", "-c", script}}
}
