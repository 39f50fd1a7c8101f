package server

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"holdco/fsm"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

func TestARestoredClusterHasKeysOfItsOwn(t *testing.T) {
	const value = "made-up-value"
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	old, err := pki.NewCluster("old")
	check(err)
	source := &Server{identity: old, state: fsm.New()}
	check(applyOffline(source.state, func(tx *fsm.Tx) error {
		tx.Put("stolen", "", &wire.Token{Role: admin})
		tx.Put("server/old", "", &wire.Member{PublicKey: old.PublicKey()})
		return source.PutSecret(tx, "key", []string{"api.example.com"}, value)
	}))
	var backup bytes.Buffer
	check(source.writeBackup(t.Context(), &backup))

	folder, err := node.Open(t.TempDir(), pki.Server)
	check(err)
	defer folder.Close()
	folder.Settings = node.Settings{Name: "new", Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Site: "127.0.0.1:0"}
	ports, err := node.Bind(folder.Settings)
	check(err)
	defer ports.Close()
	check(Restore(t.Context(), folder, node.Local(ports.TLS), &backup, func() ([]byte, error) { return old.SealKey, nil }, func(*fsm.Tx) {}))
	restored, err := Start(Config{Folder: folder, Ports: ports, Address: node.Local(ports.TLS), Log: slog.New(slog.DiscardHandler),
		Extend: func(*Server) Extension { return idleExtension{} }})
	check(err)
	defer restored.Close()

	id, view := folder.Identity, restored.state.View()
	if bytes.Equal(id.SealKey, old.SealKey) || bytes.Equal(id.GossipKey, old.GossipKey) || id.CAKey.Equal(old.CAKey) || id.ClusterID() == old.ClusterID() {
		t.Error("it shares a key, or its folder in a bucket, with the old cluster")
	}
	if fsm.Get[*wire.Token](view, "stolen") != nil || fsm.Get[*wire.Member](view, "server/old") != nil {
		t.Error("it kept a token or a member")
	}
	secret := fsm.Get[*wire.Secret](view, "key")
	if got, err := unseal(id.SealKey, secret); got != value {
		t.Errorf("the secret opens as %q: %v", got, err)
	}
	if _, err := unseal(old.SealKey, secret); err == nil {
		t.Error("the old key opens the secret")
	}
}

// idleExtension has only the methods that a server calls while it starts and leads.
type idleExtension struct{ Extension }

func (idleExtension) Register(grpc.ServiceRegistrar) Access { return nil }
func (idleExtension) Routes(context.Context, *runtime.ServeMux, grpc.ClientConnInterface) error {
	return nil
}
func (idleExtension) Lead(context.Context)             {}
func (idleExtension) Site() http.Handler               { return http.NotFoundHandler() }
func (idleExtension) Describe(chan<- *prometheus.Desc) {}
