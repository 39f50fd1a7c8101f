package server

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
	"holdco/internal/wire"
)

// This file gives nodes their certificates, when they join and when they renew them.

// Join counts one use of a join token, and gives the new node a certificate and the cluster's keys.
func (n nodes) Join(ctx context.Context, r *wire.JoinRequest) (*wire.JoinResponse, error) {
	if err := names.Check("node", r.GetName()); err != nil {
		return nil, invalid(err)
	}
	peer := pki.Peer{Role: r.GetRole(), Name: r.GetName()}
	var certificate []byte
	err := n.Update(ctx, func(tx *fsm.Tx) (err error) {
		if err := n.admitNode(tx, peer, r); err != nil {
			return err
		}
		if certificate, err = n.identity.Issue(peer, r.GetPublicKey(), n.config.CertificateLife); err != nil {
			return invalid(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	reply := &wire.JoinResponse{Certificate: certificate, Ca: n.identity.CA, GossipKey: n.identity.GossipKey, Servers: n.serverAddresses()}
	if peer.Role == pki.Server {
		reply.CaKey, reply.SealKey, reply.Bucket = n.identity.CAKey, n.identity.SealKey, n.config.Folder.Bucket
	} else {
		reply.Record = fsm.Get[*wire.RecordHead](n.state.View(), peer.Name)
	}
	return reply, nil
}

// admitNode checks a request to join, and stores the node as a member. A member that lost the reply may retry without spending another
// use of its token, but only with a signed request. An unsigned request, as the first release sends, always spends a use, because
// anyone who knows a member's public key could forge it.
func (s *Server) admitNode(tx *fsm.Tx, peer pki.Peer, r *wire.JoinRequest) error {
	stored, err := liveToken(tx.View, r.GetSecret(), tx.Now)
	if err != nil {
		return err
	}
	if stored.GetRole() != peer.Role || !isNodeRole(peer.Role) {
		return status.Errorf(codes.PermissionDenied, "the token is for the role %s; make one with `holdco token create --role server` or `--role agent`", stored.GetRole())
	}
	if err := checkServerLevel(tx.View, r.GetLevel()); err != nil && peer.Role == pki.Server {
		return err
	}
	if len(r.GetSignature()) > 0 && !r.Signed() {
		return status.Error(codes.Unauthenticated, "the node does not hold the private half of the key that it names; join with an empty --data-dir")
	}
	if err := checkBan(tx.View, pki.Fingerprint(r.GetPublicKey())); err != nil {
		return err
	}
	member := fsm.Get[*wire.Member](tx.View, peer.String())
	if s.repeatsJoin(tx, member, r) {
		return nil
	}
	if err := s.checkNameAndKeyFree(tx.View, peer, r); err != nil {
		return err
	}
	member = proto.CloneOf(cmp.Or(member, &wire.Member{}))
	member.PublicKey, member.Token, member.JoinedAt = r.GetPublicKey(), token.ID(r.GetSecret()), timestamppb.New(tx.Now)
	tx.Put(peer.String(), "", member)
	return spendToken(tx, r.GetSecret(), stored)
}

// repeatsJoin reports whether r is a retry by a member that joined with this token but lost the reply. A retry does not count as
// another use of the token, unless the certificate in the lost reply would have expired by now.
func (s *Server) repeatsJoin(tx *fsm.Tx, member *wire.Member, r *wire.JoinRequest) bool {
	return r.Signed() && bytes.Equal(member.GetPublicKey(), r.GetPublicKey()) && member.GetToken() == token.ID(r.GetSecret()) &&
		tx.Now.Sub(member.GetJoinedAt().AsTime()) < s.config.CertificateLife
}

// checkNameAndKeyFree refuses a name or a key that belongs to another member. A member may join again with its own name and key,
// as an agent does once its certificate has expired. A server must sign such a request.
func (s *Server) checkNameAndKeyFree(view *fsm.View, peer pki.Peer, r *wire.JoinRequest) error {
	for _, row := range view.Rows(proto.MessageName(&wire.Member{}), "") {
		switch {
		case !bytes.Equal(row.Value.(*wire.Member).GetPublicKey(), r.GetPublicKey()):
		case row.Key != peer.String(): // If two members shared a key, removing either would ban both.
			return status.Errorf(codes.AlreadyExists, "this node's key is that of %s; join with an empty --data-dir", row.Key)
		case peer.Role == pki.Agent || r.Signed():
			return nil
		}
	}
	_, inRaft := s.raftServer(peer.Name)
	if fsm.Get[*wire.Member](view, peer.String()) != nil || inRaft && peer.Role == pki.Server {
		kind := map[string]string{pki.Server: "server", pki.Agent: "host"}[peer.Role]
		return status.Errorf(codes.AlreadyExists, "the cluster has a %s named %s already; choose another with --name, "+
			"start that one from its own --data-dir, or first run `holdco %[1]s remove %[2]s`", kind, peer.Name)
	}
	return nil
}

// reissue renews a node's certificate, for the key that the node joined with.
func (s *Server) reissue(peer pki.Peer) ([]byte, error) {
	return s.identity.Issue(peer, fsm.Get[*wire.Member](s.state.View(), peer.String()).GetPublicKey(), s.config.CertificateLife)
}

// renewOwnCertificate issues this server a new certificate. It needs no leader, so a cluster whose certificates expired while it
// was off can still start.
func (s *Server) renewOwnCertificate() error {
	certificate, err := s.identity.Issue(pki.Peer{Role: pki.Server, Name: s.name}, s.identity.PublicKey(), s.config.CertificateLife)
	if err != nil {
		return err
	}
	s.identity.Renew(certificate)
	return s.config.Folder.Save()
}

func (s *Server) runCertificateRenewal() {
	for {
		due, _ := s.identity.RenewalTimes()
		if !rpc.Sleep(s.runCtx, min(max(time.Until(due), time.Second), time.Hour)) {
			return
		}
		if time.Now().Before(due) {
			continue
		}
		if err := s.renewOwnCertificate(); err != nil {
			s.log.Warn("the renewed certificate could not be saved", "error", err)
		}
	}
}
