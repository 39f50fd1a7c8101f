package service_test

import (
	"testing"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/testenv/simhost"
)

func must[T any](value T, err error) T { return testcluster.Must(value, err) }

// cluster is the test rig: a cluster that runs in this process, and is called through one of its servers.
type cluster struct{ *testcluster.Server }

func start(t *testing.T) cluster { return cluster{testcluster.Start(t)} }

// host is a fake host with no agent. The test itself makes the calls that the foreman would make.
type host struct {
	*testcluster.Host
	officerpc.DeskClient
}

func (c cluster) join(name string) host {
	joined := c.AddHost(name)
	return host{joined, officerpc.NewDeskClient(joined.Conn)}
}

// simulate adds hosts with simulated workers, who bring any firm to its goal without further help from the test.
func (c cluster) simulate(names ...string) (*simhost.Fleet, map[string]*testcluster.Host) {
	fleet, hosts := simhost.New(c.T), map[string]*testcluster.Host{}
	for _, name := range names {
		hosts[name] = fleet.Join(c.Token(pki.Agent, ""), name)
	}
	return fleet, hosts
}

// placed waits until a sandbox is assigned to the given host, and returns its placement.
func (c cluster) placed(name, host string) *wire.Placement {
	return wire.PlacementOf(c.AwaitSandbox(name, func(sandbox *api.Sandbox) bool { return sandbox.GetHost() == host }))
}
