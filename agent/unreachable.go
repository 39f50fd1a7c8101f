package agent

import (
	"sync"
	"time"

	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

const (
	hostProbeInterval = time.Second
	// reportUnreachableAfter is how long a host must stay unreachable before the servers are told. An agent restarts in less time.
	reportUnreachableAfter = 3 * time.Second
	// maxHostProbeTime limits how long an address is probed, since its host may be gone. The next failed tunnel starts probing again.
	maxHostProbeTime = time.Hour
)

// unreachableHosts maps the address of each host that this agent can't reach to the cause. The cause is empty until the
// failure has lasted for reportUnreachableAfter.
type unreachableHosts struct{ sync.Map }

func (u *unreachableHosts) causes() map[string]string {
	causes := map[string]string{}
	for address, cause := range u.Range {
		if cause != "" {
			causes[address.(string)] = cause.(string)
		}
	}
	return causes
}

// probeUntilReached probes a host after a tunnel to it failed. It returns at once if that host is already being probed.
func (a *Agent) probeUntilReached(to *wire.Destination) {
	address := to.GetAddress()
	if _, probing := a.unreachable.LoadOrStore(address, ""); probing {
		return
	}
	defer wake(a.describeNow)
	defer a.unreachable.Delete(address)
	config := a.config.Folder.Identity.ClientTLS(pki.Peer{Role: pki.Agent, Name: to.GetHost()}, pki.Tunnel)
	for began := time.Now(); time.Since(began) < maxHostProbeTime && rpc.Sleep(a.ctx, hostProbeInterval); {
		err := tunnel.Probe(a.ctx, config, address)
		if err == nil {
			return
		}
		if time.Since(began) >= reportUnreachableAfter && a.unreachable.CompareAndSwap(address, "", tunnel.Cause(err)) {
			a.log.Warn("no tunnel; check that the hosts can reach each other's --listen ports", "to", to.GetHost(), "error", err)
			wake(a.describeNow)
		}
	}
}
