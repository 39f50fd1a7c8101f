package server

import (
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

const (
	// silentAfter is how long a host may go without a renewal, which it asks for every 3 s.
	silentAfter = 5 * time.Second
	// reconnectGrace is how long a host may take to open its stream of assignments again.
	reconnectGrace = time.Second
	// maxReviewGap is a gap between two reviews which shows that the leader itself was not listening.
	maxReviewGap = 2 * time.Second
	// uploadFailureMemory is how long a host's work is taken to wait after an upload was refused. It tries again sooner.
	uploadFailureMemory = 12 * time.Second
	// tunnelBlameGrace lets other hosts notice that one which was silent is back.
	tunnelBlameGrace = 10 * time.Second

	// A host's port is probed every probeEvery, or less often in a fleet so large that probes would come closer
	// together than probeSpacing. One that has just failed is probed again after reprobeAfter.
	probeInterval = 5 * time.Second
	probeSpacing  = 50 * time.Millisecond
	reprobeAfter  = time.Second
	// probeFailures is how many probes must fail in a row.
	probeFailures = 2
	maxProbes     = 64
)

// contacts is when one leader has heard from each host, and whether it could call back. It does no I/O.
type contacts struct {
	mu    sync.Mutex
	hosts map[string]*contact
	// listeningSince is since when the leader has been able to hear, and reviewed when it last looked.
	listeningSince, reviewed time.Time
	probes                   int
}

type contact struct {
	// renewed is when it was last granted a lease, and lastSilent when it was last found silent.
	renewed, lastSilent time.Time
	// streams counts its streams of assignments, and hungUp is when one last ended.
	streams       int
	streamEndedAt time.Time
	clockOffset   *durationpb.Duration
	// uploadFailure says why the servers could not store its latest upload, if they could not.
	uploadFailure  string
	uploadFailedAt time.Time
	// copyAt is where another copy of its data folder last asked from, and copySeen when.
	copyAt   string
	copySeen time.Time

	// The rest is about the probes of address. failures counts those that failed in a row.
	address      string
	probing      bool
	probedAt     time.Time
	reached      bool
	failures     int
	cause        string
	failingSince time.Time
}

func (all *contacts) of(host string) *contact {
	if all.hosts == nil {
		all.hosts = map[string]*contact{}
	}
	if all.hosts[host] == nil {
		all.hosts[host] = &contact{}
	}
	return all.hosts[host]
}

func (all *contacts) edit(host string, change func(*contact)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	change(all.of(host))
}

func (all *contacts) granted(host string, clockOffset *durationpb.Duration, now time.Time) {
	all.edit(host, func(c *contact) { c.renewed, c.clockOffset = now, clockOffset })
}

func (all *contacts) streamOpened(host string) { all.edit(host, func(c *contact) { c.streams++ }) }

func (all *contacts) streamEnded(host string, now time.Time) {
	all.edit(host, func(c *contact) { c.streams, c.streamEndedAt = c.streams-1, now })
}

func (all *contacts) uploaded(host, refusal string, now time.Time) {
	all.edit(host, func(c *contact) { c.uploadFailure, c.uploadFailedAt = refusal, now })
}

func (all *contacts) copyRefused(host, address string, now time.Time) {
	all.edit(host, func(c *contact) { c.copyAt, c.copySeen = address, now })
}

// refusedCopy is empty unless a copy is still asking, which it does several times a second.
func (all *contacts) refusedCopy(host string, now time.Time) (address string) {
	all.edit(host, func(c *contact) {
		if now.Sub(c.copySeen) < silentAfter {
			address = c.copyAt
		}
	})
	return address
}

// clockOffset is nil for a host that has not told this leader.
func (all *contacts) clockOffset(host string) (offset *durationpb.Duration) {
	all.edit(host, func(c *contact) { offset = c.clockOffset })
	return offset
}

// probed takes the result of a probe that review asked for.
func (all *contacts) probed(host *api.Host, err error, now time.Time) {
	all.edit(host.GetName(), func(c *contact) {
		all.probes--
		c.probing = false
		switch {
		case c.address != host.GetAddress():
		case err == nil:
			c.probedAt, c.reached, c.failures = now, true, 0
		case c.failures == 0:
			c.probedAt, c.failures, c.failingSince = now, 1, now
			c.cause = tunnel.Cause(err) // The first cause stays, since each new one would be a write.
		default:
			c.probedAt, c.failures = now, c.failures+1
		}
	})
}

// review returns the faults that the hosts have now, and the hosts that the caller is to probe.
func (all *contacts) review(hosts []*api.Host, now time.Time) (faults map[string]hostFault, due []*api.Host) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.reviewed) > maxReviewGap {
		all.listeningSince = now
	}
	all.reviewed, faults = now, map[string]hostFault{}
	interval := max(probeInterval, time.Duration(len(hosts))*probeSpacing)
	listed := make(map[string]bool, len(hosts))
	var sound []*api.Host
	for _, host := range hosts {
		name, c := host.GetName(), all.of(host.GetName())
		listed[name] = true
		if host.GetState() != wire.Ready {
			continue
		}
		if since, silent := all.silentSince(host, c, now); silent {
			faults[name] = silentFault(name, now.Sub(since))
			c.lastSilent, c.address, c.failures = now, "", 0 // What probes find of an agent that is away says nothing of its port.
			continue
		}
		if host.GetAddress() != "" && all.probes < maxProbes && c.startProbe(host.GetAddress(), interval, now) {
			all.probes++
			due = append(due, host)
		}
		switch old := host.GetFault(); {
		case c.failures >= probeFailures && c.renewed.After(c.failingSince): // Otherwise it may have ended, and is soon silent.
			faults[name] = unreachableFault(host, "the leader", c.cause)
		case old.GetKind() == wire.Unreachable && !c.reached: // as an earlier leader found
			faults[name] = hostFault{kind: old.GetKind(), reason: old.GetReason()}
		case host.GetHolding() != "":
			faults[name] = holdingFault(name, host.GetHolding())
		case c.uploadFailure != "" && now.Sub(c.uploadFailedAt) < uploadFailureMemory:
			faults[name] = holdingFault(name, c.uploadFailure)
		case now.Sub(c.lastSilent) >= tunnelBlameGrace:
			sound = append(sound, host)
		}
	}
	maps.DeleteFunc(all.hosts, func(name string, c *contact) bool { return !listed[name] && c.streams == 0 })
	maps.Copy(faults, blameForTunnels(sound))
	return faults, due
}

func (all *contacts) silentSince(host *api.Host, c *contact, now time.Time) (time.Time, bool) {
	if c.streams == 0 && c.streamEndedAt.After(all.listeningSince) && now.Sub(c.streamEndedAt) > reconnectGrace {
		return c.streamEndedAt, true
	}
	if c.renewed.After(all.listeningSince) {
		return c.renewed, now.Sub(c.renewed) > silentAfter
	}
	return all.listeningSince, now.Sub(all.listeningSince) > silentAfter || host.GetFault().GetKind() == wire.Silent
}

// startProbe reports whether a probe is due, and if so takes it to have begun.
func (c *contact) startProbe(address string, interval time.Duration, now time.Time) bool {
	if c.probing {
		return false
	}
	if c.address != address {
		c.address, c.probedAt, c.reached, c.failures = address, time.Time{}, false, 0
	}
	if c.failures > 0 {
		interval = reprobeAfter
	}
	c.probing = now.Sub(c.probedAt) >= interval
	return c.probing
}
