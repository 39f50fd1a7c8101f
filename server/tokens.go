package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/token"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
)

const (
	day          = 24 * time.Hour
	joinTokenTTL = day
	apiTokenTTL  = 90 * day
	maxTokenTTL  = 3650 * day
	// An expired token is kept this long, so that its holder is told that it expired.
	expiredTokenMemory = 30 * day
)

// joins tells the roles of nodes from those of people.
func joins(role string) bool { return role == pki.Server || role == pki.Agent }

func (e engine) CreateToken(ctx context.Context, r *api.CreateTokenRequest) (*api.CreateTokenResponse, error) {
	if err := yamlfile.OneOf("role", r.GetRole(), pki.Server, pki.Agent, admin, board, viewer); err != nil {
		return nil, invalid(err)
	}
	ttl := cmp.Or(r.GetTtl().AsDuration(), apiTokenTTL)
	if joins(r.GetRole()) {
		ttl = cmp.Or(r.GetTtl().AsDuration(), joinTokenTTL)
	}
	switch {
	case ttl < 0 || ttl > maxTokenTTL:
		return nil, status.Error(codes.InvalidArgument, "a token's ttl must be above zero and at most 3650 days")
	case r.GetUses() < 0:
		return nil, status.Error(codes.InvalidArgument, "uses can't be negative; leave it out for any number")
	case r.GetUses() > 0 && !joins(r.GetRole()):
		return nil, status.Error(codes.InvalidArgument, "uses counts the nodes that join, so it is for the roles server and agent; limit this token with a ttl")
	}
	t := token.Token{Role: r.GetRole(), CA: e.identity.Pin(), Servers: e.serverAddresses()}
	rand.Read(t.Secret[:])
	stored := &wire.Token{Role: t.Role, Uses: r.GetUses(), ExpiresAt: timestamppb.New(time.Now().Add(ttl))}
	// Not UpdateOnce, which would keep the reply, and so the secret, in the log.
	err := e.Update(ctx, func(tx *fsm.Tx) error {
		for _, row := range tx.Rows(proto.MessageName(stored), "") {
			if tx.Now.Sub(row.Value.(*wire.Token).GetExpiresAt().AsTime()) > expiredTokenMemory {
				tx.Delete(row.Key, stored)
			}
		}
		tx.Put(token.ID(t.Secret[:]), "", stored)
		return nil
	})
	return &api.CreateTokenResponse{Token: t.Encode(), ExpiresAt: stored.GetExpiresAt()}, err
}

// spendToken takes one use of a join token.
func spendToken(tx *fsm.Tx, secret []byte, stored *wire.Token) error {
	if stored.GetUses() > 0 && stored.GetUsed() >= stored.GetUses() {
		return status.Errorf(codes.Unauthenticated, "the token is used up: it was good for %d; make a new one with `holdco token create --role %s` on a server",
			stored.GetUses(), stored.GetRole())
	}
	spent := proto.CloneOf(stored)
	spent.Used++
	tx.Put(token.ID(secret), "", spent)
	return nil
}
