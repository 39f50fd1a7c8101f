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
	// silentAfter is how long a host may go without renewing its lease before it counts as silent. Hosts renew every 3 seconds.
	silentAfter = 5 * time.Second
	// reconnectGrace is how long a host may take to reopen its stream of assignments.
	reconnectGrace = time.Second
	// maxReviewGap is the longest normal time between two calls of contacts.review. A longer gap means that the leader was stalled.
	maxReviewGap = 2 * time.Second
	// uploadFailureMemory is how long a failed upload counts as a host's fault. If the problem lasts, the host fails again sooner.
	uploadFailureMemory = 12 * time.Second
	// tunnelBlameGrace is how long failed tunnels to or from a host are ignored after it stops being silent. The other hosts need
	// that time to notice that it is back.
	tunnelBlameGrace = 10 * time.Second

	// The leader tests that it can connect to each host's port every probeInterval. In a large cluster it waits longer, so that on
	// average it starts no more than one probe per probeSpacing. After a failed probe it tries that host again in reprobeAfter.
	probeInterval = 5 * time.Second
	probeSpacing  = 50 * time.Millisecond
	reprobeAfter  = time.Second
	// probeFailures is how many probes must fail in a row before a host counts as unreachable.
	probeFailures = 2
	maxProbes     = 64
)

// contacts tracks, for one leader, when each host last called and whether the host's port can be reached. It does no I/O.
type contacts struct {
	mu    sync.Mutex
	hosts map[string]*contact
	// listeningSince is when this leader was elected or last recovered from a stall. Hosts are not blamed for silence before then.
	// reviewed is when review last ran.
	listeningSince, reviewed time.Time
	probes                   int
}

type contact struct {
	// renewed is when the host was last granted a lease. lastSilent is when its renewal was last found overdue (see silentAfter).
	renewed, lastSilent time.Time
	// streams counts the host's open streams of assignments, and streamEndedAt is when such a stream last ended.
	streams       int
	streamEndedAt time.Time
	clockOffset   *durationpb.Duration
	// uploadFailure is why the servers could not store the host's latest upload, or empty if they could.
	uploadFailure  string
	uploadFailedAt time.Time
	// copyAt is the address of another copy of the host's data folder that tried to register, and copySeen is when it last tried.
	copyAt   string
	copySeen time.Time

	// The remaining fields track the leader's probes of the host's address. failures counts the probes that failed in a row.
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

func (all *contacts) uploaded(host, failure string, now time.Time) {
	all.edit(host, func(c *contact) { c.uploadFailure, c.uploadFailedAt = failure, now })
}

func (all *contacts) copyRefused(host, address string, now time.Time) {
	all.edit(host, func(c *contact) { c.copyAt, c.copySeen = address, now })
}

// describe adds to host two facts that only the leader's memory holds. ClockOffset is how far off the host last said its clock is.
// RefusedCopy is the address of another copy of the host's data folder, if that copy has tried to register in the last few seconds.
func (all *contacts) describe(host *api.Host, now time.Time) {
	all.edit(host.GetName(), func(c *contact) {
		host.ClockOffset = c.clockOffset
		if now.Sub(c.copySeen) < silentAfter {
			host.RefusedCopy = c.copyAt
		}
	})
}

// probed records the result of probing a host's port. The review method says which hosts to probe.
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
			// Only the first failure's cause is kept. It goes in the host's row, so each change of it would cost a Raft write.
			c.cause = tunnel.Cause(err)
		default:
			c.probedAt, c.failures = now, c.failures+1
		}
	})
}

// review returns the hosts' current faults, and the hosts that the caller must probe.
func (all *contacts) review(hosts []*api.Host, now time.Time) (faults map[string]hostFault, due []*api.Host) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.reviewed) > maxReviewGap {
		all.listeningSince = now
	}
	all.reviewed, faults = now, map[string]hostFault{}
	interval := max(probeInterval, time.Duration(len(hosts))*probeSpacing)
	listed := make(map[string]bool, len(hosts))
	var healthy []*api.Host
	for _, host := range hosts {
		name, c := host.GetName(), all.of(host.GetName())
		listed[name] = true
		if host.GetState() != wire.Ready {
			continue
		}
		if since, silent := all.silentSince(host, c, now); silent {
			faults[name] = silentFault(name, now.Sub(since))
			// Probes of a silent agent say nothing about whether its port is open, so their results are discarded.
			c.lastSilent, c.address, c.failures = now, "", 0
			continue
		}
		if host.GetAddress() != "" && all.probes < maxProbes && c.startProbe(host.GetAddress(), interval, now) {
			all.probes++
			due = append(due, host)
		}
		switch old := host.GetFault(); {
		// Failed probes count only if the host has renewed its lease since the first of them. Otherwise its agent may just have stopped.
		case c.failures >= probeFailures && c.renewed.After(c.failingSince):
			faults[name] = unreachableFault(host, "the leader", c.cause)
		case old.GetKind() == wire.Unreachable && !c.reached: // A fault that an earlier leader stored stays until a probe succeeds.
			faults[name] = hostFault{kind: old.GetKind(), reason: old.GetReason()}
		case host.GetHolding() != "":
			faults[name] = holdingFault(name, host.GetHolding())
		case c.uploadFailure != "" && now.Sub(c.uploadFailedAt) < uploadFailureMemory:
			faults[name] = holdingFault(name, c.uploadFailure)
		case now.Sub(c.lastSilent) >= tunnelBlameGrace:
			healthy = append(healthy, host)
		}
	}
	maps.DeleteFunc(all.hosts, func(name string, c *contact) bool { return !listed[name] && c.streams == 0 })
	maps.Copy(faults, blameForTunnels(healthy))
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

// startProbe reports whether a probe is due, and if so marks the probe as running.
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
