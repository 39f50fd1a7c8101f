package netguard

import (
	"time"

	"holdco/policy"
	"holdco/record"
)

// permit tracks an allowed connection or request that is still in progress, so that it can be closed if it stops being allowed.
// Its decide function is run again whenever the settings change or a rule expires.
type permit struct {
	flow    *flow
	about   record.Traffic
	decide  func(*ruleset, time.Time) policy.Decision // must be pure and quick, since it runs under Link.mu
	revoked bool
}

// issuePermit decides on p under the current settings, and returns those settings too. If p is allowed, reviewPermits checks it
// again after each change until releasePermit is called.
func (l *Link) issuePermit(p *permit) (policy.Decision, *ruleset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.rules.Load()
	d := p.decide(r, l.guard.config.Now())
	if d.Action == policy.Allow {
		l.permits[p] = struct{}{}
	}
	return d, r
}

func (l *Link) releasePermit(p *permit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.permits, p)
}

// reviewPermits puts next in force, unless it is nil, and closes the connections whose permits are no longer allowed. A refused
// request closes its whole connection, which is the only way to be sure that no more of its reply reaches the guest.
func (l *Link) reviewPermits(next *ruleset) {
	refused, news := map[*permit]policy.Decision{}, map[*flow]*permit{}
	l.mu.Lock()
	if next != nil {
		l.rules.Store(next)
	}
	r, now := l.rules.Load(), l.guard.config.Now()
	for p := range l.permits {
		if d := p.decide(r, now); d.Action != policy.Allow {
			refused[p] = d
			if !p.revoked && (news[p.flow] == nil || p.about.EventKind == record.KindNet) {
				news[p.flow] = p
			}
			p.revoked = true
		}
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	if at := r.policy.NextExpiry(now); !at.IsZero() && l.ctx.Err() == nil {
		// The wait is capped because a timer doesn't notice the clock being set forward.
		l.expiry = time.AfterFunc(min(at.Sub(now), 10*time.Second), func() { l.reviewPermits(nil) })
	}
	l.mu.Unlock()

	for p := range refused {
		p.flow.abort()
	}
	if r.policy == nil {
		return // The sandbox is being stopped, so closing its connections is not recorded as denials.
	}
	for _, p := range news {
		about := p.about
		about.Revoked = true
		l.recorder.decision(refused[p], about)
	}
}
