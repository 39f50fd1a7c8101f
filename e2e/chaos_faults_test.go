//go:build full

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/testenv/need"
	"holdco/internal/wire"
)

var someDropped = regexp.MustCompile(`counter packets [1-9]`)

// cut silently drops all packets between one machine and the others until heal is called. heal reports whether any were dropped.
func (f *fleet) cut(one *machine, others ...*machine) (heal func() bool) {
	f.cuts++
	table := fmt.Sprint("cut", f.cuts)
	deaf := map[*machine][]string{}
	for _, other := range others {
		if other.address != one.address {
			deaf[one], deaf[other] = append(deaf[one], other.address), []string{one.address}
		}
	}
	for m, addresses := range deaf {
		m.run(fmt.Sprintf("table ip %s { chain in { type filter hook input priority 0; ip saddr { %s } counter drop; }; }", table, strings.Join(addresses, ", ")), "nft", "-f", "-").ok()
	}
	return func() (dropped bool) {
		for m := range deaf {
			counted := m.run("", "nft", "list", "table", "ip", table).ok()
			m.run("", "nft", "delete", "table", "ip", table).ok()
			dropped = dropped || someDropped.MatchString(counted)
		}
		return dropped
	}
}

func machinesOf(groups ...[]*daemon) (machines []*machine) {
	for _, d := range slices.Concat(groups...) {
		machines = append(machines, d.machine)
	}
	return machines
}

// disk is a file system in memory, with a node's folder on it.
type disk struct {
	t     *testing.T
	mount string
}

// diskSize is large enough for the scheduler to place every sandbox. Only what is written takes memory.
const diskSize = "size=64g"

func newDisk(t *testing.T) (d disk, dataDir string) {
	d = disk{t, t.TempDir()}
	check(t, syscall.Mount("tmpfs", d.mount, "tmpfs", 0, diskSize))
	dataDir = filepath.Join(d.mount, "data")
	t.Cleanup(func() {
		destroySandboxes(t, dataDir)
		check(t, syscall.Unmount(d.mount, syscall.MNT_DETACH))
	})
	return d, dataDir
}

// fill shrinks the disk to a little more than it holds, and then fills the rest.
func (d disk) fill() (free func()) {
	const spare = 8 << 20
	var stat syscall.Statfs_t
	check(d.t, syscall.Statfs(d.mount, &stat))
	check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, fmt.Sprint("size=", int64(stat.Blocks-stat.Bfree)*stat.Bsize+spare)))
	filler := filepath.Join(d.mount, "filler")
	if err := os.WriteFile(filler, make([]byte, 8*spare), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() {
		check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, diskSize))
		check(d.t, os.Remove(filler))
	}
}

const slowCommit = 300 * time.Millisecond

// slowCommits delays each of the leader's commits by slowCommit. A commit calls fdatasync twice, so strace delays each call by half
// of that. mend ends the fault, and reports whether the leader's metrics show a slow commit.
func (f *fleet) slowCommits() (mend func() bool) {
	leader := f.servers[f.leader()]
	tracer := local(f.t).spawnProgram(need.Tool(f.t, "strace"), "--follow-forks", "--attach", fmt.Sprint(leader.cmd.Process.Pid),
		"--trace=fdatasync", "--signal=none", fmt.Sprintf("--inject=fdatasync:delay_enter=%dms", slowCommit.Milliseconds()/2))
	tracer.await("attached")
	slowOnes := func() float64 {
		const commits = "holdco_raft_commit_seconds"
		values := f.metrics(leader)
		return values[commits+"_count"] - values[commits+`_bucket{le="0.256"}`]
	}
	before, elections, from := slowOnes(), f.elections(), time.Now()
	return func() bool {
		// Record the period as slow only if the leader never changed, since another leader would have committed at full speed.
		if f.elections() == elections {
			f.slowTimes = append(f.slowTimes, outage{from: from, until: time.Now()})
		}
		slowed := slowOnes() > before
		tracer.signal(syscall.SIGINT)
		return slowed && strings.Contains(tracer.log(), "DELAYED")
	}
}

func (f *fleet) metrics(node *daemon) map[string]float64 {
	_, text := f.user.fetch(http.MethodGet, "http://"+node.address+":7480/metrics", "")
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(value, 64) // A comment line parses as 0.
	}
	return values
}

// elections counts the elections that the servers' current processes have won.
func (f *fleet) elections() (won int) {
	for _, server := range f.servers {
		won += strings.Count(server.log(), "leading the cluster")
	}
	return won
}

// retryUntilLeader runs a command until it succeeds, since a fault may leave the cluster without a leader for longer than a command waits.
func (f *fleet) retryUntilLeader(args ...string) string {
	var r result
	eventually(f.t, "the cluster answers "+args[0], func() bool {
		r = f.user.holdco(args...)
		return !strings.Contains(r.stderr, "no leader")
	})
	return r.ok()
}

// suspendFor stops the daemon's process for the given time. A timer resumes it, because the test itself may be blocked on a command
// that needs the daemon. await waits for that, and reports whether the process had stayed stopped until then.
func (d *daemon) suspendFor(lasts time.Duration) (await func() bool) {
	resume, stopped := d.suspend(), make(chan bool, 1)
	time.AfterFunc(lasts, func() {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid)) // This is empty if the process has ended.
		resume()
		stopped <- strings.Contains(string(state), "(stopped)")
	})
	return func() bool { return <-stopped }
}

// drain starts draining a host. undo ends the drain, and reports whether it had any effect: either a firm's sandbox left the host,
// or the cluster reported that it had nowhere to move one.
func (f *fleet) drain(host string) (undo func() bool) {
	from := f.samples.last().asked
	f.retryUntilLeader("host", "drain", host)
	return func() bool {
		f.retryUntilLeader("host", "drain", host, "--undo")
		held := map[string]bool{}
		return slices.ContainsFunc(f.samples.since(from), func(s sample) bool {
			for name, box := range s.sandboxes {
				if box.GetHost() == host && box.GetState() == wire.Running && box.GetFirm() != "" {
					held[name] = true
				} else if held[name] && s.hosts[host].GetState() == wire.Draining && box.GetState() != wire.Deleting {
					return true
				}
			}
			return s.hosts[host].GetDrainObstacle() != ""
		})
	}
}

// startOn creates, after a delay, a sandbox that only the named host can take.
func (f *fleet) startOn(host string, after time.Duration) {
	request := &api.CreateSandboxRequest{Name: fmt.Sprint("only-on-", host, "-", time.Now().Unix()),
		Profile: &api.Profile{Isolation: "namespace", HostLabels: map[string]string{"name": host}}}
	for pause := after; rpc.Sleep(f.samples.ctx, pause); pause = 200 * time.Millisecond {
		ctx, cancel := context.WithTimeout(f.samples.ctx, 2*time.Second)
		_, err := api.NewEngineClient(f.samples.server()).CreateSandbox(ctx, request)
		cancel()
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			return
		}
	}
}
