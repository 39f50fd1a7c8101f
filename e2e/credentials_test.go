package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"holdco/internal/node"

	"holdco/internal/pki"
	"holdco/internal/token"
	"holdco/internal/wire"
)

func TestTokenRoles(t *testing.T) {
	t.Parallel()
	server := local(t).dev()
	as := func(flags ...string) *machine {
		return local(t).with("HOLDCO_TOKEN=" + server.holdco(append([]string{"token", "create", "--role"}, flags...)...).ok())
	}
	viewer, board, own := as("viewer"), as("board"), as("board", "--firm", "mine")
	server.holdco("token", "create", "--role", "viewer", "--firm", "mine").refused(2, "only a board token")
	viewer.holdco("firm", "start", firmFile(t)).refused(1, "--role board")
	board.holdco("token", "create", "--role", "admin").refused(1, "--role admin")
	board.holdco("backup", "save", filepath.Join(t.TempDir(), "backup")).refused(1, "--role admin")
	board.runFirm(scriptedFirm(t, loneCEO("")), 0)
	own.runFirm(scriptedFirm(t, loneCEO(""), "harbor-light", "mine"), 0)

	for _, line := range [][]string{{"firm", "start", firmFile(t, "harbor-light", "other")}, {"events", "--firm", "harbor-light"}} {
		own.holdco(line...).refused(1, "for the firm mine alone")
	}
	for _, verb := range []string{"show", "mail", "drive", "steps", "cancel"} {
		own.holdco("firm", verb, "harbor-light").refused(1, "for the firm mine alone")
	}
	own.holdco("sandbox", "list").refused(1, "board of one firm")
	events := own.events()
	if firms := decode[[]firm](t, own.holdco("firm", "list", "--json").ok()); len(firms) != 1 || len(events) == 0 ||
		slices.ContainsFunc(events, func(e event) bool { return e.Firm != "mine" }) {
		t.Errorf("it sees the firms %v, or another's events", firms)
	}
}

func TestRevokedToken(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	server.holdco("host", "remove", "nobody").refused(1, "no host named")
	text := server.holdco("token", "create", "--role", "viewer").ok()
	m.holdcoWithInput(text+"\n", "login").ok()
	m.join(server, "agent", "a")
	following := m.spawn("events", "--follow")
	following.await("record_opened")

	id := decode[[]struct{ ID string }](t, server.holdco("token", "list", "--json").ok())[0].ID
	server.holdco("token", "revoke", id).ok()
	following.await("the token was revoked")
	m.holdco("status").refused(1, "revoked", "holdco token create")
	m.holdco("logout").ok()
	m.holdco("login", text).refused(1, "revoked")
	m.holdco("status").refused(1, "no cluster is named")

	joining := server.holdco("token", "create", "--role", "server").ok()
	server.holdco("token", "revoke", joining).ok()
	m.holdco(slices.Concat([]string{"server", "join", joining, "--name", "s2", "--data-dir", dataDir(t)}, m.ports("server"))...).refused(1, "revoked")

	parsed, err := token.Parse(text)
	check(t, err)
	holdsNone(t, server.dir, []byte(text), parsed.Secret[:])
}

// holdsNone requires that no file below path has any of the secrets.
func holdsNone(t *testing.T, path string, secrets ...[]byte) {
	t.Helper()
	check(t, filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if slices.ContainsFunc(secrets, func(secret []byte) bool { return bytes.Contains(content, secret) }) {
			t.Error("a secret is in " + path)
		}
		return err
	}))
}

func TestAgentsCertificateOpensOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	server, a, b := twoHosts(t)
	server.gatedCEO()
	dial := func(as, to *daemon, role, protocol string) *tls.Conn {
		state, err := node.Read(as.dir)
		check(t, err)
		conn, err := tls.Dial("tcp", to.loggedAddress("listen"), state.Identity.ClientTLS(pki.Peer{Role: role}, protocol))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	for as, heard := range map[*daemon]bool{server: true, a: false} {
		conn := dial(as, server, pki.Server, pki.Raft)
		_, _ = conn.Write([]byte{0, 0x80}) // This is an AppendEntries of term 0, which a server answers and ignores.
		if _, err := conn.Read(make([]byte, 1)); (err == nil) != heard {
			t.Errorf("speaking Raft as %s gives %v", as.dir, err)
		}
	}
	ceo := server.sandbox(ceoSandbox)
	for as, refusal := range map[*daemon]string{b: "", a: "host a does not hold sandbox"} {
		conn := dial(as, a, pki.Agent, pki.Tunnel)
		_, err := protodelim.MarshalTo(conn, &wire.Tunnel{Route: "git.harbor-light.internal", From: &wire.Placement{Name: ceoSandbox, Id: ceo.ID, Epoch: uint64(ceo.Epoch)}})
		var reply wire.TunnelReply
		check(t, errors.Join(err, protodelim.UnmarshalFrom(bufio.NewReader(conn), &reply)))
		if got := reply.GetRefusal(); !strings.HasPrefix(got, refusal) || (got == "") != (refusal == "") {
			t.Errorf("a tunnel for the CEO gets %q, want %q", got, refusal)
		}
	}
	// An agent accepts gRPC calls only from servers.
	if _, err := dial(b, a, pki.Agent, pki.GRPC).Read(make([]byte, 1)); err == nil {
		t.Error("one agent may call another")
	}
}
