//go:build full

package bench

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"golang.org/x/sync/errgroup"

	"holdco/server"
)

var writersFlag = flag.Int("raft-writers", 0, "how many write to the bare Raft that this process is, for a row")

// applies is one measurement of plain Raft: how many entries it committed in a second, and the median time for each.
type applies struct{ PerSecond, MedianMillis float64 }

// bareRaft measures plain Raft, without Holdco, as a baseline. It uses a separate process, so that garbage collection of the Holdco
// servers in this process doesn't slow it.
func bareRaft(t *testing.T, writers int) (a applies) {
	out := output(t, command([]string{"TMPDIR=" + os.TempDir()}, "/proc/self/exe", "-test.run=^TestBareRaft$", fmt.Sprint("-raft-writers=", writers)))
	check(t, json.NewDecoder(strings.NewReader(out)).Decode(&a))
	return a
}

// TestBareRaft is the main function of the process that bareRaft starts. It times writes to three Raft nodes that have a Holdco
// server's settings and log store, but use plain TCP and a state machine that does nothing.
func TestBareRaft(t *testing.T) {
	if *writersFlag == 0 {
		t.Skip("make bench runs this")
	}
	server.TuneGC()
	var nodes []*raft.Raft
	var seats raft.Configuration
	for _, name := range []string{"a", "b", "c"} {
		logs, err := raftboltdb.NewBoltStore(filepath.Join(t.TempDir(), "log.db"))
		check(t, err)
		cache, err := raft.NewLogCache(server.LogCacheSize, logs)
		check(t, err)
		transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 3, waitTimeout, io.Discard)
		check(t, err)
		node, err := raft.NewRaft(server.RaftConfig(name, hclog.NewNullLogger()), noState{}, cache, logs, raft.NewDiscardSnapshotStore(), transport)
		check(t, err)
		nodes, seats.Servers = append(nodes, node), append(seats.Servers, raft.Server{ID: raft.ServerID(name), Address: transport.LocalAddr()})
	}
	check(t, nodes[0].BootstrapCluster(seats).Error())
	leads := func(node *raft.Raft) bool { return node.Barrier(0).Error() == nil }
	eventually(t, "a leader", func() bool { return slices.ContainsFunc(nodes, leads) })
	leader, took := nodes[slices.IndexFunc(nodes, leads)], make([][]float64, *writersFlag)
	var all errgroup.Group
	began := time.Now()
	for i := range took {
		all.Go(func() (err error) {
			for at := time.Now(); err == nil && at.Sub(began) < 1500*time.Millisecond; at = time.Now() {
				err = leader.Apply(make([]byte, 256), 0).Error()
				took[i] = append(took[i], time.Since(at).Seconds()*1000)
			}
			return err
		})
	}
	check(t, all.Wait())
	elapsed, each := time.Since(began), slices.Concat(took...)
	check(t, json.NewEncoder(os.Stdout).Encode(applies{float64(len(each)) / elapsed.Seconds(), median(each)}))
}

type noState struct{}

func (noState) Apply(*raft.Log) any                 { return nil }
func (noState) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (noState) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }
