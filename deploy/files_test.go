//go:build full

package deploy

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// run runs a program that must succeed, and returns everything that it printed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), need.Tool(t, program), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func TestUnits(t *testing.T) {
	dir := t.TempDir()
	// systemd-analyze scores how exposed a unit is, from 0 (locked down) to 100. These are the highest acceptable scores.
	limits := map[string]string{"holdco-server.service": "20", "holdco-agent.service": "65", "holdco-sandboxes.service": "45"}
	for name := range limits {
		// systemd-analyze verify requires the unit's program to exist.
		unit := strings.ReplaceAll(read(t, "systemd/"+name), "/usr/bin/holdco", "/bin/true")
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(unit), 0o644))
	}
	for name, limit := range limits {
		path := filepath.Join(dir, name)
		if complaints := run(t, "systemd-analyze", "verify", "--man=no", path); strings.Contains(complaints, "holdco") {
			t.Error(complaints)
		}
		rating := strings.TrimSpace(run(t, "systemd-analyze", "security", "--offline=yes", "--threshold="+limit, path))
		t.Log(rating[strings.LastIndex(rating, "\n")+1:])
	}
}

func TestAlerts(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("prometheus")))
	check(t, os.WriteFile(filepath.Join(dir, "holdco.token"), []byte("made-up"), 0o600))
	t.Chdir(dir)
	check(t, os.WriteFile("prometheus.yaml", []byte(strings.ReplaceAll(read(t, "prometheus.yaml"), "/etc/prometheus", dir)), 0o644))
	run(t, "promtool", "check", "config", "prometheus.yaml")
	run(t, "promtool", "test", "rules", "alerts_test.yaml")
	for line := range strings.Lines(read(t, "alerts.yaml")) {
		if _, name, ok := strings.Cut(line, "- alert: "); ok && !strings.Contains(read(t, "alerts_test.yaml"), "- alertname: "+name) {
			t.Errorf("no test makes this fire: %s", name)
		}
	}
}

func TestInstallExpandsATildeThatTheShellLeft(t *testing.T) {
	t.Setenv("HOME", "/home/someone")
	for setting, want := range map[string]string{"PREFIX=~/.local": `"/home/someone/.local/bin"`, "DESTDIR=~/staged": `"/home/someone/staged/usr/local/bin"`} {
		if steps := run(t, "make", "-C", "..", "--dry-run", "--old-file=bin/holdco", "install", setting); !strings.Contains(steps, want) || strings.Contains(steps, "~") {
			t.Errorf("with %s:\n%s", setting, steps)
		}
	}
}

// unitValues returns all the values that a unit file gives for key.
func unitValues(t *testing.T, unit, key string) (values []string) {
	for line := range strings.Lines(read(t, "systemd/"+unit)) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			values = append(values, strings.Fields(value)...)
		}
	}
	return values
}

func TestUnitsRestartACrashAndNotAWrongFlag(t *testing.T) {
	for _, unit := range []string{"holdco-server.service", "holdco-agent.service"} {
		command := func(args ...string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), need.Tool(t, "prlimit"), append([]string{"--core=1", testbin.Holdco(t), "server", "init"}, args...)...)
			cmd.Env = unitValues(t, unit, "Environment")
			return cmd
		}
		staysDown := func(cmd *exec.Cmd) bool {
			return slices.Contains(unitValues(t, unit, "RestartPreventExitStatus"), strconv.Itoa(cmd.ProcessState.ExitCode()))
		}
		wrong := command("--no-such-flag")
		if err := wrong.Run(); !staysDown(wrong) {
			t.Errorf("%s would loop on a wrong flag, which gives %v", unit, err)
		}
		node := command("--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--site", "127.0.0.1:0")
		output, err := node.StderrPipe()
		check(t, err)
		check(t, node.Start())
		_, err = output.Read(make([]byte, 1))
		check(t, err)
		go io.Copy(io.Discard, output)                 //nolint:errcheck // It ends with the node.
		check(t, node.Process.Signal(syscall.SIGQUIT)) // The Go runtime exits on SIGQUIT as it does on a panic.
		if err := node.Wait(); err == nil || staysDown(node) {
			t.Errorf("%s would not restart a crash, which gives %v", unit, err)
		}
	}
}

func TestNeedrestartSkipsOnlyTheSandboxes(t *testing.T) {
	const list = `our %nrconf; do "./systemd/needrestart.conf"; die $@ if $@; my $rules = $nrconf{override_rc};
		for my $unit (@ARGV) { print $unit if grep { $unit =~ /$_/ && !$rules->{$_} } keys %$rules }`
	if skipped := run(t, "perl", "-e", list, "holdco-agent.service", "holdco-sandboxes.service", "holdco-server.service"); skipped != "holdco-sandboxes.service" {
		t.Errorf("it skips %q", skipped)
	}
	for prefix, want := range map[string]bool{"/usr": true, "/usr/local": true, "/home/someone/.local": false} {
		steps := run(t, "make", "-C", "..", "--dry-run", "--old-file=bin/holdco", "install", "DESTDIR=/staged", "PREFIX="+prefix)
		if strings.Contains(steps, `"/staged/etc/needrestart/conf.d/holdco.conf"`) != want {
			t.Errorf("with the prefix %s:\n%s", prefix, steps)
		}
	}
}
