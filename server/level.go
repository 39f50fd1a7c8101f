package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file keeps an upgrade safe. The cluster's level rises once every server runs this release. Until then, any of
// them may lead next, so nothing is stored or promised that the older ones can't carry. Afterwards they are refused.

const levelKey = "cluster"

// Level is the level that every server has reached. It never falls.
func Level(view *fsm.View) uint32 { return fsm.Get[*wire.ClusterLevel](view, levelKey).GetLevel() }

// NeedLevel refuses what the servers can't all carry yet. what is the subject of a sentence.
func NeedLevel(view *fsm.View, what string) error {
	if Level(view) >= level.Current {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "%s has to wait until every server runs this release; "+
		"upgrade or remove those that `holdco status` names, and try again", what)
}

// checkRequestLevel refuses a request with a field that the next leader might ignore.
func checkRequestLevel(view *fsm.View, method string, request any) error {
	if Level(view) >= level.Current {
		return nil
	}
	if field := rpc.NewField(method, request); field != "" {
		return NeedLevel(view, "`"+field+"`")
	}
	return nil
}

// checkRowLevel refuses a change that would crash an older server, or have it delete a blob.
func checkRowLevel(tx *fsm.Tx) error {
	if Level(tx.View) >= level.Current {
		return nil
	}
	for row := range tx.Written() {
		if what := level.Unstorable(row); what != "" {
			return NeedLevel(tx.View, "storing "+what)
		}
	}
	return nil
}

// checkServerLevel refuses a server that could not read the log.
func checkServerLevel(view *fsm.View, its uint32) error {
	if its < Level(view) {
		return status.Error(codes.FailedPrecondition, "every server of this cluster has been upgraded, and this one runs an older release; upgrade it too")
	}
	return nil
}

// moveOffOlderHost drafts the move of the sandboxes that a host can't enforce, because its agent was downgraded.
func moveOffOlderHost(tx *fsm.Tx, host string, its uint32) {
	if its >= level.Current {
		return
	}
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if live(sandbox.GetInfo()) && sandbox.GetWiring().GetLevel() > its {
			Displace(tx, sandbox, "its host went back to an older release, which would not enforce all of its policy")
		}
	}
}

// raftProtocols lists those that this server speaks with others. The first release knows only pki.FirstRaft,
// so once the level has risen, it can neither be sent the log nor vote.
func (s *Server) raftProtocols() []string {
	if Level(s.state.View()) > 0 {
		return []string{pki.Raft}
	}
	return []string{pki.Raft, pki.FirstRaft}
}

// raiseLevel returns once the cluster is at this release's level.
func (s *Server) raiseLevel(ctx context.Context) {
	for Level(s.state.View()) < level.Current {
		older := func(server *api.Server) bool { return server.GetLevel() < level.Current }
		if !slices.ContainsFunc(s.describeServers(ctx), older) {
			err := s.Update(ctx, func(tx *fsm.Tx) error {
				tx.Put(levelKey, "", &wire.ClusterLevel{Level: level.Current})
				return nil
			})
			if err == nil {
				return
			}
		}
		if !rpc.Sleep(ctx, time.Second) {
			return
		}
	}
}

// markFolderUpgraded has older releases refuse this server's folder once its log is beyond them. They would panic at it.
func (s *Server) markFolderUpgraded() {
	if s.state.Until(s.runCtx, func(view *fsm.View) (bool, error) { return Level(view) > 0, nil }) != nil {
		return
	}
	for s.config.Folder.MarkUpgraded() != nil && rpc.Sleep(s.runCtx, time.Minute) {
		s.log.Warn("the data folder could not be marked as this release's; don't start an older one on it")
	}
}

// upgradeNote says what waits for which nodes.
func upgradeNote(reply *api.Status) string {
	var servers, hosts, notes []string
	for _, server := range reply.GetServers() {
		if server.GetRelease() != "" && server.GetLevel() < level.Current {
			servers = append(servers, server.GetName())
		}
	}
	for _, host := range reply.GetHosts() {
		if host.GetLevel() < level.Current {
			hosts = append(hosts, host.GetName())
		}
	}
	if len(servers) > 0 {
		notes = append(notes, fmt.Sprintf("new features wait for these servers: %s", strings.Join(servers, ", ")))
	}
	if len(hosts) > 0 {
		notes = append(notes, fmt.Sprintf("firms that start after the servers' upgrade wait for other hosts than these: %s", strings.Join(hosts, ", ")))
	}
	return strings.Join(notes, "; ")
}

// leaderMissesUpgradedRuns reports whether the leader is of the first release, and a run may have met this one: on a
// host, or under an earlier leader. Only a leader of this release commits pulses.
func (s *Server) leaderMissesUpgradedRuns(ctx context.Context) bool {
	view := s.state.View()
	if Level(view) > 0 {
		return false
	}
	upgraded := func(host *api.Host) bool { return host.GetLevel() > 0 }
	if lastTick(view) == nil && !slices.ContainsFunc(fsm.List[*api.Host](view, ""), upgraded) {
		return false
	}
	address, name := s.raft.LeaderWithID()
	return s.describePeer(metadata.NewOutgoingContext(ctx, nil), raft.Server{ID: name, Address: address}).GetLevel() == 0
}
