package join_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/join"
	"holdco/internal/level"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
	"holdco/internal/wire"
	"holdco/office/service"
	"holdco/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type cluster struct {
	*api.Client
	t     *testing.T
	nodes wire.NodesClient
}

func start(t *testing.T, certificateLife time.Duration) cluster {
	folder := must(node.Open(t.TempDir(), pki.Server))
	folder.Settings = node.Settings{Name: "first", Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Site: "127.0.0.1:0"}
	ports := must(node.Bind(folder.Settings))
	folder.Local = node.Local(ports.TLS)
	must(0, server.Init(folder, folder.Local))
	log := slog.New(slog.DiscardHandler)
	s := must(server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log, CertificateLife: certificateLife,
		Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: log})}))
	must(0, s.Ready(t.Context()))
	client := must(api.Dial(t.Context(), api.Config{DataDir: folder.Dir}))
	stranger := rpc.Dial([]string{folder.Local}, rpc.Options{TLS: pki.Pinned(folder.Identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: time.Minute})
	t.Cleanup(func() {
		stranger.Close()
		client.Close()
		s.Close()
		ports.Close()
		folder.Close()
	})
	return cluster{client, t, wire.NewNodesClient(stranger)}
}

func (c cluster) tokenForOne(role string) token.Token {
	return must(token.Parse(must(c.CreateToken(c.t.Context(), &api.CreateTokenRequest{Role: role, Uses: 1})).GetToken()))
}

func (c cluster) folder(role, name string) *node.Folder {
	folder := must(node.Open(c.t.TempDir(), role))
	c.t.Cleanup(func() { folder.Close() })
	folder.Settings.Name = name
	return folder
}

// joinAgain retries a join, as a node does that has saved its key but lost the server's reply.
func (c cluster) joinAgain(folder *node.Folder, t token.Token) error {
	folder.Identity = &pki.Identity{Key: folder.Identity.Key}
	return join.Cluster(c.t.Context(), folder, t)
}

// joinUnsigned sends a request to join without a signature, as a node of the first release does. Unlike such a node, it claims to run
// the current release, so that a joining server is not refused merely for being too old.
func (c cluster) joinUnsigned(name string, key []byte, t token.Token) error {
	_, err := c.nodes.Join(c.t.Context(), &wire.JoinRequest{Role: t.Role, Name: name, PublicKey: key, Secret: t.Secret[:], Level: level.Current})
	return err
}

func TestAUsedUpTokenServesOnlyTheNodeThatUsedIt(t *testing.T) {
	t.Parallel()
	c, ctx := start(t, 0), t.Context()
	for _, role := range []string{pki.Server, pki.Agent} {
		used, othersToken, member := c.tokenForOne(role), c.tokenForOne(role), c.folder(role, "member")
		must(0, join.Cluster(ctx, member, used))
		must(0, join.Cluster(ctx, c.folder(role, "other"), othersToken))
		public := member.Identity.PublicKey()
		forger := c.folder(role, "member")
		forger.Identity = &pki.Identity{Key: slices.Concat(pki.NewIdentity().Key.Seed(), public)}

		for name, err := range map[string]error{
			"a new name":                          join.Cluster(ctx, c.folder(role, "new"), used),
			"the public key, wrongly signed":      c.joinAgain(forger, used),
			"that, with a fresh token":            c.joinAgain(forger, c.tokenForOne(role)),
			"the public key, unsigned":            c.joinUnsigned("member", public, used),
			"the public key, under another name":  c.joinUnsigned("alias", public, c.tokenForOne(role)),
			"the member, with another's used one": c.joinAgain(member, othersToken),
		} {
			if code := status.Code(err); code != codes.Unauthenticated && code != codes.AlreadyExists {
				t.Errorf("%s: %s gets %v", role, name, err)
			}
		}
		if err := c.joinAgain(member, used); err != nil || len(member.Identity.GossipKey) == 0 {
			t.Errorf("the %s that missed its reply can't finish: %v", role, err)
		}
		must(c.RevokeToken(ctx, &api.Name{Name: token.ID(used.Secret[:])[:token.ShortID]}))
		expired := must(c.CreateToken(ctx, &api.CreateTokenRequest{Role: role, Ttl: durationpb.New(time.Nanosecond)}))
		for name, dead := range map[string]token.Token{"revoked": used, "expired": must(token.Parse(expired.GetToken()))} {
			if err := c.joinAgain(member, dead); status.Code(err) != codes.Unauthenticated {
				t.Errorf("%s: a token that is %s gets %v", role, name, err)
			}
		}
	}
}

func TestAnAgentOfTheFirstReleasePaysForEachJoin(t *testing.T) {
	t.Parallel()
	c := start(t, 0)
	key, first := pki.NewIdentity().PublicKey(), c.tokenForOne(pki.Agent)
	must(0, c.joinUnsigned("old", key, first))
	if err := c.joinUnsigned("old", key, first); status.Code(err) != codes.Unauthenticated {
		t.Errorf("its used-up token gets %v", err)
	}
	must(0, c.joinUnsigned("old", key, c.tokenForOne(pki.Agent)))
}

func TestAUsedUpTokenRenewsNoExpiredCertificate(t *testing.T) {
	t.Parallel()
	const life = 6 * time.Second
	c := start(t, life)
	used, agent := c.tokenForOne(pki.Agent), c.folder(pki.Agent, "away")
	must(0, join.Cluster(t.Context(), agent, used))
	time.Sleep(life)
	if err := join.Cluster(t.Context(), agent, used); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the token that it first joined with gets %v", err)
	}
	must(0, join.Cluster(t.Context(), agent, c.tokenForOne(pki.Agent)))
}
