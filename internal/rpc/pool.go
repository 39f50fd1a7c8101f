package rpc

import (
	"sync"

	"holdco/internal/pki"
)

// Pool keeps one connection to each node, for calls that must go to a particular node.
type Pool struct {
	identity *pki.Identity

	mu    sync.Mutex
	conns map[pki.Peer]*Conn
}

// NewPool returns a Pool whose connections authenticate as identity.
func NewPool(identity *pki.Identity) *Pool {
	return &Pool{identity: identity, conns: map[pki.Peer]*Conn{}}
}

// Get returns the connection to peer, and points it at address.
func (p *Pool) Get(peer pki.Peer, address string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns[peer] == nil {
		p.conns[peer] = Dial([]string{address}, Options{TLS: p.identity.ClientTLS(peer, pki.GRPC)})
	}
	p.conns[peer].SetServers([]string{address})
	return p.conns[peer]
}

// Close closes every connection.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
}
