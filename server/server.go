// Package server runs on a server, which is a member of the Raft cluster. It holds the CA, the API, the scheduler's loop, the blob
// store and the record. The leader answers every call from a user or an agent, and the other servers forward such calls to it.
// A server never runs a sandbox. It knows a firm only by name, and the office adds the rest as an Extension.
//
// Rows are changed through Server.Update or Server.UpdateOnce. A function that takes an *fsm.Tx writes its rows to that transaction,
// so they take effect only when the caller's transaction commits.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"holdco/api"
	"holdco/blobstore"
	"holdco/fsm"
	"holdco/internal/clock"
	"holdco/internal/gossip"
	"holdco/internal/node"
	"holdco/internal/pipe"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// Config holds a server's settings. The caller still owns the folder and the ports, and must close them.
type Config struct {
	// Folder must already belong to a cluster, through Init or join.Cluster.
	Folder *node.Folder
	Ports  *node.Ports
	// Address is where other nodes reach Ports.TLS.
	Address string
	Log     *slog.Logger
	// Release is the program's version.
	Release string
	// CertificateLife is the lifetime of the certificates that this server issues. It defaults to pki.Lifetime.
	CertificateLife time.Duration
	// LeaseLength is how long a host's lease lasts. It defaults to 15 seconds, and only tests shorten it. All servers must agree
	// on it, because a new leader waits this long for the leases that the last leader granted.
	LeaseLength time.Duration
	// Extend creates the server's extension, before the server takes any call.
	Extend func(*Server) Extension
	// Pages creates the web UI, and may be nil. conn reaches the API with no credentials of its own, and now tells the cluster's time.
	Pages func(conn grpc.ClientConnInterface, now func() time.Time) (Pages, error)
}

// Pages is the web UI. It serves every path of the --http port that the server does not serve itself.
type Pages interface {
	http.Handler
	// Answers reports whether the UI is served under this value of the Host header. No firm's site is served under such a name.
	Answers(host string) bool
}

// Extension adds services to a server, and keeps their state in the server's Raft log. The office is the only extension.
type Extension interface {
	// Register adds gRPC services, and says who may call each method.
	Register(grpc.ServiceRegistrar) Access
	// Routes adds the JSON routes of those services.
	Routes(ctx context.Context, mux *runtime.ServeMux, conn grpc.ClientConnInterface) error
	// Lead runs on the leader. ctx ends when the server stops leading.
	Lead(ctx context.Context)
	// Site returns the handler for the --site port of every server.
	Site() http.Handler
	// FirmEvents returns an EventTest for the firm that has the given name now, or nil if no firm has that name.
	FirmEvents(ctx context.Context, view *fsm.View, firm string) (EventTest, error)
	// FirmHasBlob reports whether a firm's token, and the hosts of its sandboxes, may read a blob.
	FirmHasBlob(ctx context.Context, view *fsm.View, firm string, blob *api.Blob) (bool, error)
	Dependents
	prometheus.Collector
}

type Server struct {
	config    Config
	name      string
	identity  *pki.Identity
	log       *slog.Logger
	clock     *clock.Clock
	state     *fsm.FSM
	raft      *raft.Raft
	raftStore *timedStore
	transport *watchedTransport
	blobs     *blobstore.Store
	gossip    *gossip.Pool
	peers     *rpc.Pool
	access    Access
	extension Extension
	metrics   *metrics
	started   time.Time

	// raftJoined is closed once this server knows that no other copy of its data folder is running, and so may take part in Raft.
	raftJoined chan struct{}
	// term is nil unless this server leads and has applied all that earlier leaders committed.
	term atomic.Pointer[term]
	// leaderCtx ends when Raft sees the leader change, or sees that there is none.
	leaderCtx atomic.Pointer[context.Context]
	// clockOffsets holds how far ahead of the cluster's time each server's machine was when last asked.
	clockOffsets atomic.Pointer[map[string]time.Duration]
	// otherCopy is when and where another copy of this server was last seen, or nil.
	otherCopy atomic.Pointer[copySighting]
	// collectorLock keeps blobs from being deleted while a backup reads them.
	collectorLock sync.RWMutex
	// leadershipTransfers limits how often a leader with a full disk tries to hand over to another server.
	leadershipTransfers rate.Sometimes

	// failed receives the error for which the server must stop.
	failed chan error

	runCtx  context.Context
	stop    context.CancelFunc
	loops   sync.WaitGroup
	closers []func() error
}

// Start starts a server, which takes calls from then on. Call Ready to wait until it is a voter in the cluster.
func Start(config Config) (_ *Server, err error) {
	folder := config.Folder
	config.CertificateLife = cmp.Or(config.CertificateLife, pki.Lifetime)
	s := &Server{
		config: config, name: folder.Settings.Name, identity: folder.Identity, log: config.Log, started: time.Now(),
		clock: clock.New(), state: fsm.New(), peers: rpc.NewPool(folder.Identity), access: engineAccess(), metrics: newMetrics(),
		leadershipTransfers: rate.Sometimes{Interval: 10 * time.Second}, raftJoined: make(chan struct{}), failed: make(chan error, 1),
	}
	s.runCtx, s.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	s.onClose(func() error { s.peers.Close(); return nil })
	if err := s.openBlobStore(); err != nil {
		return nil, err
	}
	if err := s.renewOwnCertificate(); err != nil {
		return nil, err
	}
	raftConns := pipe.NewListener(advertisedAddr(config.Address))
	if err := s.startRaft(raftConns); err != nil {
		return nil, err
	}
	s.watchLeaderChanges()
	self := pki.Peer{Role: pki.Server, Name: s.name}
	if s.gossip, err = gossip.Start(self, config.Address, s.identity.GossipKey, config.Ports, s.log); err != nil {
		return nil, err
	}
	s.onClose(s.gossip.Close)

	calls := s.newGRPC()
	s.onClose(func() error { calls.Stop(); return nil })
	if err := s.serveTLS(calls, raftConns); err != nil {
		return nil, err
	}
	if err := s.enterRaft(); err != nil {
		return nil, err
	}
	if err := s.serveHTTP(); err != nil {
		return nil, err
	}
	s.loops.Go(s.runLeadership)
	s.loops.Go(func() { s.gossip.KeepJoined(s.runCtx, s.knownServers) })
	s.loops.Go(s.runClockSync)
	s.loops.Go(s.markFolderUpgraded)
	s.loops.Go(s.runBlobChecks)
	s.loops.Go(s.runCertificateRenewal)
	return s, nil
}

func (s *Server) newGRPC() *grpc.Server {
	calls := rpc.NewServer()
	guarded := guardedRegistrar{s, calls}
	api.RegisterEngineServer(guarded, engine{Server: s})
	wire.RegisterNodesServer(guarded, nodes{Server: s})
	wire.RegisterReplicaServer(guarded, replica{Server: s})
	s.extension = s.config.Extend(s)
	maps.Copy(s.access, s.extension.Register(guarded))
	return calls
}

// These types implement the gRPC services Engine, Nodes and Replica. Their methods are spread over this package's files by subject.
type (
	engine struct {
		*Server
		api.UnimplementedEngineServer
	}
	nodes struct {
		*Server
		wire.UnimplementedNodesServer
	}
	replica struct {
		*Server
		wire.UnimplementedReplicaServer
	}
)

// serveTLS shares the one mTLS port between gRPC and Raft.
func (s *Server) serveTLS(calls *grpc.Server, raftConns *pipe.Listener) error {
	config, err := s.identity.ServerTLS(pki.GRPC, pki.Raft, pki.FirstRaft)
	if err != nil {
		return err
	}
	callConns := pipe.NewListener(s.config.Ports.TLS.Addr())
	go calls.Serve(callConns) //nolint:errcheck // It returns only when it is stopped.
	go pki.Accept(s.config.Ports.TLS, config, func(conn *tls.Conn) {
		state := conn.ConnectionState()
		switch caller, key := pki.Caller(state); {
		case state.NegotiatedProtocol == pki.GRPC:
			callConns.Give(conn)
		case slices.Contains(s.raftProtocols(), state.NegotiatedProtocol) && caller.Role == pki.Server &&
			checkBan(s.state.View(), key) == nil && s.awaitRaft():
			raftConns.Give(conn)
		default:
			conn.Close()
		}
	})
	return nil
}

func (s *Server) onClose(f func() error) { s.closers = append(s.closers, f) }

// Close stops the server. Sandboxes keep running on their hosts.
func (s *Server) Close() error {
	s.stop()
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.loops.Wait()
	return errors.Join(errs...)
}

// Failed returns a channel that receives an error if the server finds that it must stop. The caller should then call Close.
func (s *Server) Failed() <-chan error { return s.failed }

// State returns this server's FSM, which may lag unless the server leads.
func (s *Server) State() *fsm.FSM { return s.state }

// TuneGC makes Go's garbage collector run less often, unless the operator has set GOGC. It is for a process that runs only
// a server. Each collection walks the whole FSM, which by default takes a fifth of a busy leader's time.
func TuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
}
