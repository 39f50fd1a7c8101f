package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"holdco/internal/channel"
)

// These tests check that a sandbox which uses too much, or breaks the channel's protocol, can't harm another on its host.

// sharedHost is a cluster of one host, on which a well-behaved sandbox, the neighbour, runs beside the sandbox under test.
type sharedHost struct {
	server, agent *daemon
	neighbour     func(string) result
}

func newSharedHost(t *testing.T) *sharedHost {
	s := &sharedHost{server: local(t).initServer("s1")}
	s.agent = local(t).join(s.server, "agent", "a")
	return s
}

// startNeighbour starts the neighbour, with a file and a background process for checkNeighbour to look for.
func (s *sharedHost) startNeighbour() {
	s.neighbour = s.server.createSandbox("neighbour", "")
	s.neighbour("echo kept > note; sleep 9999 & echo $! > pid").ok()
}

// checkNeighbour requires that the neighbour still has its file and its process, and can start new processes and write new files.
func (s *sharedHost) checkNeighbour() {
	t := s.server.t
	t.Helper()
	contains(t, s.neighbour("kill -0 $(cat pid) && head -c 4M /dev/zero | cat | cat > more && cat note").ok(), "kept")
}

// enforces reports whether the host's namespace driver enforces the named limit.
func (s *sharedHost) enforces(what string) bool {
	type driver struct {
		Name     string
		Enforces []string
	}
	hosts := decode[[]struct{ Drivers []driver }](s.server.t, s.server.holdco("host", "list", "--json").ok())
	return slices.ContainsFunc(hosts[0].Drivers, func(d driver) bool { return d.Name == "namespace" && slices.Contains(d.Enforces, what) })
}

// Each workload stops by itself at a few times its limit, so this machine is safe even if a limit is not enforced.
func TestAHogHurtsOnlyItsOwnSandbox(t *testing.T) {
	t.Parallel()
	s := newSharedHost(t)
	s.startNeighbour()

	bomb := s.server.createSandbox("bomb", "pids: 24")
	contains(t, bomb("grep processes /proc/self/limits").ok(), " 40 ")
	bomb(`b() { if [ $1 -gt 0 ]; then b $(($1-1)) & b $(($1-1)) & fi; exec sleep 600; }; b 6 2> errors & :`).ok()
	eventually(t, "the bomb meets its limit", func() bool {
		r := bomb("while read line; do echo $line; done < errors")
		return r.status == 126 || strings.Contains(strings.ToLower(r.stdout), "fork")
	})
	s.checkNeighbour()

	filler := s.server.createSandbox("filler", "disk: 8MiB")
	contains(t, filler("head -c 32M /dev/zero > full").exits(1).stderr, "No space left")
	contains(t, filler("seq 5000 | xargs touch 2>&1 | tail -1").ok(), "No space left")
	s.checkNeighbour()

	if s.enforces("memory") {
		hog := s.server.createSandbox("hog", "memory: 32MiB")
		hog("dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs=128M").exits(128 + int(syscall.SIGKILL))
		hog("true").ok()
		s.checkNeighbour()
	} else {
		t.Log("this user has no cgroup to limit memory with, so there is no memory hog")
	}

	for _, name := range []string{"bomb", "filler"} {
		s.server.holdco("sandbox", "rm", name).ok()
	}
	s.checkNeighbour()
}

// rogueInit stands in for a sandbox's init process that a hostile guest has taken over.
type rogueInit struct{ channel.Guest }

func (rogueInit) Setup(channel.Setup, time.Time) error              { return nil }
func (rogueInit) Confine(channel.Confinement) error                 { return nil }
func (rogueInit) Wake(time.Time, []byte) error                      { return nil }
func (rogueInit) Usage() (channel.Usage, error)                     { return channel.Usage{}, errors.ErrUnsupported }
func (rogueInit) Run(context.Context, channel.Command) (int, error) { return 0, nil }

func TestARogueChannelHurtsOnlyItsOwnSandbox(t *testing.T) {
	t.Parallel()
	s := newSharedHost(t)
	s.server.createSandbox("rogue", "")
	socket := filepath.Join(sandboxDirs(t, s.agent.dir, "namespace")[0], "keeper", "channel.sock")
	s.startNeighbour()

	// Replace the sandbox's socket with the test's own, so that the restarted agent connects to the test.
	s.agent.stop()
	short := filepath.Join(s.agent.dir, "s")
	l, err := net.Listen("unix", short)
	check(t, err)
	defer l.Close()
	check(t, os.Rename(short, socket))
	s.agent = local(t).node(s.agent.dir, "agent", "run")
	attach := func() (*channel.Server, net.Conn) {
		check(t, l.(*net.UnixListener).SetDeadline(time.Now().Add(time.Minute)))
		conn, err := l.Accept()
		check(t, err)
		guest := &channel.Server{Guest: rogueInit{}, Gate: channel.GateServer{Supported: true}}
		go guest.Serve(conn) //nolint:errcheck // If Serve fails, the wait below fails the test.
		eventually(t, "the agent opens its gate", guest.Gate.Armed)
		return guest, conn
	}

	const starts = 2000
	guest, conn := attach()
	var flood sync.WaitGroup
	flood.Go(func() {
		start := channel.Start{Programs: []channel.Program{{Paths: []string{"/\x1b[2J"}, Args: []string{strings.Repeat("x", 8<<10)}}}}
		for range starts {
			_, _ = guest.Gate.Ask(t.Context(), start)
		}
	})
	for range 300 {
		near, far := net.Pipe()
		defer near.Close()
		go guest.Forward(far)
	}
	s.checkNeighbour()
	flood.Wait()
	eventually(t, "every start is recorded", func() bool { return len(s.server.events("--sandbox", "rogue", "--kind", "exec")) == starts })

	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	_, _ = conn.Write(noise) // The agent closes the connection before the write ends.
	// The agent reconnects, and marks the sandbox as failed once it has repeatedly received random bytes.
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = conn.Write(noise)
			conn.Close()
		}
	}()
	eventually(t, "the rogue sandbox has failed", func() bool { return s.server.sandbox("rogue").State == "failed" })
	contains(t, s.server.sandbox("rogue").Reason, "protocol was broken")
	s.checkNeighbour()
}
