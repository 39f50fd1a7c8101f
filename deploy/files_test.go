//go:build full

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/need"
)

// run requires success, and returns all that the program printed.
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
	// The most exposure that systemd may find in each, of 100.
	limits := map[string]string{"holdco-server.service": "20", "holdco-agent.service": "65", "holdco-sandboxes.service": "45"}
	for name := range limits {
		// verify wants the program to be there.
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
