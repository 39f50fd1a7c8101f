package e2e

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"holdco/agent/driver"
	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/internal/testenv/testbin"
)

// powerOff kills an agent and destroys its sandboxes, as a power cut would. The servers are not told.
func (d *daemon) powerOff() {
	d.signal(syscall.SIGKILL)
	for _, dir := range sandboxDirs(d.t, d.dir, "namespace") {
		check(d.t, namespace.New(driver.Config{Guest: testbin.Guest(d.t)}).Destroy(context.Background(), dir))
	}
}

func (m *machine) sandbox(name string) sandbox {
	m.t.Helper()
	return decode[sandbox](m.t, m.holdco("sandbox", "show", name, "--json").ok())
}

// twoHosts starts a cluster whose scheduler will put a firm's git sandbox on host a, and its CEO and engineer on host b.
func twoHosts(t *testing.T) (server, a, b *daemon) {
	m := local(t)
	server = m.initServer("s1")
	return server, m.join(server, "agent", "a"), m.join(server, "agent", "b")
}

func TestSandboxThatKeepsDyingEndsItsFirm(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.holdco("firm", "start", scriptedFirm(t, ceoScript("  - run: sleep 500\n"))).ok()
	var ceo sandbox
	for death := range 4 {
		eventually(t, "the CEO runs", func() bool {
			all := dev.sandboxes()
			if len(all) == 2 {
				ceo = all[1]
			}
			return ceo.State == "running" && ceo.Epoch == death+1
		})
		check(t, namespace.New(driver.Config{Guest: testbin.Guest(t)}).Destroy(t.Context(), fmt.Sprintf("%s/agent/sandboxes/namespace/%s-%d", dev.dir, ceo.ID, ceo.Epoch)))
	}
	contains(t, dev.holdco("firm", "steps", "harbor-light", "--follow").ok(), "Outcome infrastructure_error: Ines's sandbox failed")
}

func TestHostOffersItsLabelsAndWhatIsNotReserved(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a", "--reserve-memory", "64MiB", "--label", "zone=east")
	m.join(server, "agent", "b", "--reserve-memory", "128MiB")
	hosts := decodeAll[api.Host](t, server.holdco("host", "list", "--json").ok())
	if a, b := hosts[0], hosts[1]; a.GetCapacity().GetMemory()-b.GetCapacity().GetMemory() != 64<<20 || a.GetLabels()["zone"] != "east" {
		t.Errorf("the hosts are %v", hosts)
	}
}

func TestHostThatIsShortOfDiskTakesNothing(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a", "--min-free-disk", "900TiB")
	contains(t, server.holdco("host", "list").ok(), "short of disk")
	contains(t, server.holdco("sandbox", "create", "box", "--profile", write(t, "p.yaml", "isolation: namespace")).exits(1).stderr, "short of disk", "--min-free-disk")
}
