package service_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/firmfile"
	"holdco/office/internal/desk"
	"holdco/office/service"
	"holdco/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is a real server, with hosts that are only certificates: the test speaks for them.
type cluster struct {
	*api.Client
	t     *testing.T
	state *fsm.FSM
}

func start(t *testing.T) cluster {
	folder := must(node.Open(t.TempDir(), pki.Server))
	folder.Settings = node.Settings{Name: "s", Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Site: "127.0.0.1:0"}
	ports, log := must(node.Bind(folder.Settings)), slog.New(slog.DiscardHandler)
	folder.Local = node.Local(ports.TLS)
	must(0, server.Init(folder, folder.Local))
	s := must(server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log,
		Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: log})}))
	must(0, s.Ready(t.Context()))
	client := must(api.Dial(t.Context(), api.Config{DataDir: folder.Dir}))
	t.Cleanup(func() {
		client.Close()
		s.Close()
		ports.Close()
		folder.Close()
	})
	return cluster{client, t, s.State()}
}

type host struct {
	desk.DeskClient
	nodes wire.NodesClient
	conn  *rpc.Conn
}

func (c cluster) join(name string) host {
	ctx, folder := c.t.Context(), must(node.Open(c.t.TempDir(), pki.Agent))
	defer folder.Close()
	folder.Settings.Name = name
	token := must(c.CreateToken(ctx, &api.CreateTokenRequest{Role: pki.Agent}))
	must(0, join.Cluster(ctx, folder, must(join.Parse(token.GetToken(), pki.Agent))))
	conn := must(rpc.Dial(folder.Servers, rpc.Options{TLS: folder.Identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC)}))
	c.t.Cleanup(func() { conn.Close() })
	h := host{desk.NewDeskClient(conn), wire.NewNodesClient(conn), conn}
	must(h.nodes.Register(ctx, &api.Host{Address: "127.0.0.1:1", Capacity: &api.Resources{Cpus: 1, Memory: 1 << 30, Disk: 1 << 30},
		Drivers: []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{"host"}}}}))
	must(h.nodes.Renew(ctx, &wire.RenewRequest{Digest: h.assignments(c.t).GetDigest()}))
	return h
}

func (h host) assignments(t *testing.T) *wire.Assignments {
	return must(must(h.nodes.Watch(t.Context(), &emptypb.Empty{})).Recv())
}

// placed waits for a sandbox to get its host.
func (c cluster) placed(name, host string) *wire.Placement {
	for range 6000 {
		if sandbox, err := c.GetSandbox(c.t.Context(), &api.Name{Name: name}); err == nil && sandbox.GetHost() == host {
			return wire.PlacementOf(sandbox)
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatalf("%s was not placed on %s", name, host)
	return nil
}

func TestHostSpeaksOnlyForItsOwnSandboxes(t *testing.T) {
	c, ctx := start(t), t.Context()
	a, b := c.join("a"), c.join("b")
	must(c.StartFirm(ctx, firmfile.Demo("acme")))
	git := c.placed("acme.git", "a")
	must(a.nodes.Report(ctx, &wire.ReportRequest{Sandbox: git, State: wire.Running}))
	must(a.GitUp(ctx, &desk.GitState{Sandbox: git}))
	ceo := c.placed("acme.ines", "b")
	brief := must(b.GetBrief(ctx, ceo))
	stale := proto.CloneOf(ceo)
	stale.Epoch--
	toGit := &wire.Tunnel{From: ceo, Route: "git.acme.internal"}
	must(a.nodes.Admit(ctx, &wire.AdmitRequest{Tunnel: toGit, FromHost: "b"}))

	errorOf := func(_ any, err error) error { return err }
	for name, c := range map[string]struct {
		err  error
		want codes.Code
	}{
		"another host's worker": {errorOf(a.GetBrief(ctx, ceo)), codes.NotFound},
		"its tools":             {errorOf(a.CallTool(ctx, &desk.ToolCall{Sandbox: ceo, Tool: "show_firm"})), codes.NotFound},
		"its bill":              {errorOf(a.SettleModel(ctx, &desk.Settlement{Sandbox: ceo})), codes.NotFound},
		"an old epoch":          {errorOf(b.GetBrief(ctx, stale)), codes.NotFound},
		"another host's git":    {errorOf(b.Released(ctx, &desk.Release{Sandbox: git, Tag: "release-1"})), codes.NotFound},
		"a worker as git":       {errorOf(b.Released(ctx, &desk.Release{Sandbox: ceo, Tag: "release-1"})), codes.PermissionDenied},
		"git as a worker":       {errorOf(a.GetBrief(ctx, git)), codes.PermissionDenied},
		"a tunnel in its name":  {errorOf(a.nodes.Admit(ctx, &wire.AdmitRequest{Tunnel: toGit, FromHost: "a"})), codes.NotFound},
		"another firm's git":    {errorOf(b.nodes.Locate(ctx, &wire.Tunnel{From: ceo, Route: "git.other.internal"})), codes.FailedPrecondition},
		"a blob that isn't in":  {errorOf(a.Pushed(ctx, &desk.Push{Sandbox: git, Worker: "ines", Bundle: &api.Blob{Digest: "sha256:" + strings.Repeat("0", 64)}})), codes.NotFound},
		"The Board's calls":     {errorOf(api.NewOfficeClient(b.conn).CancelFirm(ctx, &api.Name{Name: "acme"})), codes.PermissionDenied},
		"a token":               {errorOf(api.NewEngineClient(b.conn).CreateToken(ctx, &api.CreateTokenRequest{Role: "admin"})), codes.PermissionDenied},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("%s: the error is %v, want %s", name, c.err, c.want)
		}
	}

	for password, authentic := range map[string]bool{brief.GetGitPassword(): true, "": false, "guess": false} {
		if got := must(a.Authorize(ctx, &desk.Login{Sandbox: git, Worker: "ines", Password: password})); got.GetAuthentic() != authentic || got.GetLevel() != "" {
			t.Errorf("the password %q gets %v", password, got)
		}
	}
	if onA, onB := a.assignments(t).GetSandboxes(), b.assignments(t).GetSandboxes(); len(onA) != 1 || len(onA[0].GetSecrets()) != 0 || len(onB[0].GetSecrets()) != 1 {
		t.Errorf("a host was told of a sandbox or a secret that is not its own: %v", onA)
	}
}
