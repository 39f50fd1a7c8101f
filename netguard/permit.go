package netguard

import (
	"maps"
	"time"

	"holdco/policy"
)

// permit is a connection or a request that is under way, with the question that let it start.
// That question is put again whenever the settings change or a rule expires, and at no other time.
type permit struct {
	flow    *flow
	kind    string
	about   detail
	decide  func(*ruleset, time.Time) policy.Decision // pure and quick: it runs under the link's lock
	revoked bool
}

// issuePermit judges p by the settings in force and, if they allow it, keeps it under review until
// withdraw. It returns those settings.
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

// reviewPermits puts next in force, unless it is nil, and closes what is no longer allowed. A request
// takes its whole connection with it: that is the one way to be sure that nothing more of its
// reply is on the way.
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
			if !p.revoked && (news[p.flow] == nil || p.kind == "net") {
				news[p.flow] = p
			}
			p.revoked = true
		}
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	if at := r.policy.NextExpiry(now); !at.IsZero() && l.ctx.Err() == nil {
		// A timer doesn't follow the clock when that is set forward.
		l.expiry = time.AfterFunc(min(at.Sub(now), 10*time.Second), func() { l.reviewPermits(nil) })
	}
	l.mu.Unlock()

	for p := range refused {
		p.flow.abort()
	}
	if r.policy == nil {
		return // the sandbox is being stopped, and what it had open is no denial of anything that it tried
	}
	for _, p := range news {
		about := maps.Clone(p.about)
		about["revoked"] = true
		l.recorder.decision(p.kind, refused[p], about)
	}
}
