package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"holdco/fsm"
	"holdco/internal/pipe"
)

// slowStore delays each write, as a slow disk does.
type slowStore struct {
	*raft.InmemStore
	delay time.Duration
}

func (s slowStore) StoreLogs(logs []*raft.Log) error {
	time.Sleep(s.delay)
	return s.InmemStore.StoreLogs(logs)
}

func (s slowStore) Set(key, value []byte) error {
	time.Sleep(s.delay)
	return s.InmemStore.Set(key, value)
}

func (s slowStore) SetUint64(key []byte, value uint64) error {
	time.Sleep(s.delay)
	return s.InmemStore.SetUint64(key, value)
}

// pipeStream runs Raft's network transport over in-memory pipes. The tests need the network transport because it keeps answering
// heartbeats while a node waits for its disk, as on a real server. Raft's in-memory transport does not.
type pipeStream struct {
	*pipe.Listener
	all  map[raft.ServerAddress]*pipe.Listener
	life context.Context
}

func (p pipeStream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	context.AfterFunc(p.life, func() { near.Close() })
	p.all[address].Give(far)
	return near, nil
}

// raftTrio starts three Raft nodes with the Raft settings that real servers use. delays gives how many milliseconds a disk write takes
// on each node. Call raftTrio inside synctest.Test, where time is simulated.
func raftTrio(t *testing.T, delays [3]int) (nodes []*raft.Raft) {
	var members raft.Configuration
	listeners := map[raft.ServerAddress]*pipe.Listener{}
	for i := range 3 {
		name := fmt.Sprint(i)
		listeners[raft.ServerAddress(name)] = pipe.NewListener(advertisedAddr(name))
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	for i, member := range members.Servers {
		transport := raft.NewNetworkTransport(pipeStream{listeners[member.Address], listeners, t.Context()}, 3, raftIOTimeout, io.Discard)
		config, store, snapshots := RaftConfig(fmt.Sprint(i), hclog.NewNullLogger()), raft.NewInmemStore(), raft.NewInmemSnapshotStore()
		if err := raft.BootstrapCluster(config, store, store, snapshots, transport, members); err != nil {
			t.Fatal(err)
		}
		slow := &timedStore{raftStore: slowStore{store, time.Duration(delays[i]) * time.Millisecond}}
		node, err := raft.NewRaft(config, fsm.New(), slow, slow, snapshots, transport)
		if err != nil {
			t.Fatal(err)
		}
		go tuneElections(t.Context(), node, slow, slog.New(slog.DiscardHandler))
		nodes = append(nodes, node)
	}
	t.Cleanup(func() {
		for _, node := range nodes {
			_ = node.Shutdown().Error() // This closes the node's transport, and never fails.
		}
		time.Sleep(time.Minute) // This lets the nodes' calls to each other time out.
	})
	return nodes
}

// awaitLeader waits until one of the nodes can commit an entry, and returns that node.
func awaitLeader(t *testing.T, nodes []*raft.Raft) *raft.Raft {
	t.Helper()
	for start := time.Now(); time.Since(start) < 2*time.Minute; time.Sleep(10 * time.Millisecond) {
		if i := slices.IndexFunc(nodes, func(node *raft.Raft) bool { return node.State() == raft.Leader && node.Barrier(0).Error() == nil }); i >= 0 {
			t.Logf("a leader after %s", time.Since(start))
			return nodes[i]
		}
	}
	t.Fatal("no leader was elected")
	return nil
}

func TestSlowDisksStillElectALeader(t *testing.T) {
	for _, delays := range [][3]int{{0, 0, 0}, {300, 300, 300}, {0, 0, 300}, {0, 300, 300}, {0, 0, 1000}} {
		t.Run(fmt.Sprint(delays, "ms"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				nodes := raftTrio(t, delays)
				_ = awaitLeader(t, nodes).Shutdown().Error()
				awaitLeader(t, nodes)
			})
		})
	}
}
