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

// cluster is a cluster in this process, as one of its servers serves it.
type cluster struct{ *testcluster.Server }

func start(t *testing.T) cluster { return cluster{testcluster.Start(t)} }

// host is a host without an agent, for which the test makes the foreman's calls.
type host struct {
	*testcluster.Host
	officerpc.DeskClient
}

func (c cluster) join(name string) host {
	joined := c.AddHost(name)
	return host{joined, officerpc.NewDeskClient(joined.Conn)}
}

// simulate joins simulated hosts, which run firms to their goals by themselves.
func (c cluster) simulate(names ...string) (*simhost.Fleet, map[string]*testcluster.Host) {
	fleet, hosts := simhost.New(c.T), map[string]*testcluster.Host{}
	for _, name := range names {
		hosts[name] = fleet.Join(c.Token(pki.Agent, ""), name)
	}
	return fleet, hosts
}

// placed waits until a sandbox is assigned to a host.
func (c cluster) placed(name, host string) *wire.Placement {
	return wire.PlacementOf(c.AwaitSandbox(name, func(sandbox *api.Sandbox) bool { return sandbox.GetHost() == host }))
}
