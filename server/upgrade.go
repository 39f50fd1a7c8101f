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

// This file keeps a rolling upgrade safe. A level is a number for what a release supports, and the cluster's level rises once
// every server runs this release. Until then an older server may become the leader, so nothing is stored or promised that it could
// not handle. Afterwards older servers are refused.

const levelKey = "cluster"

// Level returns the cluster's level, which is the number of the newest release that every server has reached. It never falls.
func Level(view *fsm.View) uint32 { return fsm.Get[*wire.ClusterLevel](view, levelKey).GetLevel() }

// NeedLevel returns an error unless every server runs this release. The parameter what names the feature that needs this release,
// and becomes the subject of the error's sentence.
func NeedLevel(view *fsm.View, what string) error {
	if Level(view) >= level.Current {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "%s has to wait until every server runs this release; "+
		"upgrade or remove those that `holdco status` names, and try again", what)
}

// checkRequestLevel refuses a request that has a field which an older leader would ignore.
func checkRequestLevel(view *fsm.View, method string, request any) error {
	if Level(view) >= level.Current {
		return nil
	}
	if field := rpc.NewField(method, request); field != "" {
		return NeedLevel(view, "`"+field+"`")
	}
	return nil
}

// checkRowLevel refuses a change that would crash an older server, or make it delete a blob that is still needed.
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

// checkServerLevel refuses a server whose release is too old to read the cluster's log.
func checkServerLevel(view *fsm.View, nodeLevel uint32) error {
	if nodeLevel < Level(view) {
		return status.Error(codes.FailedPrecondition, "every server of this cluster has been upgraded, and this one runs an older release; upgrade it too")
	}
	return nil
}

// moveOffOlderHost moves the sandboxes whose policy a host can't enforce, because its agent was downgraded.
func moveOffOlderHost(tx *fsm.Tx, host string, nodeLevel uint32) {
	if nodeLevel >= level.Current {
		return
	}
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if live(sandbox.GetInfo()) && sandbox.GetWiring().GetLevel() > nodeLevel {
			Displace(tx, sandbox, "its host went back to an older release, which would not enforce all of its policy")
		}
	}
}

// raftProtocols lists the Raft protocols that this server accepts and offers. The first release knows only pki.FirstRaft, so once
// the level has risen, a server of that release can neither receive the log nor vote.
func (s *Server) raftProtocols() []string {
	if Level(s.state.View()) > 0 {
		return []string{pki.Raft}
	}
	return []string{pki.Raft, pki.FirstRaft}
}

// raiseLevel waits until every server runs this release, and then stores the new level.
func (s *Server) raiseLevel(ctx context.Context) {
	for wait := time.Duration(0); Level(s.state.View()) < level.Current && rpc.Sleep(ctx, wait); wait = time.Second {
		older := func(server *api.Server) bool { return server.GetLevel() < level.Current }
		if !slices.ContainsFunc(s.describeServers(ctx), older) {
			_ = s.Update(ctx, func(tx *fsm.Tx) error { // After a failure the level is still low, so the loop tries again.
				tx.Put(levelKey, "", &wire.ClusterLevel{Level: level.Current})
				return nil
			})
		}
	}
}

// markFolderUpgraded waits for the level to rise, and then marks the data folder so that older releases refuse it. They would
// panic on reading its log.
func (s *Server) markFolderUpgraded() {
	if s.state.Until(s.runCtx, func(view *fsm.View) (bool, error) { return Level(view) > 0, nil }) != nil {
		return
	}
	for s.config.Folder.MarkUpgraded() != nil && rpc.Sleep(s.runCtx, time.Minute) {
		s.log.Warn("the data folder could not be marked as this release's; don't start an older one on it")
	}
}

// upgradeNote tells users which nodes still need an upgrade, and what is waiting for them.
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

// leaderMissesUpgradedRuns reports whether the leader would get a sweep's report wrong during an upgrade. A run that used both
// releases must not be scored, and a leader of the first release doesn't know that. There may be such runs once a host or an earlier
// leader has run this release. A stored tick (see halts.go) reveals such a leader, because the first release commits no ticks.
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
