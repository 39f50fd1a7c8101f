package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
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
	// An expired token's row is kept this long, so that its holder is told that it expired and not that it is unknown.
	expiredTokenMemory = 30 * day
)

// isNodeRole reports whether a token's role is for a node to join with, and not for calls to the API.
func isNodeRole(role string) bool { return role == pki.Server || role == pki.Agent }

func (e engine) CreateToken(ctx context.Context, r *api.CreateTokenRequest) (*api.CreateTokenResponse, error) {
	if err := yamlfile.OneOf("role", r.GetRole(), pki.Server, pki.Agent, admin, board, viewer); err != nil {
		return nil, invalid(err)
	}
	ttl := cmp.Or(r.GetTtl().AsDuration(), apiTokenTTL)
	if isNodeRole(r.GetRole()) {
		ttl = cmp.Or(r.GetTtl().AsDuration(), joinTokenTTL)
	}
	switch {
	case ttl < 0 || ttl > maxTokenTTL:
		return nil, status.Error(codes.InvalidArgument, "a token's ttl must be above zero and at most 3650 days")
	case r.GetFirm() != "" && r.GetRole() != board:
		return nil, status.Error(codes.InvalidArgument, "only a board token can be limited to a firm")
	case r.GetFirm() != "" && names.Check("firm", r.GetFirm()) != nil:
		return nil, invalid(names.Check("firm", r.GetFirm()))
	case r.GetUses() < 0:
		return nil, status.Error(codes.InvalidArgument, "uses can't be negative; leave it out for any number")
	case r.GetUses() > 0 && !isNodeRole(r.GetRole()):
		return nil, status.Error(codes.InvalidArgument, "uses counts the nodes that join, so it is for the roles server and agent; limit this token with a ttl")
	}
	t := token.Token{Role: r.GetRole(), CA: e.identity.Pin(), Servers: e.serverAddresses()}
	rand.Read(t.Secret[:])
	stored := &wire.Token{Role: t.Role, Uses: r.GetUses(), Firm: r.GetFirm(), CreatedAt: timestamppb.New(e.Now()), ExpiresAt: timestamppb.New(e.Now().Add(ttl))}
	// UpdateOnce is not used here, because it would store the reply, and so the token's secret, in Raft's log.
	err := e.Update(ctx, func(tx *fsm.Tx) error {
		for _, row := range tx.Rows(proto.MessageName(stored), "") {
			if tx.Now.Sub(row.Value.(*wire.Token).GetExpiresAt().AsTime()) > expiredTokenMemory {
				tx.Delete(row.Key, stored)
			}
		}
		stored.EndsWithFirm = stored.GetFirm() != "" && Level(tx.View) > 0
		tx.Put(token.ID(t.Secret[:]), "", proto.CloneOf(stored))
		return nil
	})
	return &api.CreateTokenResponse{Token: t.Encode(), ExpiresAt: stored.GetExpiresAt(), Id: token.ID(t.Secret[:])[:token.ShortID]}, err
}

// spendToken counts one use of a join token, and fails if no use is left.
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

func liveToken(view *fsm.View, secret []byte, now time.Time) (*wire.Token, error) {
	stored := fsm.Get[*wire.Token](view, token.ID(secret))
	if stored == nil {
		return nil, status.Error(codes.Unauthenticated,
			"this cluster does not know the token; make a new one with `holdco token create --role ROLE` on a server")
	}
	if stored.GetRevoked() && stored.GetFirm() != "" {
		return nil, status.Errorf(codes.Unauthenticated, "the token was revoked, or its firm was deleted; make a new one with `holdco token create --role board --firm %s` on a server", stored.GetFirm())
	}
	if stored.GetRevoked() {
		return nil, status.Errorf(codes.Unauthenticated, "the token was revoked; make a new one with `holdco token create --role %s` on a server", stored.GetRole())
	}
	if expiry := stored.GetExpiresAt().AsTime(); !now.Before(expiry) {
		return nil, status.Errorf(codes.Unauthenticated, "the token expired at %s; make a new one with `holdco token create --role %s` on a server",
			expiry.Format(time.RFC3339), stored.GetRole())
	}
	return stored, nil
}

func describeToken(id string, t *wire.Token) *api.Token {
	return &api.Token{Id: id, Role: t.GetRole(), Firm: t.GetFirm(),
		CreatedAt: t.GetCreatedAt(), ExpiresAt: t.GetExpiresAt(), Uses: t.GetUses(), Used: t.GetUsed(), Revoked: t.GetRevoked()}
}

func (e engine) GetCaller(ctx context.Context, _ *emptypb.Empty) (*api.Token, error) {
	c := callOf(ctx)
	if c.peer.Role != "" {
		return &api.Token{Role: admin}, nil
	}
	return describeToken(c.tokenID[:token.ShortID], fsm.Get[*wire.Token](e.state.View(), c.tokenID)), nil
}

func (e engine) ListTokens(context.Context, *emptypb.Empty) (*api.ListTokensResponse, error) {
	reply := &api.ListTokensResponse{}
	for _, row := range e.state.View().Rows(proto.MessageName(&wire.Token{}), "") {
		reply.Tokens = append(reply.Tokens, describeToken(row.Key[:token.ShortID], row.Value.(*wire.Token)))
	}
	slices.SortFunc(reply.Tokens, func(a, b *api.Token) int { return a.GetCreatedAt().AsTime().Compare(b.GetCreatedAt().AsTime()) })
	return reply, nil
}

func (e engine) RevokeToken(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, e.Update(ctx, func(tx *fsm.Tx) error {
		rows := tx.Rows(proto.MessageName(&wire.Token{}), r.GetName())
		if len(r.GetName()) != token.ShortID || len(rows) == 0 { // The error does not quote the id, which may be a whole token.
			return status.Error(codes.NotFound, "no token has this id; `holdco token list` shows those there are")
		}
		for _, row := range rows {
			revokeToken(tx, row)
		}
		return nil
	})
}

func revokeToken(tx *fsm.Tx, row *fsm.Row) {
	revoked := proto.CloneOf(row.Value.(*wire.Token))
	revoked.Revoked = true
	tx.Put(row.Key, "", revoked)
}

// RevokeFirmTokens revokes the tokens of the firms that are being deleted, so that no token works for a later firm of the same
// name.
func RevokeFirmTokens(tx *fsm.Tx, deleted func(firm string) bool) {
	for _, row := range tx.Rows(proto.MessageName(&wire.Token{}), "") {
		if stored := row.Value.(*wire.Token); stored.GetFirm() != "" && !stored.GetRevoked() && deleted(stored.GetFirm()) {
			revokeToken(tx, row)
		}
	}
}
