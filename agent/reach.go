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
	reprobeEvery = time.Second
	// complainAfter is how long a host must stay unreachable before the servers are told. One that restarts is back sooner.
	complainAfter = 3 * time.Second
	// forgetAfter ends the probes of an address, which may no longer be a host's. The next tunnel that fails starts them again.
	forgetAfter = time.Hour
)

// brokenTunnels holds, by address, the hosts that this one has failed to reach and is probing. The cause is empty
// until that has lasted for complainAfter.
type brokenTunnels struct{ sync.Map }

func (b *brokenTunnels) causes() map[string]string {
	causes := map[string]string{}
	for address, cause := range b.Range {
		if cause != "" {
			causes[address.(string)] = cause.(string)
		}
	}
	return causes
}

// probeUntilReached follows a tunnel that could not be opened. It returns at once if the host is being probed already.
func (a *Agent) probeUntilReached(to *wire.Destination) {
	address := to.GetAddress()
	if _, probing := a.unreached.LoadOrStore(address, ""); probing {
		return
	}
	defer nudge(a.changed)
	defer a.unreached.Delete(address)
	config := a.config.Folder.Identity.ClientTLS(pki.Peer{Role: pki.Agent, Name: to.GetHost()}, pki.Tunnel)
	for began := time.Now(); time.Since(began) < forgetAfter && rpc.Sleep(a.life, reprobeEvery); {
		err := tunnel.Probe(a.life, config, address)
		if err == nil {
			return
		}
		if time.Since(began) >= complainAfter && a.unreached.CompareAndSwap(address, "", tunnel.Cause(err)) {
			a.log.Warn("no tunnel; check that the hosts can reach each other's --listen ports", "to", to.GetHost(), "error", err)
			nudge(a.changed)
		}
	}
}
