//go:build full

package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testbin"
	"holdco/office/specfile"
)

// deployment is a cluster of the built programs: servers and one agent, each in its own process.
type deployment struct {
	*api.Client
	t     *testing.T
	nodes []*daemon
	// dataDir is the first server's data folder.
	dataDir string
}

// deploy starts a deployment. Each process gets the variables in env.
func deploy(t *testing.T, servers int, env ...string) *deployment {
	d := &deployment{t: t}
	start := func(name string, args ...string) (dir string) {
		dir = t.TempDir()
		node := spawn(t, command(append([]string{"PATH=" + os.Getenv("PATH")}, env...), testbin.Holdco(t),
			slices.Concat(args, []string{"--name", name, "--data-dir", dir, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"})...))
		node.await("ready")
		d.nodes = append(d.nodes, node)
		return dir
	}
	token := func(role string) string {
		reply, err := d.CreateToken(t.Context(), &api.CreateTokenRequest{Role: role})
		check(t, err)
		return reply.GetToken()
	}
	var err error
	d.dataDir = start("s0", "server", "init", "--site", "127.0.0.1:0")
	d.Client, err = api.Dial(t.Context(), api.Config{DataDir: d.dataDir})
	check(t, err)
	for i := 1; i < servers; i++ {
		start(fmt.Sprint("s", i), "server", "join", token("server"), "--site", "127.0.0.1:0")
	}
	start("host", "agent", "join", token("agent"), "--driver", "namespace")
	t.Cleanup(d.clear)
	return d
}

// clear deletes every firm, since its sandboxes would otherwise outlive the agent.
func (d *deployment) clear() {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	defer d.Close()
	all, err := d.ListFirms(ctx, &emptypb.Empty{})
	check(d.t, err)
	inParallel(d.t, len(all.GetFirms()), 16, func(i int) error {
		_, err := d.DeleteFirm(ctx, &api.Name{Name: all.GetFirms()[i].GetName()})
		return err
	})
}

// deleteSweep deletes a sweep and its firms, which clear can't delete one by one.
func (d *deployment) deleteSweep(name *api.Name) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	_, err := d.CancelSweep(ctx, name)
	check(d.t, err)
	_, err = d.DeleteSweep(ctx, name)
	check(d.t, err)
}

// idleFirm starts the demo's firm with a human Board, and returns the CEO's id once the CEO is waiting for the Board's answer.
func (d *deployment) idleFirm(name string) string {
	spec := specfile.Demo(name)
	spec.Board.Mode = "human"
	_, err := d.StartFirm(d.t.Context(), spec)
	check(d.t, err)
	return d.awaitIdle(name, 1)
}

func (d *deployment) awaitIdle(name string, turns int) (ceo string) {
	eventually(d.t, name+" is idle", func() bool {
		f, err := d.GetFirm(d.t.Context(), &api.Name{Name: name})
		check(d.t, err)
		if f.GetOutcome() != "" {
			d.t.Fatalf("%s ended as %s: %s", name, f.GetOutcome(), f.GetReason())
		}
		w := f.GetWorkers()[0]
		ceo = w.GetId()
		return f.GetWaitingForBoard() > 0 && w.GetState() == "idle" && int(w.GetTurns()) == turns
	})
	return ceo
}

// countCPU returns a function that reports the total CPU time of all processes that the calling goroutine starts from now on, and
// of their descendants. It uses a perf counter, because the totals of wait(2) miss the processes that are killed when a sandbox's
// PID namespace ends.
func countCPU(t *testing.T) func() time.Duration {
	runtime.LockOSThread()
	counter, err := unix.PerfEventOpen(&unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK,
		// Kernel time is counted despite ExcludeKernel.
		Size: unix.PERF_ATTR_SIZE_VER0, Bits: unix.PerfBitInherit | unix.PerfBitExcludeKernel}, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		missing("a task clock from perf_event_open ("+err.Error()+")", "Run make bench as root, or set kernel.perf_event_paranoid to 2.")
		t.SkipNow()
	}
	return func() time.Duration {
		var all [8]byte
		var own unix.Timespec
		_, err := unix.Read(counter, all[:])
		check(t, errors.Join(err, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &own)))
		return time.Duration(int64(binary.NativeEndian.Uint64(all[:])) - own.Nano())
	}
}

// cpu returns the CPU time that one node has used, without its children.
func (d *deployment) cpu(node int) time.Duration {
	var used unix.Timespec
	// This computes the id of the process's CPU clock, as clock_getcpuclockid(3) does.
	check(d.t, unix.ClockGettime(int32(^d.nodes[node].cmd.Process.Pid<<3|2), &used))
	return time.Duration(used.Nano())
}
