// Package gossip tells servers and agents which other nodes are alive, using memberlist. Its answers are only hints, for finding
// servers and for showing health. No decision depends on them.
package gossip

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"

	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
)

const (
	rejoinInterval = 10 * time.Second
	leaveTimeout   = 300 * time.Millisecond
)

// Pool is this node's membership in the gossip.
type Pool struct {
	list *memberlist.Memberlist
	log  *slog.Logger
}

// Start starts encrypted gossip on ports. address is where other nodes reach this node's mTLS port.
func Start(self pki.Peer, address string, key []byte, ports *node.Ports, logger *slog.Logger) (*Pool, error) {
	advertise, err := net.ResolveTCPAddr("tcp", gossipAddress(address))
	if err != nil {
		return nil, fmt.Errorf("can't resolve this node's own address: %w; check --advertise", err)
	}
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey = self.String(), key
	config.Transport = newTransport(ports, advertise)
	config.DeadNodeReclaimTime = time.Nanosecond // A node that comes back may have a new address.
	config.Logger = log.New(slog.NewLogLogger(logger.Handler(), slog.LevelDebug).Writer(), "", 0)
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	return &Pool{list: list, log: logger}, nil
}

// gossipAddress returns a node's gossip address, which is one port above its mTLS address.
func gossipAddress(address string) string {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return net.JoinHostPort(host, strconv.Itoa(number+1))
}

// KeepJoined keeps this node in the gossip until ctx ends. It periodically calls known for the servers' addresses, and contacts each
// server that gossip does not list as alive.
func (p *Pool) KeepJoined(ctx context.Context, known func() []string) {
	for wait := time.Duration(0); rpc.Sleep(ctx, wait); wait = rejoinInterval {
		heard := p.Servers()
		for _, server := range known() {
			if slices.Contains(heard, server) {
				continue
			}
			if _, err := p.list.Join([]string{gossipAddress(server)}); err != nil {
				p.log.Debug("no gossip with a server", "address", server, "error", err)
			}
		}
	}
}

// Alive reports whether gossip considers peer to be alive.
func (p *Pool) Alive(peer pki.Peer) bool {
	return slices.ContainsFunc(p.list.Members(), func(m *memberlist.Node) bool { return m.Name == peer.String() })
}

// Servers returns the mTLS addresses of the servers that are alive.
func (p *Pool) Servers() []string {
	var servers []string
	for _, m := range p.list.Members() {
		if strings.HasPrefix(m.Name, pki.Server+"/") {
			servers = append(servers, net.JoinHostPort(m.Addr.String(), strconv.Itoa(int(m.Port)-1)))
		}
	}
	return servers
}

// Close tells the other nodes that this one is leaving, and stops.
func (p *Pool) Close() error {
	_ = p.list.Leave(leaveTimeout) // If the message is lost, the others find out by probing.
	return p.list.Shutdown()
}
