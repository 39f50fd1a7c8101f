package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/internal/watched"
	"holdco/internal/wire"
)

const (
	defaultRenewInterval = 3 * time.Second
	// hedgeInterval is how long a request for the lease may go unanswered before another is sent, to the next server.
	hedgeInterval = time.Second
)

// lease is the host's permission to let its sandboxes act. ctx lasts for one unbroken period of the lease, and ends when it
// lapses.
type lease struct {
	mu     sync.Mutex
	ctx    watched.Value[context.Context] // nil while the lease is not held
	cancel context.CancelFunc
	timer  *time.Timer
	ends   time.Time
	length time.Duration // of the last lease that the servers granted
}

// renewInterval is a fifth of the lease's length, so that several renewals in a row can fail before the lease lapses.
func (l *lease) renewInterval() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.length/5, defaultRenewInterval)
}

// extend makes the lease end at asked plus length, where asked is the time at which the renewal was requested.
func (l *lease) extend(asked time.Time, length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ends := asked.Add(length)
	// The timer may fire late, as when this process was suspended. The lease must still count as having lapsed.
	l.endIfDue()
	if !ends.After(time.Now()) || !ends.After(l.ends) {
		return
	}
	l.ends, l.length = ends, length
	if ctx, _ := l.ctx.Load(); ctx != nil {
		l.timer.Reset(time.Until(ends))
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel, l.timer = cancel, time.AfterFunc(time.Until(ends), func() { l.held() })
	l.ctx.Store(ctx)
}

func (l *lease) endIfDue() {
	if ctx, _ := l.ctx.Load(); ctx != nil && !time.Now().Before(l.ends) {
		l.timer.Stop()
		l.cancel()
		l.ctx.Store(nil) //nolint:staticcheck // A nil context means that the lease is not held.
	}
}

// current returns the lease's context or nil, and a channel that is closed when the lease is next gained or lost.
func (l *lease) current() (leaseCtx context.Context, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endIfDue()
	return l.ctx.Load()
}

func (l *lease) held() bool {
	leaseCtx, _ := l.current()
	return leaseCtx != nil
}

// wait blocks until the lease is held, and returns a context that ends when the lease lapses.
func (l *lease) wait(ctx context.Context) (context.Context, error) {
	for {
		leaseCtx, changed := l.current()
		if leaseCtx != nil {
			return leaseCtx, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *lease) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ends = time.Time{}
	l.endIfDue()
}

// renewLease renews the lease at intervals, and also as soon as new assignments are in force. Each renewal tells the leader which
// assignments this host has applied. A user who revokes a sandbox's access waits for that confirmation, so it must be prompt.
func (a *Agent) renewLease() {
	warned := false
	for a.sleep(a.lease.renewInterval(), a.renewNow) {
		err := a.askForLease()
		switch held := a.lease.held(); {
		case status.Code(err) == codes.PermissionDenied:
			a.lease.stop()
			if !warned {
				a.log.Error("the servers refuse this host, so every sandbox here is destroyed", "cause", status.Convert(err).Message())
			}
			warned = true
		case status.Code(err) == codes.AlreadyExists:
			if !warned {
				a.log.Error("this agent waits, and runs nothing", "cause", status.Convert(err).Message())
			}
			warned = true
		case !held && !warned && err != nil && a.ctx.Err() == nil:
			a.log.Warn("no lease, so every sandbox here is cut off until the servers answer",
				"servers", a.knownServers(), "cause", status.Convert(err).Message())
			warned = true
		case held && warned:
			a.log.Info("the host has a lease again")
			warned = false
		}
	}
}

func (a *Agent) askForLease() error {
	ctx, cancel := context.WithTimeout(a.ctx, defaultRenewInterval)
	defer cancel()
	inForce, _ := a.inForce.Load()
	request := &wire.RenewRequest{Applied: inForce.GetIndex(), Digest: inForce.GetDigest()}
	a.mu.Lock()
	rewatch := a.restartWatch
	a.mu.Unlock()
	due, _ := a.config.Folder.Identity.RenewalTimes()
	request.WantCertificate, request.ClockOffset = a.clock.Now().After(due), durationpb.New(a.clock.Offset())
	// Count the lease from the time of the request, so that it ends here no later than the leader believes.
	asked := time.Now()
	reply, err := firstAnswer(ctx, func() (*wire.Lease, error) { return a.servers.Renew(ctx, request) })
	if err != nil {
		// The servers may have moved, so also try the addresses from gossip. Keep the known ones too, since gossip may be wrong.
		servers := slices.Concat(a.knownServers(), a.gossip.Servers())
		slices.Sort(servers)
		a.conn.SetServers(slices.Compact(servers))
		return err
	}
	a.followTime(reply, asked)
	if reply.GetTerm() == nil && request.GetDigest() != nil {
		rewatch() // No lease was granted because our assignments are stale. Their stream may lead to a cut-off server, so reopen it.
	}
	a.lease.extend(asked, reply.GetTerm().AsDuration())
	if err := a.saveLeaseDetails(reply); err != nil {
		a.log.Error("the servers' addresses and this host's certificate could not be saved, so its next start will have the old ones", "error", err)
	}
	return nil
}

// firstAnswer calls ask once per hedgeInterval, and returns the first answer. The repeats keep a paused server, which accepts
// calls and never answers, from costing the host its lease. ask must return once ctx has ended.
func firstAnswer(ctx context.Context, ask func() (*wire.Lease, error)) (*wire.Lease, error) {
	type answer struct {
		lease *wire.Lease
		err   error
	}
	answers := make(chan answer, 1)
	for ctx.Err() == nil {
		go func() {
			lease, err := ask()
			select {
			case answers <- answer{lease, err}:
			default:
			}
		}()
		select {
		case first := <-answers:
			return first.lease, first.err
		case <-ctx.Done():
		case <-time.After(hedgeInterval):
		}
	}
	return nil, ctx.Err()
}

// saveLeaseDetails saves the servers' addresses and any renewed certificate, for the agent's next start.
func (a *Agent) saveLeaseDetails(lease *wire.Lease) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if renewed := lease.GetCertificate(); renewed != nil {
		a.config.Folder.Identity.Renew(renewed)
	} else if slices.Equal(a.config.Folder.Servers, lease.GetServers()) {
		return nil
	}
	a.config.Folder.Servers = lease.GetServers()
	a.conn.SetServers(a.config.Folder.Servers)
	return a.saveFolder()
}

func (a *Agent) knownServers() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.config.Folder.Servers
}

// firstTimeTimeout is how long a starting agent waits for the cluster's time. After that, its first events get the
// machine's time.
const firstTimeTimeout = 500 * time.Millisecond

// learnTime asks for the cluster's time, unless the agent already has it. Each renewal of the lease then updates it.
func (a *Agent) learnTime(ctx context.Context) {
	if !a.clock.IsSet() {
		asked := time.Now()
		reply, _ := a.servers.Renew(ctx, &wire.RenewRequest{}) // An empty request is granted no lease.
		a.followTime(reply, asked)
	}
}

func (a *Agent) learnTimeAtStart() error {
	ctx, cancel := context.WithTimeout(a.ctx, firstTimeTimeout)
	defer cancel()
	a.learnTime(ctx)
	return nil
}

// followTime sets the agent's clock from a reply. It does nothing if the leader runs Holdco's first release, which sends no time.
func (a *Agent) followTime(reply *wire.Lease, asked time.Time) {
	if told := reply.GetTime(); told != nil {
		a.clock.Follow(told.AsTime(), asked)
	}
}
