//go:build full

package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testbin"
	"holdco/server"
)

var _ = row("failover", func(t *testing.T) {
	c := startServers(t)
	all := interleave(15, side{"holdco", c.loseLeader}, side{"bare Raft, same timeouts", func() float64 { return loseBareLeader(t) }})
	report("From kill -9 of the leader until a Go client's next write has committed; 3 servers", "ms", all[0], all[1], target{})
	fmt.Printf("  %-28s %9s ms (%s to %s); target under 1000 ms: %s\n", "holdco's median", figure(median(all[0].values)),
		figure(slices.Min(all[0].values)), figure(slices.Max(all[0].values)), map[bool]string{true: "holds", false: "MISSED"}[median(all[0].values) < 1000])
})

// threeServers is a cluster whose servers have fixed addresses, so that one client can follow them through their restarts.
type threeServers struct {
	*api.Client
	t     *testing.T
	nodes map[string]*daemon
	flags map[string][]string
}

func startServers(t *testing.T) *threeServers {
	c := &threeServers{t: t, nodes: map[string]*daemon{}, flags: map[string][]string{}}
	token := func(role string) string {
		reply, err := c.CreateToken(t.Context(), &api.CreateTokenRequest{Role: role})
		check(t, err)
		return reply.GetToken()
	}
	connect := func(config api.Config) {
		client, err := api.Dial(t.Context(), config)
		check(t, err)
		t.Cleanup(func() { client.Close() })
		c.Client = client
	}
	for i := range 3 {
		name, dir := fmt.Sprint("s", i), t.TempDir()
		c.flags[name] = []string{"--name", name, "--data-dir", dir, "--listen", fmt.Sprint("127.0.0.1:", 7400+10*i), "--http", "127.0.0.1:0", "--site", "127.0.0.1:0"}
		if i == 0 {
			c.start(name, "init")
			connect(api.Config{DataDir: dir})
		} else {
			c.start(name, "join", token("server"))
		}
	}
	connect(api.Config{Token: token("admin")})
	return c
}

func (c *threeServers) start(name string, args ...string) {
	c.nodes[name] = spawn(c.t, command(nil, testbin.Holdco(c.t), slices.Concat([]string{"server"}, args, c.flags[name])...))
	c.nodes[name].await("msg=ready")
}

// loseLeader kills the leader, and returns the milliseconds until the next write has committed.
func (c *threeServers) loseLeader() float64 {
	var status *api.Status
	eventually(c.t, "all servers are healthy", func() bool {
		status, _ = c.GetStatus(c.t.Context(), &emptypb.Empty{}) // After an error, status is nil and the wait goes on.
		return len(slices.DeleteFunc(status.GetServers(), func(s *api.Server) bool { return !s.GetHealthy() })) == 3
	})
	write := func() {
		_, err := c.CreateToken(c.t.Context(), &api.CreateTokenRequest{Role: "viewer"})
		check(c.t, err)
	}
	for until := time.Now().Add(time.Second + rand.N(time.Second)); time.Now().Before(until); {
		write()
	}
	leader, died := c.nodes[status.GetLeader()], time.Now()
	check(c.t, leader.cmd.Process.Kill())
	<-leader.exited
	write()
	waited := time.Since(died)
	c.start(status.GetLeader(), "run")
	return waited.Seconds() * 1000
}

// loseBareLeader measures the baseline for loseLeader: the milliseconds from stopping the leader of three plain Raft nodes until
// the next write commits. The nodes run in this process and keep their logs in memory.
func loseBareLeader(t *testing.T) float64 {
	var nodes []*raft.Raft
	var seats raft.Configuration
	for _, name := range []string{"a", "b", "c"} {
		transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 3, waitTimeout, io.Discard)
		check(t, err)
		store := raft.NewInmemStore()
		node, err := raft.NewRaft(server.RaftConfig(name, hclog.NewNullLogger()), noState{}, store, store, raft.NewDiscardSnapshotStore(), transport)
		check(t, err)
		defer func() { check(t, node.Shutdown().Error()) }()
		nodes, seats.Servers = append(nodes, node), append(seats.Servers, raft.Server{ID: raft.ServerID(name), Address: transport.LocalAddr()})
	}
	check(t, nodes[0].BootstrapCluster(seats).Error())
	writes := func(node *raft.Raft) bool { return node.State() == raft.Leader && node.Apply(nil, 0).Error() == nil }
	eventually(t, "a leader", func() bool { return slices.ContainsFunc(nodes, writes) })
	time.Sleep(time.Second + rand.N(time.Second))
	leader, died := nodes[slices.IndexFunc(nodes, writes)], time.Now()
	check(t, leader.Shutdown().Error())
	eventually(t, "the next leader", func() bool { return slices.ContainsFunc(nodes, writes) })
	return time.Since(died).Seconds() * 1000
}
