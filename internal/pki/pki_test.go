package pki

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func cluster(t *testing.T) *Identity {
	t.Helper()
	id, err := NewCluster("s1")
	check(t, err)
	return id
}

func member(t *testing.T, server *Identity, peer Peer) *Identity {
	t.Helper()
	id := NewIdentity()
	var err error
	id.Certificate, err = server.Issue(peer, id.PublicKey(), Lifetime)
	check(t, err)
	id.CA = server.CA
	return id
}

// serve answers each connection with the caller's identity and the negotiated protocol.
func serve(t *testing.T, id *Identity) string {
	t.Helper()
	config, err := id.ServerTLS(GRPC, Raft)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		Accept(listener, config, func(conn *tls.Conn) {
			defer conn.Close()
			caller, _ := Caller(conn.ConnectionState())
			fmt.Fprint(conn, caller, " ", conn.ConnectionState().NegotiatedProtocol)
		})
	}()
	t.Cleanup(func() { listener.Close(); <-done })
	return listener.Addr().String()
}

func call(address string, config *tls.Config) (string, error) {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestWhoGetsThrough(t *testing.T) {
	server, other := cluster(t), cluster(t)
	agent, anyServer := member(t, server, Peer{Agent, "a"}), Peer{Role: Server}

	// forged has a certificate from another cluster's CA, and presents this cluster's CA certificate along with it. Anyone could do
	// that, because the CA's certificate is public.
	forged := member(t, other, Peer{Server, "s1"})
	forged.CA = server.CA
	stolen := NewIdentity()
	stolen.Certificate, stolen.CA = agent.Certificate, agent.CA

	for title, c := range map[string]struct {
		listener      *Identity
		caller        *tls.Config
		answer, fault string
	}{
		"a member":                 {server, agent.ClientTLS(anyServer, GRPC), "agent/a h2", ""},
		"a server, by name":        {server, server.ClientTLS(Peer{Server, "s1"}, Raft), "server/s1 " + Raft, ""},
		"a token's holder":         {server, Pinned(server.Pin(), anyServer, GRPC), "/ h2", ""},
		"another server answers":   {server, agent.ClientTLS(Peer{Server, "s2"}, GRPC), "", "it is server/s1"},
		"an agent answers":         {agent, Pinned(server.Pin(), anyServer, GRPC), "", "it is agent/a"},
		"another cluster answers":  {other, agent.ClientTLS(anyServer, GRPC), "", ErrOtherCluster.Error()},
		"a forgery answers":        {forged, Pinned(server.Pin(), anyServer, GRPC), "", "unknown authority"},
		"a forgery calls":          {server, forged.ClientTLS(anyServer, Raft), "", "remote error"},
		"a certificate but no key": {server, stolen.ClientTLS(anyServer, GRPC), "", "remote error"},
		"an unserved protocol":     {server, agent.ClientTLS(anyServer, Tunnel), "", "no application protocol"},
	} {
		t.Run(title, func(t *testing.T) {
			answer, err := call(serve(t, c.listener), c.caller)
			// A server that refuses a certificate may reset the connection before its alert is read.
			_, cutOff := errors.AsType[*net.OpError](err)
			refused := err != nil && (strings.Contains(err.Error(), c.fault) || c.fault == "remote error" && cutOff)
			if answer != c.answer || c.fault == "" && err != nil || c.fault != "" && !refused {
				t.Errorf("got %q and %v, want %q and %q", answer, err, c.answer, c.fault)
			}
		})
	}
}

func TestASilentCallerHoldsUpNobody(t *testing.T) {
	server := cluster(t)
	address := serve(t, server)
	silent, err := net.Dial("tcp", address)
	check(t, err)
	defer silent.Close()
	_, err = call(address, server.ClientTLS(Peer{Role: Server}, GRPC))
	check(t, err)
}

func TestOnlyAServerIssuesAndOnlyForAKey(t *testing.T) {
	server := cluster(t)
	agent := member(t, server, Peer{Agent, "a"})
	if _, err := agent.Issue(Peer{Server, "s2"}, agent.PublicKey(), Lifetime); err == nil {
		t.Error("an agent issued a certificate")
	}
	if _, err := server.Issue(Peer{Agent, "b"}, []byte("short"), Lifetime); err == nil {
		t.Error("five bytes were certified")
	}
}

func TestAnIdentityStillWorksOnceStored(t *testing.T) {
	server := cluster(t)
	data, err := json.Marshal(server)
	check(t, err)
	var read Identity
	check(t, json.Unmarshal(data, &read))
	answer, err := call(serve(t, &read), member(t, &read, Peer{Agent, "a"}).ClientTLS(Peer{Server, "s1"}, GRPC))
	if err != nil || answer != "agent/a h2" || read.ClusterID() != server.ClusterID() || read.ClusterID() == cluster(t).ClusterID() {
		t.Error(answer, err, read.ClusterID())
	}
}
