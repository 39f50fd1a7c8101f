package server

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
	"holdco/internal/wire"
)

// forwardedKey is the header in which a server that forwards a call passes on the caller's certificate identity. The header is
// trusted only when it comes from a server.
const forwardedKey = "holdco-forwarded-for"

// call is what the server knows about a call before its handler runs.
type call struct {
	// peer is the node that the caller's certificate names, and key is that node's key fingerprint. Without a certificate, both are
	// empty.
	peer pki.Peer
	key  string
	// via is the key fingerprint of the server that forwarded the call, or empty.
	via    string
	bearer string
	// instance identifies which copy of a node's data folder is calling. run identifies an agent's process, and lastRun the
	// previous process in the same folder.
	instance, run, lastRun string
	// tokenID, firm and expiry come from the caller's token.
	tokenID string
	firm    string
	expiry  time.Time
	// requestID recognizes a retried call. It hashes the id that the caller sent, if any, with the caller's identity and the method.
	requestID string
	term      *term
}

type callKey struct{}

func callOf(ctx context.Context) call {
	c, _ := ctx.Value(callKey{}).(call)
	return c
}

func header(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

func identify(ctx context.Context, method string) (call, error) {
	if version := header(ctx, rpc.VersionKey); !rpc.SupportsVersion(version) {
		return call{}, status.Errorf(codes.FailedPrecondition,
			"the caller speaks protocol %.20q and this server speaks %s; upgrade the older holdco", version, rpc.Version)
	}
	c := call{bearer: header(ctx, "authorization")}
	c.instance, c.run, _ = strings.Cut(header(ctx, rpc.InstanceKey), ",")
	c.run, c.lastRun, _ = strings.Cut(c.run, ",")
	c.peer, c.key = rpc.Caller(ctx)
	if origin := strings.Split(header(ctx, forwardedKey), "/"); len(origin) == 3 && c.peer.Role == pki.Server {
		c.via, c.peer, c.key = c.key, pki.Peer{Role: origin[0], Name: origin[1]}, origin[2]
	}
	if id := header(ctx, rpc.RequestIDKey); id != "" {
		c.requestID = token.ID([]byte(strings.Join([]string{c.peer.String(), c.bearer, method, id}, "\n")))
	}
	return c, nil
}

func (c call) origin() string { return c.peer.String() + "/" + c.key }

// checkBan refuses a node that was removed from the cluster. key is the fingerprint of the node's key.
func checkBan(view *fsm.View, key string) error {
	if ban := fsm.Get[*wire.Ban](view, key); ban != nil {
		return status.Errorf(codes.PermissionDenied, "%s was removed from the cluster; to bring it back, join with a new token and an empty --data-dir", ban.GetNode())
	}
	return nil
}

// authorize decides whether c may call a method. It also fills in c's fields from the caller's token.
func (s *Server) authorize(view *fsm.View, c *call, method string) error {
	if checkBan(view, c.via) != nil {
		return errNoLeader // The forwarding server was removed. This error makes the caller try another server.
	}
	if err := checkBan(view, c.key); err != nil {
		return err
	}
	// If an agent's data folder was copied, only one copy may act as the host (see copies.go). The leader makes this check, because its
	// state is current. Register is exempt, because a new copy calls Register to take over.
	if c.term != nil && method != wire.Nodes_Register_FullMethodName {
		if err := checkInstance(view, *c); err != nil {
			return err
		}
	}
	allowed, role := s.access[method], c.peer.Role
	if slices.Contains(allowed, anyone) {
		return nil
	}
	if role == "" {
		id, stored, err := s.bearerToken(view, c.bearer)
		if err != nil {
			return err
		}
		role, c.tokenID, c.firm, c.expiry = stored.GetRole(), id, stored.GetFirm(), stored.GetExpiresAt().AsTime()
		if c.firm != "" {
			role = firmBoard
		}
	}
	switch {
	case slices.Contains(allowed, role):
		return nil
	case !slices.Contains(allowed, admin):
		return status.Errorf(codes.PermissionDenied, "%s is for the cluster's own nodes", method)
	}
	return status.Errorf(codes.PermissionDenied, "the role %s may not do this; use a token from `holdco token create --role %s`", role, allowed[0])
}

// authorizeRequest checks a request's content. It first authorizes the caller again, because the request may arrive long after the
// call began, and the caller's token may have been revoked since.
func (s *Server) authorizeRequest(ctx context.Context, method string, request proto.Message) error {
	c := callOf(ctx)
	if err := s.authorize(s.state.View(), &c, method); err != nil {
		return err
	}
	if err := checkRequestLevel(s.state.View(), method, request); err != nil {
		return err
	}
	if c.firm == "" {
		return nil
	}
	return restrictToFirm(request.ProtoReflect(), c.firm)
}

// restrictToFirm refuses a request for any firm except own, the firm of the caller's token. A request that names no firm is set to
// own.
func restrictToFirm(request protoreflect.Message, own string) error {
	field := request.Descriptor().Fields().ByName("firm")
	if field == nil {
		field = request.Descriptor().Fields().ByName("name")
	}
	if field == nil {
		return nil
	}
	if named := request.Get(field).String(); named != "" && named != own {
		return status.Errorf(codes.PermissionDenied, "this token is for the firm %s alone; use one from `holdco token create --role board`", own)
	}
	request.Set(field, protoreflect.ValueOfString(own))
	return nil
}

// endWhenUnauthorized ends an open stream as soon as its caller loses the right to make the call, as when a token expires.
func (s *Server) endWhenUnauthorized(ctx context.Context, c call, method string, end context.CancelCauseFunc) {
	for ctx.Err() == nil {
		view := s.state.View()
		if err := s.authorize(view, &c, method); err != nil {
			end(err)
			return
		}
		waiting, cancel := ctx, func() {}
		if !c.expiry.IsZero() {
			waiting, cancel = context.WithTimeout(ctx, c.expiry.Sub(s.Now()))
		}
		_ = view.Wait(waiting) // Whether the state changed or the token expired, the next step is to check again.
		cancel()
	}
}

func (s *Server) bearerToken(view *fsm.View, bearer string) (id string, stored *wire.Token, err error) {
	scheme, text, _ := strings.Cut(bearer, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", nil, status.Error(codes.Unauthenticated,
			"the call has no token; send `Authorization: Bearer TOKEN`, with one from `holdco token create --role viewer`")
	}
	t, err := token.Parse(text)
	if err != nil {
		return "", nil, status.Error(codes.Unauthenticated, err.Error())
	}
	stored, err = liveToken(view, t.Secret[:], s.Now())
	if err == nil && isNodeRole(stored.GetRole()) {
		return "", nil, status.Errorf(codes.PermissionDenied,
			"this token only lets a new %s join; for the API, make one with `holdco token create --role admin`", stored.GetRole())
	}
	return token.ID(t.Secret[:]), stored, err
}
