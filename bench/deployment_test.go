//go:build full

package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testbin"
	"holdco/office/firmfile"
)

// deployment is the built programs: servers, and one agent, each in a process of its own.
type deployment struct {
	*api.Client
	t     *testing.T
	nodes []*daemon
}

func deploy(t *testing.T, servers int) *deployment {
	check(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) // so that no process leaves the tree that familyCPU reads
	d := &deployment{t: t}
	start := func(name string, args ...string) (dir string) {
		dir = t.TempDir()
		node := spawn(t, command([]string{"PATH=" + os.Getenv("PATH")}, testbin.Holdco(t),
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
	d.Client, err = api.Dial(t.Context(), api.Config{DataDir: start("s0", "server", "init", "--site", "127.0.0.1:0")})
	check(t, err)
	for i := 1; i < servers; i++ {
		start(fmt.Sprint("s", i), "server", "join", token("server"), "--site", "127.0.0.1:0")
	}
	start("host", "agent", "join", token("agent"), "--driver", "namespace")
	t.Cleanup(d.clear)
	return d
}

// clear ends every sandbox, which would outlive its agent.
func (d *deployment) clear() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer d.Close()
	all, err := d.ListFirms(ctx, &emptypb.Empty{})
	check(d.t, err)
	inParallel(d.t, len(all.GetFirms()), 16, func(i int) error {
		_, err := d.DeleteFirm(ctx, &api.Name{Name: all.GetFirms()[i].GetName()})
		return err
	})
}

// idleFirm starts the demo's firm under a human Board, and returns its CEO's id once it waits for that Board's answer.
func (d *deployment) idleFirm(name string) string {
	spec := firmfile.Demo(name)
	spec.Board.Mode = "human"
	_, err := d.StartFirm(d.t.Context(), spec)
	check(d.t, err)
	return d.awaitIdle(name, 1)
}

func (d *deployment) awaitIdle(name string, turns int) (ceo string) {
	eventually(d.t, name+" is idle", func() bool {
		f, err := d.GetFirm(d.t.Context(), &api.Name{Name: name})
		if check(d.t, err); f.GetOutcome() != "" {
			d.t.Fatalf("%s ended as %s: %s", name, f.GetOutcome(), f.GetReason())
		}
		w := f.GetWorkers()[0]
		ceo = w.GetId()
		return f.GetWaitingForBoard() > 0 && w.GetState() == "idle" && int(w.GetTurns()) == turns
	})
	return ceo
}

// familyCPU is the CPU time of all that descend from this process, those that have ended included.
func familyCPU(t *testing.T, pid int) (total time.Duration) {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	check(t, err)
	if len(lists) == 0 && pid == os.Getpid() {
		t.Fatal("this kernel lists no process's children; it needs CONFIG_PROC_CHILDREN")
	}
	for _, list := range lists {
		children, _ := os.ReadFile(list) // it may just have ended
		for child := range strings.FieldsSeq(string(children)) {
			child, err := strconv.Atoi(child)
			check(t, err)
			total += ownCPU(child) + familyCPU(t, child)
		}
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // likewise
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 14 {
		for _, reaped := range fields[13:15] {
			ticks, err := strconv.Atoi(reaped)
			check(t, err)
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}

// ownCPU reads a process's CPU clock, which is finer than the ticks in /proc.
func ownCPU(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used) // it may just have ended
	return time.Duration(used.Nano())
}
