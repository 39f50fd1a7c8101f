package server

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/clock"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/wire"
	"holdco/record"
)

// indexJump is added to the index of a rebuilt log, to put it beyond any index that the lost servers reached. Hosts report their
// progress by index, and an index from the lost part of the log would otherwise look current.
const indexJump = 1 << 32

// Recover makes a stopped server the only server of a cluster that has lost its majority for good. It bans the other servers, and
// returns their names. Changes that never reached this server are lost.
func Recover(folder *node.Folder, address string) (dropped []string, err error) {
	if !folder.Member() {
		return nil, fmt.Errorf("%s belongs to no cluster; pass the --data-dir of a server that survived", folder.Dir)
	}
	name, quiet := folder.Settings.Name, hclog.NewNullLogger()
	logs, snapshots, err := openRaftStores(folder, quiet)
	if err != nil {
		return nil, err
	}
	state := fsm.New()
	_, transport := raft.NewInmemTransport("")
	err = raft.RecoverCluster(RaftConfig(name, quiet), state, logs, logs, snapshots, transport, soleServer(name, address))
	if err := errors.Join(err, logs.Close()); err != nil {
		return nil, err
	}
	err = writeSoleServerSnapshot(folder, address, state, func(tx *fsm.Tx) error {
		prefix := pki.Server + "/"
		for _, row := range tx.Rows(proto.MessageName(&wire.Member{}), prefix) {
			if other := strings.TrimPrefix(row.Key, prefix); other != name {
				dropped = append(dropped, other)
				ban(tx, pki.Peer{Role: pki.Server, Name: other})
				tx.Delete(row.Key, row.Value)
			}
		}
		for _, host := range fsm.List[*api.Host](tx.View, "") {
			if err := restartFromState(tx, host.GetName(), "the cluster was recovered from one server"); err != nil {
				return err
			}
			if head := fsm.Get[*wire.RecordHead](tx.View, host.GetName()); head != nil {
				tx.Put(host.GetName(), "", &wire.RecordHead{Seq: head.GetSeq(), Hash: head.GetHash(), Recovered: true})
			}
		}
		return AddEvent(tx, nil, record.Freeform("cluster_recovered", map[string]any{"server": name}))
	})
	if err != nil {
		return nil, err
	}
	folder.Servers = []string{address}
	return dropped, folder.Save()
}

func soleServer(name, address string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(name), Address: raft.ServerAddress(address)}}}
}

// applyOffline applies a transaction directly to an FSM on which Raft is not running.
func applyOffline(state *fsm.FSM, draft func(*fsm.Tx) error) error {
	now := clock.New()
	// This sets the clock as the next leader will set its own, so that the transaction's time agrees with that leader's.
	now.Lead(lastTick(state.View()).AsTime())
	tx := state.Begin(now.Now())
	if err := draft(tx); err != nil {
		return err
	}
	entry, err := tx.Entry("", nil)
	if err != nil {
		return err
	}
	err, _ = state.Apply(&raft.Log{Index: tx.Index + indexJump, Data: entry}).(error)
	return err
}

// writeSoleServerSnapshot applies draft to state, and writes the result as the newest snapshot of a folder whose log is empty. The
// snapshot's configuration has only the folder's own server.
func writeSoleServerSnapshot(folder *node.Folder, address string, state *fsm.FSM, draft func(*fsm.Tx) error) error {
	if err := applyOffline(state, draft); err != nil {
		return err
	}
	logs, snapshots, err := openRaftStores(folder, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	defer logs.Close()
	earlier, err := snapshots.List()
	if err != nil {
		return err
	}
	term := uint64(1)
	if len(earlier) > 0 {
		term = earlier[0].Term
	}
	_, transport := raft.NewInmemTransport("")
	view := state.View()
	sink, err := snapshots.Create(raft.SnapshotVersionMax, view.Index, term, soleServer(folder.Settings.Name, address), view.Index, transport)
	if err != nil {
		return err
	}
	return view.Persist(sink)
}
