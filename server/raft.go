package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"golang.org/x/time/rate"

	"holdco/internal/node"
	"holdco/internal/pipe"
	"holdco/internal/pki"
	"holdco/internal/rpc"
)

const (
	raftIOTimeout = 10 * time.Second
	// raftSilenceTimeout is how long a peer's kernel may fail to answer before Raft's connection is closed and dialed again.
	raftSilenceTimeout = 3 * time.Second
	snapshotsKept      = 2
	// LogCacheSize is how many of the newest Raft entries are kept in memory.
	LogCacheSize = 512
)

// Init sets up a data folder for the first server of a new cluster.
func Init(folder *node.Folder, address string) error {
	if folder.Member() {
		return fmt.Errorf("%s holds a cluster already; start it with `holdco server run`, or pass an empty --data-dir for a new one", folder.Dir)
	}
	name := folder.Settings.Name
	identity, err := pki.NewCluster(name)
	if err != nil {
		return err
	}
	logs, snapshots, err := openRaftStores(folder, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	_, transport := raft.NewInmemTransport("")
	err = raft.BootstrapCluster(RaftConfig(name, hclog.NewNullLogger()), logs, logs, snapshots, transport, soleServer(name, address))
	if errors.Is(err, raft.ErrCantBootstrap) {
		err = fmt.Errorf("%s holds Raft data but no identity; put back its node.json, or pass an empty --data-dir", folder.Dir)
	}
	if err := errors.Join(err, logs.Close()); err != nil {
		return err
	}
	folder.Identity, folder.Servers = identity, []string{address}
	return folder.Save()
}

func openRaftStores(folder *node.Folder, log hclog.Logger) (*raftboltdb.BoltStore, raft.SnapshotStore, error) {
	if err := os.MkdirAll(folder.Path("raft"), 0o700); err != nil {
		return nil, nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(folder.Path("raft"), snapshotsKept, log)
	if err != nil {
		return nil, nil, err
	}
	path := folder.Path("raft", "log.db")
	logs, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return nil, nil, fmt.Errorf("can't open %s: %w; put back a copy of the data folder, or join again with an empty one", path, err)
	}
	return logs, snapshots, nil
}

// RaftConfig returns the Raft settings of a server. It is exported for the benchmarks, which compare servers with plain Raft under
// the same settings.
func RaftConfig(name string, log hclog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(name), log
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.BatchApplyCh, config.MaxAppendEntries = true, 256
	return config
}

func (s *Server) startRaft(conns *pipe.Listener) error {
	log := newRaftLog(s.runCtx, s.log)
	logs, snapshots, err := openRaftStores(s.config.Folder, log)
	if err != nil {
		return err
	}
	s.onClose(logs.Close)
	s.raftStore = &timedStore{raftStore: newReservingStore(logs, s.config.Folder.Dir, reservePath(s.config.Folder))}
	cache, err := raft.NewLogCache(LogCacheSize, s.raftStore)
	if err != nil {
		return err
	}
	s.transport = &watchedTransport{calls: make(chan raft.RPC), NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: raftStream{conns, s}, Logger: log, MaxPool: 3, Timeout: raftIOTimeout,
	})}
	s.onClose(s.transport.Close)
	if s.raft, err = raft.NewRaft(RaftConfig(s.name, log), s.state, cache, s.raftStore, snapshots, s.transport); err != nil {
		return fmt.Errorf("can't start Raft on %s: %w", s.config.Folder.Dir, err)
	}
	s.onClose(func() error { return s.raft.Shutdown().Error() })
	return nil
}

// enterRaft lets the server take part in Raft, unless another copy of its data folder is already running.
func (s *Server) enterRaft() error {
	if err := s.checkOnlyCopy(s.runCtx); err != nil {
		return err
	}
	close(s.raftJoined)
	if servers := s.raftServers(); len(servers) == 1 {
		former := append(slices.Clone(s.config.Folder.Servers), string(servers[0].Address))
		s.loops.Go(func() { s.watchFormerAddresses(former) })
		lookForLeader(s.raft) // With no other server, there is no reason to wait for an election timeout.
	}
	s.loops.Go(func() { s.transport.forwardCalls(s.runCtx, s.raft.AppliedIndex) })
	s.loops.Go(func() { tuneElections(s.runCtx, s.raft, s.raftStore, s.log) })
	return nil
}

// awaitRaft waits until enterRaft has succeeded. It reports false if the server stops first.
func (s *Server) awaitRaft() bool {
	select {
	case <-s.raftJoined:
		return true
	case <-s.runCtx.Done():
		return false
	}
}

// raftServers lists the servers in Raft's latest configuration.
func (s *Server) raftServers() []raft.Server {
	return s.raft.GetConfiguration().Configuration().Servers
}

// raftStream carries Raft over the mTLS port.
type raftStream struct {
	net.Listener
	server *Server
}

func (r raftStream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	if !r.server.awaitRaft() {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(r.server.runCtx, min(timeout, raftSilenceTimeout))
	defer cancel()
	socket, err := rpc.DialTCP(ctx, string(address), func() time.Duration { return raftSilenceTimeout })
	if err != nil {
		return nil, err
	}
	config := r.server.identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.Raft)
	config.NextProtos = r.server.raftProtocols()
	conn := tls.Client(socket, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}

// advertisedAddr is a net.Addr whose host may be a name.
type advertisedAddr string

func (advertisedAddr) Network() string  { return "tcp" }
func (a advertisedAddr) String() string { return string(a) }

// raftLog forwards Raft's log messages to slog. Errors become warnings, each at most once a minute, because Raft repeats them many
// times a second while a server is unreachable. Raft's info messages and warnings are logged at the debug level, and the rest are dropped.
type raftLog struct {
	log *slog.Logger
	// runCtx ends before Raft is stopped. The errors that Raft logs from then on are expected, and don't become warnings.
	runCtx   context.Context
	limiters sync.Map // maps a message to its *rate.Sometimes
}

func newRaftLog(runCtx context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, runCtx: runCtx})
	return logger
}

func (l *raftLog) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level >= hclog.Error && l.runCtx.Err() == nil {
		limiter, _ := l.limiters.LoadOrStore(message, &rate.Sometimes{Interval: time.Minute})
		limiter.(*rate.Sometimes).Do(func() { l.log.Warn("raft: "+message, args...) })
	} else if level >= hclog.Info {
		l.log.Debug("raft: "+message, args...)
	}
}
