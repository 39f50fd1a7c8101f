// Package agent is the daemon that runs on each host. It runs the sandboxes that the servers assign to the host, enforces
// their policies for as long as the host has a lease, carries tunnels, and ships the record to the servers. It decides
// nothing about placement, and knows nothing of firms: the office's code comes in as Plugins.
package agent

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/clock"
	"holdco/internal/gossip"
	"holdco/internal/metricsserver"
	"holdco/internal/node"
	"holdco/internal/pipe"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/watched"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/record"
)

// callTimeout is how long a call to the servers is retried while the cluster has no leader.
const callTimeout = time.Minute

// Config holds an agent's settings. The caller remains responsible for closing Folder and Ports.
type Config struct {
	// Folder is the agent's data folder, which must have joined a cluster.
	Folder *node.Folder
	Ports  *node.Ports
	// Address is where other nodes reach Ports.TLS.
	Address string
	Log     *slog.Logger
	// Release is the program's version.
	Release string
	Drivers *Drivers
	// Builtin is the path of holdco-builtin, which the sandboxes of firms get. It is empty if the host lacks it.
	Builtin string
	// Lenient makes the host accept a sandbox even if it can't provide the isolation or enforce the limits that the sandbox asks for.
	Lenient bool
	// Private lists the private address ranges to which a policy's rules may allow traffic.
	Private []netip.Prefix
	// Proxy is an HTTP proxy through which to reach public addresses, or nil.
	Proxy *url.URL
	// ProxyByName lets the proxy, and not this host, resolve the names that rules allow.
	ProxyByName bool
	// Reserve is how much of the machine's CPUs, memory and disk is kept back from sandboxes.
	Reserve *api.Resources
	// MinFreeDisk is the free space, in bytes, below which the host takes no new sandbox.
	MinFreeDisk int64
	// Plugins returns the agent's plugins by name, given its connection to the servers. It may be nil.
	Plugins func(grpc.ClientConnInterface) map[string]Plugin
}

// Agent is a running agent.
type Agent struct {
	config  Config
	name    string
	runID   string // a random id of this run of the agent
	log     *slog.Logger
	clock   *clock.Clock
	conn    *rpc.Conn
	servers wire.NodesClient
	gossip  *gossip.Pool
	ca      *netguard.CA
	guard   *netguard.Guard
	record  *record.Log
	images  *imageCache
	plugins map[string]Plugin
	metrics *metrics
	lease   lease
	// renewNow wakes the loop that renews the lease.
	renewNow chan struct{}
	// describeNow wakes syncDescription, so that the servers learn at once of a change in this host.
	describeNow chan struct{}
	// inForce holds the assignments that this host has applied. It is nil until the first arrive.
	inForce watched.Value[*wire.Assignments]

	shortage     watched.Value[shortage]
	checkingDisk sync.Mutex
	// driversUntried is set while some drivers have not been probed, because the disk was full when the agent started.
	driversUntried atomic.Bool

	registering    sync.Mutex
	shipping       sync.Mutex
	checkingHealth sync.Mutex
	unreachable    unreachableHosts

	mu           sync.Mutex          // also guards config.Folder.Servers
	sandboxes    map[string]*sandbox // by the Key of their placement
	restartWatch context.CancelFunc
	unsaved      bool // set if a full disk kept the data folder's state from being saved

	ctx     context.Context
	cancel  context.CancelFunc
	loops   sync.WaitGroup
	closers []func() error
}

// Start starts an agent, which keeps trying to reach the servers. Use Ready to wait until it has a lease.
func Start(config Config) (_ *Agent, err error) {
	folder := config.Folder
	a := &Agent{
		config: config, name: folder.Settings.Name, runID: rand.Text(), log: config.Log, clock: clock.New(),
		renewNow: make(chan struct{}, 1), describeNow: make(chan struct{}, 1), restartWatch: func() {}, sandboxes: map[string]*sandbox{},
	}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Close())
		}
	}()
	for _, step := range []func() error{a.connect, a.learnTimeAtStart, a.saveAtStart, a.openStores, a.serveHTTP, a.serveTLS} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	a.loops.Go(func() { a.gossip.KeepJoined(a.ctx, a.knownServers) })
	a.driversUntried.Store(len(config.Drivers.matching(driverState.waitsForDisk)) > 0)
	a.checkDisk()
	a.loops.Go(a.watchDisk)
	a.loops.Go(a.followAssignments)
	a.loops.Go(a.renewLease)
	a.loops.Go(a.finishProbing)
	a.loops.Go(a.syncDescription)
	a.loops.Go(a.collectImages)
	a.loops.Go(a.shipRecord)
	return a, nil
}

func (a *Agent) connect() (err error) {
	identity := a.config.Folder.Identity
	a.conn = rpc.Dial(a.knownServers(), rpc.Options{TLS: identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: callTimeout,
		Instance: strings.Join([]string{a.config.Folder.Instance, a.runID, a.config.Folder.LastRun}, ",")})
	a.onClose(a.conn.Close)
	a.servers = wire.NewNodesClient(a.conn)
	if a.config.Plugins != nil {
		a.plugins = a.config.Plugins(a.conn)
	}
	self := pki.Peer{Role: pki.Agent, Name: a.name}
	if a.gossip, err = gossip.Start(self, a.config.Address, identity.GossipKey, a.config.Ports, a.log); err != nil {
		return err
	}
	a.onClose(a.gossip.Close)
	return nil
}

func (a *Agent) openStores() (err error) {
	folder := a.config.Folder
	if a.images, err = openImageCache(folder.Path("images"), api.NewEngineClient(a.conn)); err != nil {
		return err
	}
	if a.ca, err = netguard.LoadOrCreateCA(folder.Path("netguard")); err != nil {
		return err
	}
	if a.record, err = record.Open(folder.Path("record"), a.name, &wire.RecordHead{Seq: folder.RecordSeq, Hash: folder.RecordHash}, a.clock.Now); err != nil {
		return err
	}
	a.onClose(a.leave)
	return nil
}

func (a *Agent) serveHTTP() (err error) {
	mux, registry := metricsserver.New(func() error {
		if !a.lease.held() {
			return errors.New("the host has no lease; check that it can reach the servers, and that they have a leader")
		}
		return nil
	})
	a.metrics = newMetrics(registry, a)
	if a.guard, err = netguard.New(netguard.Config{CA: a.ca, Log: a.log, Metrics: registry, Private: a.config.Private, Proxy: a.config.Proxy,
		ProxyByName: a.config.ProxyByName, Now: a.clock.Now}); err != nil {
		return err
	}
	a.onClose(node.ServeHTTP(a.config.Ports.HTTP, mux, a.log).Close)
	return nil
}

// serveTLS serves the host's one mTLS port, which carries both the leader's calls and tunnels from other nodes.
func (a *Agent) serveTLS() error {
	config, err := a.config.Folder.Identity.ServerTLS(pki.GRPC, pki.Tunnel)
	if err != nil {
		return err
	}
	calls, callConns := rpc.NewServer(), pipe.NewListener(a.config.Ports.TLS.Addr())
	wire.RegisterHostsServer(calls, hostService{Agent: a})
	a.onClose(func() error { calls.Stop(); return nil })
	go calls.Serve(callConns) //nolint:errcheck // Serve returns only when the server is stopped.
	go pki.Accept(a.config.Ports.TLS, config, func(conn *tls.Conn) {
		state := conn.ConnectionState()
		switch caller, key := pki.Caller(state); {
		case state.NegotiatedProtocol == pki.GRPC && caller.Role == pki.Server:
			callConns.Give(conn)
		case state.NegotiatedProtocol == pki.Tunnel && caller.Role == pki.Agent:
			a.acceptTunnel(conn, caller.Name, key)
		case state.NegotiatedProtocol == pki.Tunnel && caller.Role == pki.Server:
			a.acceptServerTunnel(conn)
		default:
			conn.Close()
		}
	})
	return nil
}

type hostService struct {
	*Agent
	wire.UnimplementedHostsServer
}

// Ready returns once the host has a lease, and can therefore take sandboxes.
func (a *Agent) Ready(ctx context.Context) error {
	_, err := a.lease.wait(ctx)
	return err
}

func (a *Agent) onClose(f func() error) { a.closers = append(a.closers, f) }

// Close stops the agent. Its sandboxes stay, with no network and no channel, for the next agent to adopt.
func (a *Agent) Close() error {
	a.cancel()
	a.loops.Wait()
	a.lease.stop()
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// wake wakes the loop that reads c, unless a wake-up is already pending.
func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep waits for d, or until wakeUp is ready. It reports false if the agent has stopped.
func (a *Agent) sleep(d time.Duration, wakeUp <-chan struct{}) bool {
	select {
	case <-a.ctx.Done():
		return false
	case <-wakeUp:
	case <-time.After(d):
	}
	return true
}
