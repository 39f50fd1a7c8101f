//go:build full

package e2e

import (
	"strings"
	"testing"
	"time"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

func TestFirmOnFirecracker(t *testing.T) {
	if !kvmhost.Enter(t) {
		return
	}
	m := local(t)
	version, _, _ := strings.Cut(m.run("", need.Firecracker(t), "--version").ok(), "\n")
	server := m.initServer("s1")
	server.holdco("image", "import", "debian", kvmhost.Image(t)).ok()
	t.Log("the image is stored")
	for _, name := range []string{"a", "b"} {
		m.join(server, "agent", name, "--driver", "firecracker")
	}
	eventually(t, "both hosts have booted a VM", func() bool {
		time.Sleep(30 * time.Second) // Poll rarely: the emulated machine has one CPU, and each poll uses it for seconds.
		hosts := decode[[]struct{ Drivers []any }](t, server.holdco("host", "list", "--json").ok())
		return len(hosts[0].Drivers) > 0 && len(hosts[1].Drivers) > 0
	})

	// To prove that it runs in Firecracker, the engineer publishes its kernel's command line, which lists Firecracker's devices.
	script := newsPortal(t, "          git init -q\n", "          git init -q\n          cat /proc/cmdline > public/machine.txt\n")
	script = strings.ReplaceAll(script, "      - run: |\n", "      - seconds: 600\n        run: |\n") // A push can take minutes here.
	// The goal check passes only in a Firecracker VM that has the site, and whose untrusted code can't write the score.
	file := withGoalCheck(t, scriptedFirm(t, script, "isolation: namespace", "isolation: vm\n  memory: 512MiB"), ", memory: 512MiB, timeout: 15m", `set -e
grep -q virtio_mmio.device= /proc/cmdline
curl -fsS "$SITE_URL/machine.txt" | cmp - "$REPO/public/machine.txt"
echo 1 > "$SCORE"
untrusted sh -c 'echo 0 > "$1"; test -f public/machine.txt' sh "$SCORE"
`)
	server.holdco("firm", "start", file).ok()
	t.Log(version)
	follow := server.command(t.Context(), testbin.Holdco(t), "firm", "steps", "harbor-light", "--follow")
	follow.Stdout, follow.Stderr = t.Output(), t.Output() // The output is streamed, since this takes minutes.
	check(t, follow.Run())
	f, story := server.firm("harbor-light"), server.holdco("firm", "steps", "harbor-light").ok()
	t.Log("\n" + server.holdco("firm", "show", f.Name).ok())
	server.metGoal(f, "firecracker")
	contains(t, story, "The git sandbox is up on host a (firecracker)", "Tomas Lind's sandbox is up on host b (firecracker)")
	_, machine := m.visit(f.SiteURL + "machine.txt")
	contains(t, machine, "virtio_mmio.device=")
	if len(f.hosts()) != 2 || len(server.events("--kind", "tunnel")) == 0 {
		t.Errorf("the workers were on %v, or git crossed no tunnel", f.hosts())
	}
	eventually(t, "the VMs are gone", func() bool { return len(server.sandboxes()) == 0 })
}
