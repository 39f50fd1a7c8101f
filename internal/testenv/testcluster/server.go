// Package testcluster runs a Holdco cluster inside a test's own process. The servers and agents are the real ones, and they
// talk over loopback with Raft and mTLS. Only the leases are shorter, so a test that loses a host waits 4 seconds and not 20.
//
// A test can add two kinds of host. An Agent runs real sandboxes. A Host is only a certificate and a lease, and the test
// makes its calls; package office/testenv/simhost builds simulated workers on that.
package testcluster

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/office/service"
	"holdco/server"
)

const (
	// LeaseLength is long enough for a host to renew in time on a machine that other tests keep busy.
	LeaseLength = 3 * time.Second
	// timeout limits each wait that could otherwise hang a test.
	timeout = 2 * time.Minute
	anyPort = "127.0.0.1:0"
)

var noLog = slog.New(slog.DiscardHandler)

// Server is one running server, with the extension that runs firms. Its embedded client calls the cluster as an admin.
type Server struct {
	*api.Client
	T      *testing.T
	Engine *server.Server
	Folder *node.Folder
	Ports  *node.Ports
	// Stop stops the server, and keeps its data folder. It is also called when the test ends.
	Stop func()
}

// Start starts a new cluster of one server, which is named s.
func Start(t *testing.T) *Server {
	return StartWith(t, "s", func(folder *node.Folder) error { return server.Init(folder, folder.Local) })
}

// StartWith starts a server in a new data folder. prepare must first set that folder up, by founding, joining or restoring a cluster.
func StartWith(t *testing.T, name string, prepare func(*node.Folder) error) *Server {
	folder := openFolder(t, pki.Server, name)
	folder.Settings.Site = anyPort
	return serve(t, folder, prepare)
}

// AddServer joins another server to the cluster.
func (s *Server) AddServer(name string) *Server {
	token := s.Token(pki.Server, "")
	return StartWith(s.T, name, func(folder *node.Folder) error { return joinCluster(s.T, folder, token) })
}

// Restart stops the server if it is running, and starts it again on new ports.
func (s *Server) Restart() *Server {
	s.Stop()
	return serve(s.T, s.Folder, func(*node.Folder) error { return nil })
}

func serve(t *testing.T, folder *node.Folder, prepare func(*node.Folder) error) *Server {
	ports := Must(node.Bind(folder.Settings))
	folder.Local = node.Local(ports.TLS)
	Check(prepare(folder))
	Check(folder.Save())
	engine := Must(server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: noLog, LeaseLength: LeaseLength,
		Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: noLog})}))
	Check(engine.Ready(t.Context()))
	client := Must(api.Dial(t.Context(), api.Config{DataDir: folder.Dir}))
	stop := sync.OnceFunc(func() {
		client.Close()
		engine.Close()
		ports.Close()
	})
	t.Cleanup(stop)
	return &Server{Client: client, T: t, Engine: engine, Folder: folder, Ports: ports, Stop: stop}
}

func openFolder(t *testing.T, role, name string) *node.Folder {
	folder := Must(node.Open(t.TempDir(), role))
	t.Cleanup(func() { folder.Close() })
	folder.Settings = node.Settings{Name: name, Listen: anyPort, HTTP: anyPort}
	return folder
}

func joinCluster(t *testing.T, folder *node.Folder, token string) error {
	return join.Cluster(t.Context(), folder, Must(join.Parse(token, folder.Role)))
}

// State returns this server's copy of the FSM.
func (s *Server) State() *fsm.FSM { return s.Engine.State() }

// Token creates a token. If firm is not empty, the token is for that firm alone.
func (s *Server) Token(role, firm string) string {
	return Must(s.CreateToken(s.T.Context(), &api.CreateTokenRequest{Role: role, Firm: firm})).GetToken()
}

// Connect returns a connection to this server whose calls carry the given token, which may be empty.
func (s *Server) Connect(token string) *rpc.Conn {
	return Dial(s.T, []string{s.Folder.Local}, rpc.Options{Token: token, TLS: pki.Pinned(s.Folder.Identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC)})
}

// Dial returns a connection that is closed at the end of the test.
func Dial(t *testing.T, addresses []string, options rpc.Options) *rpc.Conn {
	conn := rpc.Dial(addresses, options)
	t.Cleanup(func() { conn.Close() })
	return conn
}
