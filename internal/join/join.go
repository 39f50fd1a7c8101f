// Package join runs on a new server or host, and exchanges a join token for the node's certificate. It trusts only the CA that the
// token pins, and the node's private key never leaves its data folder.
package join

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"holdco/internal/level"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
)

// leaderTimeout is how long to wait for a cluster that has no leader.
const leaderTimeout = 30 * time.Second

// Parse reads a token, and checks that it lets a node join with this role.
func Parse(text, role string) (token.Token, error) {
	t, err := token.Parse(text)
	if err != nil {
		return t, usageerror.Errorf("%w", err)
	}
	if t.Role != role {
		return t, usageerror.Errorf("this token is for the role %.20q, not %q; make one with `holdco token create --role %s`", t.Role, role, role)
	}
	return t, nil
}

// Cluster joins the folder's node to the token's cluster. It does nothing if the node is already a member of that cluster, so a
// service can keep the same command line across restarts. An agent whose certificate has expired joins again.
func Cluster(ctx context.Context, folder *node.Folder, t token.Token) error {
	if folder.Member() {
		if folder.Identity.Pin() != t.CA {
			return fmt.Errorf("%s belongs to another cluster than this token does; to join this one, pass an empty --data-dir", folder.Dir)
		}
		if !folder.CertificateExpired() {
			return nil
		}
	}
	config := pki.Pinned(t.CA, pki.Peer{Role: pki.Server}, pki.GRPC)
	if _, err := rpc.Reach(ctx, t.Servers, config); err != nil {
		return err
	}
	// The key is saved first. If the reply is lost, the next try then has the same key, and does not spend another use of the
	// token.
	if folder.Identity == nil {
		folder.Identity = pki.NewIdentity()
	}
	if err := folder.Save(); err != nil {
		return err
	}
	conn := rpc.Dial(t.Servers, rpc.Options{TLS: config, RetryTimeout: leaderTimeout})
	defer conn.Close()
	id := folder.Identity
	request := &wire.JoinRequest{Role: folder.Role, Name: folder.Settings.Name, Secret: t.Secret[:], Level: level.Current}
	request.Sign(id.Key)
	reply, err := wire.NewNodesClient(conn).Join(ctx, request)
	if err != nil {
		return err
	}
	if sha256.Sum256(reply.GetCa()) != t.CA {
		return errors.New("the server sent another CA than the token pins; make a new token")
	}
	id.Certificate, id.CA, id.GossipKey = reply.GetCertificate(), reply.GetCa(), reply.GetGossipKey()
	id.CAKey, id.SealKey = reply.GetCaKey(), reply.GetSealKey()
	folder.Servers, folder.Bucket = reply.GetServers(), reply.GetBucket()
	folder.RecordSeq, folder.RecordHash = reply.GetRecord().GetSeq(), reply.GetRecord().GetHash()
	return folder.Save()
}
