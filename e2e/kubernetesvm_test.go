//go:build full

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/testbin"
)

// This test takes longer than all others together, so it runs only if the test image was built from the kubernetes recipe.
func TestNodeOnFirecracker(t *testing.T) {
	if !kvmhost.Inside() && !strings.Contains(filepath.Base(os.Getenv(kvmhost.ImageEnv)), "kubernetes") {
		t.Skip("SKIPPED: " + kvmhost.ImageEnv + " names no folder with kubernetes in its name")
	}
	if !kvmhost.Enter(t) {
		return
	}
	m, began := local(t), time.Now()
	server := m.initServer("s1")
	server.holdco("image", "import", "kubernetes", kvmhost.Image(t)).ok()
	t.Log("the image is stored after", time.Since(began))
	m.join(server, "agent", "a", "--driver", "firecracker")
	server.holdco("firm", "start", firmFile(t, "news-portal", "news-server", "isolation: namespace", "memory: 512MiB\nproduction: kubernetes\nexpected_workers: 3")).ok()
	follow := server.command(t.Context(), testbin.Holdco(t), "firm", "steps", "harbor-light", "--follow")
	follow.Stdout, follow.Stderr = t.Output(), t.Output()
	check(t, follow.Start())
	f := server.firm("harbor-light")
	for ; f.Outcome == ""; f = server.firm("harbor-light") {
		// If the node is not ready in time, these logs show how far it got.
		time.Sleep(2 * time.Minute)
		if f.State == "starting" {
			t.Logf("after %s:\n%s", time.Since(began), server.asNodeRoot("tail -n 1 /var/log/holdco/*.log | cut -c -200").stdout)
		}
	}
	check(t, follow.Wait())
	if f.Outcome != "goal_met" {
		t.Fatalf("the firm ended as %s: %s", f.Outcome, f.Reason)
	}
	_, page := m.visit(f.SiteURL)
	contains(t, page, "of the pod site-")
}
