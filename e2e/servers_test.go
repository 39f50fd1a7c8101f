package e2e

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func threeServers(t *testing.T) (m *machine, servers []*daemon) {
	m = local(t)
	first := m.initServer("s1")
	return m, []*daemon{first, m.join(first, "server", "s2"), m.join(first, "server", "s3")}
}

func TestServersAreReplacedOneByOne(t *testing.T) {
	t.Parallel()
	m, old := threeServers(t)
	m.join(old[0], "agent", "a")
	f, _ := old[0].runFirm(scriptedFirm(t, loneCEO("")), 0)
	old[0].holdcoWithInput("made-up-key", "secret", "set", "key", "--host", "api.example.com").ok()

	old[2].signal(syscall.SIGKILL)
	old[0].holdco("server", "remove", "s2").refused(1, "no majority", "remove a dead one")
	old[0].holdco("server", "remove", "s3").ok()
	last := m.join(old[0], "server", "s4")
	last.holdco("server", "remove", "s1").ok() // s1 is the leader.
	last.holdco("server", "remove", "s2").ok()
	last.holdco("server", "remove", "s2").refused(1, "no server named")
	m.spawn("server", "run", "--data-dir", old[2].dir).await("server s3 was removed from the cluster")
	old[0].stop()
	old[1].stop()

	// The only remaining server joined after the firm had ended, and must still have all of its data.
	last.awaitHealthy(1, 1)
	last.metGoalAlone(last.firm(f.Name))
	last.holdco("blob", "check").ok()
	// A new firm runs only if the last server also got the key that decrypts the cluster's secrets.
	last.runFirm(scriptedFirm(t, loneCEO(""), "harbor-light", "again"), 0)
}

func TestRecoveryFromLostQuorum(t *testing.T) {
	t.Parallel()
	m, servers := threeServers(t)
	m.join(servers[0], "agent", "a")
	release := servers[0].gatedCEO()
	before := servers[0].sandbox(ceoSandbox)
	// The server that will survive is stopped first, so it misses the last changes.
	survivor := servers[2]
	survivor.stop()
	// A blob counts as stored once a majority of servers has it, so the survivor's Raft log may name a blob that never reached it.
	// This test is not about lost blobs, so copy them all to the survivor.
	blobs, _ := filepath.Glob(filepath.Join(servers[0].dir, "blobs", strings.Repeat("[0-9a-f]", 64)))
	for _, blob := range blobs {
		if err := os.Link(blob, filepath.Join(survivor.dir, "blobs", filepath.Base(blob))); err != nil && !os.IsExist(err) {
			t.Fatal(err)
		}
	}
	servers[0].holdco("sandbox", "exec", ceoSandbox, "--", "true").ok()
	servers[0].holdco("events").ok()
	servers[0].signal(syscall.SIGKILL)
	servers[1].signal(syscall.SIGKILL)

	survivor.holdco("server", "recover").refused(2, "--force")
	contains(t, survivor.holdco("server", "recover", "--force").ok(), "locked out: s1, s2")
	survivor = m.node(survivor.dir, "server", "run", "--listen", survivor.loggedAddress("listen"))
	survivor.awaitReplacement(before)
	release(survivor.machine)
	m.join(survivor, "server", "s1")
	if f := survivor.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v\n%s", f, survivor.holdco("firm", "steps", "harbor-light").ok())
	}
	contains(t, survivor.holdco("events", "verify").ok(), "A gap on a", "the servers lost them")
	if replaced := survivor.events("--kind", "sandbox_replaced", "--sandbox", ceoSandbox); len(replaced) != 1 {
		t.Errorf("the recovery and then the gap each started the CEO again: %+v", replaced)
	}
}

func TestBackupOfARunningCluster(t *testing.T) {
	t.Parallel()
	const value = "made-up-key-77c1"
	m := local(t)
	dev := m.dev()
	dev.holdcoWithInput(value, "secret", "set", "key", "--host", "api.example.com").ok()
	dev.runFirm(scriptedFirm(t, loneCEO(""), "harbor-light", "earlier"), 0)
	release := dev.gatedCEO()
	before := dev.sandbox(ceoSandbox)
	file := filepath.Join(t.TempDir(), "backup.tar")
	dev.holdco("backup", "save", file).ok()
	key := dev.holdco("backup", "key").ok()
	elsewhere := m.initServer("elsewhere")
	dev.with("HOLDCO_TOKEN="+elsewhere.holdco("token", "create", "--role", "admin").ok()).holdco("backup", "key").refused(1, "this cluster's servers")
	holdsNone(t, file, []byte(value), []byte(key[len(key)-64:]))
	dev.stop()

	whole, err := os.ReadFile(file)
	check(t, err)
	flipped := slices.Clone(whole)
	for i := len(whole) / 2; i < len(whole)/2+2048; i++ {
		flipped[i]++
	}
	dir := dataDir(t)
	restore := func(key, file string) result {
		return m.holdcoWithInput(key, slices.Concat([]string{"backup", "restore", file, "--data-dir", dir, "--name", "new"}, m.ports("server"))...)
	}
	restore("", file).refused(1, "holdco backup key", "--without-secrets")
	restore(elsewhere.holdco("backup", "key").ok(), file).refused(1, "not the key")
	restore(key, firmFile(t)).refused(1, "not a backup")
	for _, content := range [][]byte{flipped, whole[:len(whole)/2], whole[:len(whole)/1024*512]} {
		restore(key, write(t, "bad.tar", string(content))).refused(1, "damaged or cut short")
	}
	restore(key, file).ok()
	restore(key, file).refused(1, "holds a cluster already")

	server := m.node(dir, "server", "run")
	m.join(server, "agent", "fresh")
	server.metGoalAlone(server.firm("earlier"))
	server.awaitReplacement(before)
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" { // This shows that the model's key was restored too.
		t.Errorf("the firm is %+v", f)
	}
	server.holdco("events", "verify").ok()
}

func TestServerThatCannotBeReachedGetsNoVote(t *testing.T) {
	t.Parallel()
	m := local(t)
	first := m.initServer("s1")
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer deaf.Close()
	m.spawn(slices.Concat([]string{"server", "join", first.holdco("token", "create", "--role", "server").ok(), "--name", "s2", "--data-dir", dataDir(t),
		"--advertise", deaf.Addr().String()}, m.ports("server"))...).await("waiting to catch up.*--advertise")
	first.holdco("token", "create", "--role", "viewer").ok()
	if servers := first.status().Servers; len(servers) != 2 || servers[1].Voter {
		t.Errorf("the servers are %+v", servers)
	}
}

func TestRemovingAServerLosesNoBlobInSilence(t *testing.T) {
	t.Parallel()
	_, servers := threeServers(t)
	const text = "Only one server is left with this."
	file := firmFile(t, "budget: 1M", "budget: 1M\nreferences: [brief.md]")
	write(t, filepath.Join(filepath.Dir(file), "brief.md"), text)
	servers[0].holdco("firm", "start", file).ok()
	servers[0].holdco("blob", "check").ok()
	servers[2].stop()
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	for _, server := range servers[:2] {
		check(t, os.Remove(filepath.Join(server.dir, "blobs", digest)))
	}
	servers[0].holdco("server", "remove", "s3").refused(1, "only copy of a blob", digest, "--force")
	servers[0].holdco("server", "remove", "s3", "--force").ok()
	contains(t, servers[0].holdco("blob", "check").exits(1).stderr, digest)
}
