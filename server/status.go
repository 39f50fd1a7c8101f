package server

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

func (e engine) GetStatus(ctx context.Context, _ *emptypb.Empty) (*api.Status, error) {
	reply := &api.Status{Leader: e.name, ClusterId: e.identity.ClusterID(), Hosts: e.hostsForUsers(ctx), Time: timestamppb.New(e.Now())}
	e.addReleases(ctx, reply)
	for _, server := range reply.GetServers() {
		server.ClockOffset = e.clockOffset(server.GetName())
	}
	return reply, nil
}

func hasRelease(server *api.Server) bool { return server.GetRelease() != "" }

// addReleases adds the nodes' releases and the upgrade note to a status. A follower also calls it, because a leader of the first
// release leaves those out.
func (s *Server) addReleases(ctx context.Context, reply *api.Status) {
	reply.Servers = s.describeServers(ctx)
	for _, host := range reply.GetHosts() {
		host.Release = cmp.Or(host.GetRelease(), level.FirstRelease)
	}
	reply.Upgrade = upgradeNote(reply)
}

func (e engine) ListTargets(context.Context, *emptypb.Empty) (*api.ListTargetsResponse, error) {
	view, reply := e.state.View(), &api.ListTargetsResponse{}
	add := func(role, name, address string) {
		labels := map[string]string{"role": role, "node": name}
		address, secure := strings.CutPrefix(address, "https://")
		if secure {
			labels["__scheme__"] = "https"
		}
		if address != "" {
			reply.Targets = append(reply.Targets, &api.Target{Targets: []string{address}, Labels: labels})
		}
	}
	for _, raftPeer := range e.raftServers() {
		peer := pki.Peer{Role: pki.Server, Name: string(raftPeer.ID)}
		add(peer.Role, peer.Name, fsm.Get[*wire.Member](view, peer.String()).GetHttp())
	}
	for _, host := range fsm.List[*api.Host](view, "") {
		add(pki.Agent, host.GetName(), host.GetHttp())
	}
	reply.Targets = dropSharedAddresses(reply.Targets)
	return reply, nil
}

// dropSharedAddresses removes the targets whose address several nodes have, such as a loopback address on different machines.
// Scraping that address would report one node's figures under each of their names.
func dropSharedAddresses(targets []*api.Target) []*api.Target {
	nodes := map[string]int{}
	for _, target := range targets {
		nodes[target.GetTargets()[0]]++
	}
	return slices.DeleteFunc(targets, func(target *api.Target) bool { return nodes[target.GetTargets()[0]] > 1 })
}
