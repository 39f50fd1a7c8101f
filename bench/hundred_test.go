//go:build full

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testbin"
)

const (
	hundred = 100
	// hundredPoll is the interval at which each system is polled for its progress.
	hundredPoll = 50 * time.Millisecond
)

// hundredTask is what runs in each sandbox and in each of Nomad's tasks.
var hundredTask = []string{"/bin/sh", "-c", "echo up; exec sleep 3600"}

// fleet is one process that is both a server and an agent, either Holdco's or Nomad's.
type fleet struct {
	*daemon
	// fill starts a hundred tasks, and returns once the daemon reports them as running. empty asks the daemon to end them.
	fill, empty func()
}

var _ = row("hundred", func(t *testing.T) {
	needRoot(t)
	nomad := startNomad(t, needProgram(t, "nomad", "Install it from conda-forge: micromamba create -p DIR -c conda-forge nomad."))
	fleets := []fleet{startDev(t), nomad(true), nomad(false)}
	var seconds, memory []series
	var turns []func()
	for i, name := range []string{"holdco", "Nomad raw_exec", "Nomad raw_exec, logs off"} {
		seconds, memory = append(seconds, series{name: name}), append(memory, series{name: name})
		turns = append(turns, func() {
			took, size := fleets[i].measure(t)
			seconds[i].values, memory[i].values = append(seconds[i].values, took), append(memory[i].values, size)
		})
	}
	alternate(5, turns...)
	report("Submit 100, until all run", "s", seconds[0], seconds[1], atMost(1.0/4))
	report("PSS of every process, with 100 running", "MiB", memory[0], memory[1], atMost(1.0/8))
	report("Submit 100, against Nomad without its log processes", "s", seconds[0], seconds[2], target{})
	report("PSS, against Nomad without its log processes", "MiB", memory[0], memory[2], target{})
})

func (f fleet) measure(t *testing.T) (seconds, mebibytes float64) {
	began := time.Now()
	f.fill()
	seconds = time.Since(began).Seconds()
	time.Sleep(3 * time.Second) // so that memory used only for starting is freed
	sleeping := 0
	for _, pid := range processTree(f.cmd.Process.Pid) {
		kib, _ := strconv.ParseFloat(find(fmt.Sprintf("/proc/%d/smaps_rollup", pid), `Pss:\s*(\d+)`), 64) // 0 if it has ended
		mebibytes += kib / 1024
		if find(fmt.Sprintf("/proc/%d/comm", pid), `(.+)`) == "sleep" {
			sleeping++
		}
	}
	if sleeping != hundred {
		t.Fatalf("%s runs %d tasks", f.cmd, sleeping)
	}
	f.empty()
	eventually(t, "the end of every task", func() bool { return len(processTree(f.cmd.Process.Pid)) == 1 })
	time.Sleep(2 * time.Second) // for the kernel and the daemon to tidy up
	return seconds, mebibytes
}

// processTree returns a process and all that descend from it.
func processTree(pid int) []int {
	all := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is well formed
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				all = append(all, processTree(child)...)
			}
		}
	}
	return all
}

// endTasksWithRow kills a daemon's descendants when the benchmark ends. Stopping the daemon is not enough, since its tasks are
// designed to outlive it.
func endTasksWithRow(t *testing.T, d *daemon) {
	t.Cleanup(func() {
		for _, pid := range processTree(d.cmd.Process.Pid)[1:] {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		}
	})
}

func startDev(t *testing.T) fleet {
	dir := t.TempDir()
	dev := spawn(t, command([]string{"PATH=/usr/bin:/bin"}, testbin.Holdco(t), "dev", "--data-dir", dir, "--driver", "namespace"))
	endTasksWithRow(t, dev)
	dev.await("Holdco is ready")
	client, err := api.Dial(t.Context(), api.Config{DataDir: dir})
	check(t, err)
	t.Cleanup(func() { client.Close() })
	profile := &api.Profile{
		Isolation: "namespace", Memory: 64 << 20, Disk: 16 << 20, Pids: 64, Permit: []string{"operator-shell"},
		Rules: []*api.Rule{
			{Action: "allow", Net: "git.example.com:443", Methods: []string{"GET"}}, {Action: "allow", Net: "*.example.org"},
			{Action: "deny", Exec: "/usr/bin/curl"}, {Action: "deny", Fs: "/workspace/private"},
		},
	}
	each := func(do func(name string) error) {
		var all errgroup.Group
		for i := range hundred {
			all.Go(func() error { return do(fmt.Sprint("box-", i)) })
		}
		check(t, all.Wait())
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*waitTimeout)
	t.Cleanup(cancel)
	fill := func() {
		each(func(name string) error {
			_, err := client.CreateSandbox(ctx, &api.CreateSandboxRequest{Name: name, Profile: profile})
			return err
		})
		var tasks errgroup.Group
		for begun := map[string]bool{}; len(begun) < hundred; time.Sleep(hundredPoll) {
			list, err := client.ListSandboxes(ctx, &emptypb.Empty{})
			check(t, err)
			for _, box := range list.Sandboxes {
				if box.State == "failed" || len(box.Unenforced) > 0 {
					t.Fatalf("this sandbox is not as it was asked for: %v", box)
				} else if box.State == "running" && !begun[box.Name] {
					begun[box.Name] = true
					tasks.Go(func() error { return beginTask(ctx, client, box.Name) })
				}
			}
		}
		check(t, tasks.Wait())
	}
	return fleet{dev, fill, func() {
		each(func(name string) error {
			_, err := client.DeleteSandbox(ctx, &api.Name{Name: name})
			return err
		})
		eventually(t, "the end of every sandbox", func() bool {
			list, err := client.ListSandboxes(ctx, &emptypb.Empty{})
			check(t, err)
			return len(list.Sandboxes) == 0
		})
	}}
}

// beginTask starts hundredTask in a sandbox, and returns after its first output. It stays attached to the task.
func beginTask(ctx context.Context, client *api.Client, sandbox string) error {
	stream, err := client.Exec(ctx)
	if err == nil {
		err = stream.Send(&api.ExecInput{Attach: &api.ExecAttach{Sandbox: sandbox, Id: "hundredtask", Args: hundredTask}})
	}
	for said := (&api.ExecOutput{}); err == nil && len(said.Stdout) == 0; {
		if said, err = stream.Recv(); err == nil && said.Status != nil {
			return fmt.Errorf("the task in %s ended with status %d", sandbox, said.GetStatus())
		}
	}
	return err
}
