package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"holdco/agent/driver"
	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/internal/testenv/testbin"
)

// powerOff ends an agent and its sandboxes without a word to the servers.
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

// twoHosts returns a cluster that will put a firm's git on a, and its CEO and its engineer on b.
func twoHosts(t *testing.T) (server, a, b *daemon) {
	m := local(t)
	server = m.initServer("s1")
	return server, m.join(server, "agent", "a"), m.join(server, "agent", "b")
}

func TestWorkerOutlivesItsHost(t *testing.T) {
	t.Parallel()
	server, _, b := twoHosts(t)
	release := server.gatedCEO()
	before := server.sandbox(ceoSandbox)
	b.powerOff()
	check(t, os.RemoveAll(b.dir))

	server.awaitReplacement(before)
	// It has its finished turns, and of the interrupted one only what it has done again.
	talk := server.holdco("sandbox", "exec", ceoSandbox, "--", "cat", "/home/worker/.holdco/conversation.json").ok()
	contains(t, talk, "request_access", "Your last attempt at this mail was cut short")
	release(server.machine)
	story := server.holdco("firm", "steps", "harbor-light").ok()
	contains(t, story, "Ines's sandbox is no longer on host b", "Ines's sandbox is up on host a", "Outcome goal_met")
	if strings.Count(story, "for write on git") != 1 {
		t.Errorf("something was done twice:\n%s", story)
	}
	down := server.holdco("events", "--kind", "host_down")
	contains(t, down.ok()+down.stderr, "host=b", "latest events may be missing", "b")
	contains(t, server.holdco("events", "verify").ok(), "A gap on b", "the host is gone")

	// The firm's own record keeps that, once the host is no longer there to be asked.
	server.holdco("host", "remove", "b").ok()
	export := filepath.Join(t.TempDir(), "export")
	server.holdco("firm", "export", "harbor-light", export).ok()
	index, err := os.ReadFile(filepath.Join(export, "export.json"))
	check(t, err)
	contains(t, string(index), "Some events from the host b may be lost")
}

func TestDrainMovesWorkersBetweenTurns(t *testing.T) {
	t.Parallel()
	server, _, _ := twoHosts(t)
	// The gate is in the push's own command. One in the build may be a turn earlier, if the grant comes late.
	const push = `sh again.sh git -C portal push --force "$GIT_URL" portal`
	release := server.gatedBy(newsPortal(t, push, "|\n"+gate+"          "+push), engineerSandbox)
	contains(t, server.holdco("host", "drain", "b").ok(), "draining")
	eventually(t, "the idle CEO has moved", func() bool { return server.sandbox("harbor-light.ines").Host == "a" })
	if engineer := server.sandbox(engineerSandbox); engineer.Host != "b" || engineer.State != "running" {
		t.Fatalf("in the middle of its turn, the engineer is %+v", engineer)
	}
	release(server.machine)
	contains(t, server.holdco("firm", "steps", "harbor-light").ok(), "Tomas Lind pushes portal", "Tomas Lind's sandbox is up on host a", "Tomas Lind pushes main", "Outcome goal_met")
	if restored := server.events("--kind", "restored", "--sandbox", engineerSandbox); len(restored) != 1 || restored[0].Host != "a" || restored[0].number("layers") < 2 {
		t.Errorf("the engineer's restores are %v", restored)
	}
	server.holdco("host", "drain", "b", "--wait").ok()
	contains(t, server.holdco("host", "drain", "b", "--undo").ok(), "ready")
	server.holdco("host", "drain", "c").refused(1, "no host named", "holdco host list")
}

func TestFirmResumesAfterEveryMachineWasOff(t *testing.T) {
	t.Parallel()
	server, a, b := twoHosts(t)
	release := server.gatedCEO()
	before := server.sandbox(ceoSandbox)
	server.signal(syscall.SIGKILL)
	a.powerOff()
	b.powerOff()

	m := local(t)
	server = m.node(server.dir, "server", "run", "--listen", server.fact("listen"))
	m.node(a.dir, "agent", "run")
	m.node(b.dir, "agent", "run")
	server.awaitReplacement(before)
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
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
