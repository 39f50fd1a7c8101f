//go:build full

package e2e

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"holdco/internal/pipe"
)

// wiretap is a relay in front of a node's mTLS port, which keeps the bytes that each other machine sends through it.
type wiretap struct {
	mu   sync.Mutex
	from map[string]*bytes.Buffer
}

type tappedConn struct {
	net.Conn
	io.Reader
}

func (c tappedConn) Read(p []byte) (int, error) { return c.Reader.Read(p) }

func (m *machine) tap(port int, to string) *wiretap {
	w, listener := &wiretap{from: map[string]*bytes.Buffer{}}, m.listen(port)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := m.dial(m.t.Context(), "tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go pipe.Join(tappedConn{near, io.TeeReader(near, tapWriter{w, near.RemoteAddr().(*net.TCPAddr).IP.String()})}, far)
		}
	}()
	return w
}

type tapWriter struct {
	*wiretap
	address string
}

func (s tapWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.from[s.address] == nil {
		s.from[s.address] = &bytes.Buffer{}
	}
	return s.from[s.address].Write(p)
}

func (w *wiretap) bytesFrom(address string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.from[address] == nil {
		return ""
	}
	return w.from[address].String()
}

func TestFirmOnFiveMachines(t *testing.T) {
	lan := newNetwork(t)
	// The nodes start with default flags, as an operator would start them.
	first := lan.machine().node(dataDir(t), "server", "init", "--name", "s1")
	join := func(m *machine, role, name string, flags ...string) *daemon {
		token := first.holdco("token", "create", "--role", role).ok()
		return m.node(dataDir(t), append([]string{role, "join", token, "--name", name}, flags...)...)
	}
	servers := []*daemon{first, join(lan.machine(), "server", "s2"), join(lan.machine(), "server", "s3")}
	a := lan.machine()
	wire := a.tap(7500, a.address+":7410")
	join(a, "agent", "a", "--advertise", a.address+":7500")
	b := join(lan.machine(), "agent", "b")
	first.awaitHealthy(3, 2)

	// The firm is started through a server that isn't the leader.
	f, story := servers[2].runFirm(firmFile(t), 0)
	t.Log(story)
	contains(t, story, "The git sandbox is up on host a", "Tomas Lind's sandbox is up on host b", "Tomas Lind pushes main")
	for _, server := range servers {
		server.metGoal(f, "namespace")
	}

	var sent, received float64
	for _, e := range first.events("--kind", "tunnel") {
		if e.Host != "b" || e.Sandbox != "harbor-light.tomas-lind" || e.Detail["to_host"] != "a" || e.Detail["route"] != "git.harbor-light.internal" {
			t.Errorf("an unexpected tunnel: %v", e)
		}
		sent, received = sent+e.number("sent"), received+e.number("received")
	}
	// The repository is several KiB, and is both pushed and cloned, so at least 3000 bytes must have gone each way.
	onWire := wire.bytesFrom(b.address)
	t.Logf("git's traffic by the record: %.0f bytes from b to a, and %.0f back; on the wire from b to a: %d", sent, received, len(onWire))
	if sent < 3000 || received < 3000 || float64(len(onWire)) < sent {
		t.Error("git's traffic did not cross from b to a")
	}
	for _, plain := range []string{"git-receive-pack", "Authorization", "refs/heads/"} {
		if bytes.Contains([]byte(onWire), []byte(plain)) {
			t.Errorf("%q crossed in the clear", plain)
		}
	}
}

func TestServerAndAgentShareAMachine(t *testing.T) {
	t.Parallel()
	m := newNetwork(t).machine()
	server := m.node(dataDir(t), "server", "init")
	m.node(dataDir(t), "agent", "join", server.holdco("token", "create", "--role", "agent").ok())
	f, _ := server.runFirm(firmFile(t), 0)
	server.metGoal(f, "namespace")
}
