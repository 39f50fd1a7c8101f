//go:build full

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/testenv/need"
)

// These are the echo server's ports. A permanent rule allows beaconPort, so traffic there shows when a sandbox is alive. Only the
// rules that the test keeps adding and removing allow probePort, so traffic there shows when such a rule is in force.
const (
	beaconPort = 7000
	probePort  = 7001
)

// echoLoop is a script that keeps connecting to the echo server, sends its sandbox's name, and sends back each line that it
// receives.
const echoLoop = `while :; do (exec 3<>/dev/tcp/$1/$2 && echo "$3" >&3 && while read -r -t 5 line <&3; do echo "$line" >&3; done); sleep 0.5; done`

// echoServer lets the chaos test see when each sandbox is able to use the network. It runs outside the cluster, where no fault
// affects it, and sends lines for sandboxes to echo. An echo proves that the sandbox could act at some moment between the sending
// and the reply.
type echoServer struct {
	address string

	mu     sync.Mutex
	echoes []echo
}

type echo struct {
	port           int
	sandbox        string
	epoch          int
	sent, returned time.Time
}

func (f *fleet) newEchoServer() *echoServer {
	need.Tool(f.t, "/usr/bin/bash")
	w := &echoServer{address: f.user.address}
	f.user.holdco("rule", "add", "allow", "--final", "--net", fmt.Sprint(w.address, ":", beaconPort)).ok()
	for _, port := range []int{beaconPort, probePort} {
		listener := f.user.listen(port)
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go w.serveEcho(conn, port)
			}
		}()
	}
	return w
}

func (w *echoServer) serveEcho(conn net.Conn, port int) {
	defer conn.Close()
	lines, e := bufio.NewScanner(conn), echo{port: port}
	if !lines.Scan() {
		return
	}
	_, _ = fmt.Sscan(lines.Text(), &e.sandbox, &e.epoch) // startEchoLoops chose this line, so it parses.
	for n := 0; ; n++ {
		e.sent = time.Now()
		fmt.Fprintln(conn, n)
		if !lines.Scan() || lines.Text() != fmt.Sprint(n) {
			return
		}
		e.returned = time.Now()
		w.mu.Lock()
		w.echoes = append(w.echoes, e)
		w.mu.Unlock()
		time.Sleep(map[int]time.Duration{beaconPort: 250 * time.Millisecond, probePort: 20 * time.Millisecond}[port])
	}
}

func (w *echoServer) echoesOn(port int) (echoes []echo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.echoes {
		if e.port == port {
			echoes = append(echoes, e)
		}
	}
	return echoes
}

// watched matches the sandboxes of firms in which an echo loop is run: those of git, the CEO and the security officer, in five
// firms. A firm's three are on different hosts, so every host is covered.
var watched = regexp.MustCompile(`^firm-[0-4]\.(git|ines|noor-haddad)$`)

// startEchoLoops starts echoLoop in each sandbox that matches watched or belongs to no firm, and again whenever such a sandbox is
// replaced. It runs until ctx ends.
func (w *echoServer) startEchoLoops(ctx context.Context, client func() api.EngineClient) {
	var planted sync.Map
	var planting sync.WaitGroup
	defer planting.Wait()
	for rpc.Sleep(ctx, 500*time.Millisecond) {
		listing, cancel := context.WithTimeout(ctx, 2*time.Second)
		list, _ := client().ListSandboxes(listing, &emptypb.Empty{})
		cancel()
		for _, s := range list.GetSandboxes() {
			name, port := fmt.Sprint(s.GetName(), " ", s.GetEpoch()), beaconPort
			if s.GetFirm() == "" {
				port = probePort
			}
			if s.GetState() != "running" || port == beaconPort && !watched.MatchString(s.GetName()) {
				continue
			}
			if _, done := planted.LoadOrStore(name, true); !done {
				planting.Go(func() {
					if !startEcho(ctx, client(), s.GetName(), w.address, fmt.Sprint(port), name) {
						planted.Delete(name)
					}
				})
			}
		}
	}
}

// startEcho starts echoLoop in a sandbox, and reports whether that worked. The loop is told the epoch that the caller saw, so it
// must not land in a replacement of the sandbox. The timeout ensures that, since a replacement takes longer.
func startEcho(ctx context.Context, engine api.EngineClient, sandbox string, args ...string) bool {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	status, err := api.Run(ctx, engine, api.Command{Attach: &api.ExecAttach{Sandbox: sandbox,
		Args: append([]string{"sh", "-c", `setsid bash -c "$@" >/dev/null 2>&1 &`, "sh", echoLoop, "echo"}, args...)}})
	return err == nil && status == 0
}

// awaitFirm waits until each of a firm's watched sandboxes has echoed a line.
func (w *echoServer) awaitFirm(t *testing.T, name string) {
	eventually(t, "the witness hears "+name, func() bool {
		heard := map[string]bool{}
		for _, e := range w.echoesOn(beaconPort) {
			if strings.HasPrefix(e.sandbox, name+".") {
				heard[e.sandbox] = true
			}
		}
		return len(heard) == 3
	})
}

// checkEpochsNeverOverlap requires that a sandbox and its replacement were never active together: no echo may come from an old
// epoch after one has come from a newer epoch. It returns how many replacements it saw.
func (w *echoServer) checkEpochsNeverOverlap(t *testing.T) (moves int) {
	newest := map[string]echo{} // the first echo of each sandbox's highest epoch
	for _, e := range w.echoesOn(beaconPort) {
		switch first, known := newest[e.sandbox]; {
		case e.epoch > first.epoch:
			newest[e.sandbox] = e
			if known {
				moves++
			}
		case e.epoch < first.epoch && e.sent.After(first.returned):
			t.Errorf("%s acted at epoch %d, %s after it had at epoch %d", e.sandbox, e.epoch, e.sent.Sub(first.returned), first.epoch)
			return moves
		}
	}
	return moves
}
