package server

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
	"holdco/internal/wire"
)

// The roles of API tokens.
const (
	admin  = "admin"
	board  = "board"
	viewer = "viewer"
)

// anyone stands for a caller that the method checks for itself.
const anyone = "anyone"

// Access lists the roles that may call each gRPC method. A method that is not listed is refused.
type Access map[string][]string

// Who may call a method. A server's certificate is an admin's too: whoever can read it can read
// the CA's key beside it.
var (
	Admins  = []string{admin, pki.Server}
	Boards  = []string{board, admin, pki.Server}
	Viewers = []string{viewer, board, admin, pki.Server}
	Agents  = []string{pki.Agent}
	servers = []string{pki.Server}
)

func engineAccess() Access {
	return Access{
		api.Engine_GetStatus_FullMethodName:     Viewers,
		api.Engine_CreateToken_FullMethodName:   Admins,
		api.Engine_ListHosts_FullMethodName:     Viewers,
		api.Engine_CreateSandbox_FullMethodName: Admins,
		api.Engine_GetSandbox_FullMethodName:    Viewers,
		api.Engine_ListSandboxes_FullMethodName: Viewers,
		api.Engine_DeleteSandbox_FullMethodName: Admins,
		api.Engine_Exec_FullMethodName:          Admins,
		api.Engine_AddRule_FullMethodName:       Admins,
		api.Engine_ListRules_FullMethodName:     Viewers,
		api.Engine_DeleteRule_FullMethodName:    Admins,
		api.Engine_SetSecret_FullMethodName:     Admins,
		api.Engine_ListSecrets_FullMethodName:   Boards,
		api.Engine_DeleteSecret_FullMethodName:  Admins,
		api.Engine_PutImage_FullMethodName:      Admins,
		api.Engine_ListImages_FullMethodName:    Viewers,
		api.Engine_DeleteImage_FullMethodName:   Admins,
		api.Engine_PutBlob_FullMethodName:       slices.Concat(Boards, Agents),
		api.Engine_GetBlob_FullMethodName:       slices.Concat(Viewers, Agents),
		api.Engine_ListEvents_FullMethodName:    Viewers,

		wire.Nodes_Join_FullMethodName:      {anyone},
		wire.Nodes_Announce_FullMethodName:  servers,
		wire.Nodes_Register_FullMethodName:  Agents,
		wire.Nodes_Watch_FullMethodName:     Agents,
		wire.Nodes_Renew_FullMethodName:     Agents,
		wire.Nodes_Report_FullMethodName:    Agents,
		wire.Nodes_AddEvents_FullMethodName: Agents,
		wire.Nodes_Locate_FullMethodName:    Agents,
		wire.Nodes_Admit_FullMethodName:     Agents,

		wire.Replica_Store_FullMethodName: servers,
		wire.Replica_Fetch_FullMethodName: servers,
		wire.Replica_List_FullMethodName:  servers,
	}
}

// forwardedKey carries the certificate's role and name when a server passes a call on. It is
// believed only from a server.
const forwardedKey = "holdco-forwarded-for"

// call is what is known of a call before its handler runs.
type call struct {
	// peer is zero for a caller with no certificate.
	peer      pki.Peer
	forwarded bool
	bearer    string
	// requestID is unique to the caller and the method, or empty.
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
	if version := header(ctx, rpc.VersionKey); version != "" && version != rpc.Version {
		return call{}, status.Errorf(codes.FailedPrecondition,
			"the caller speaks protocol %.20q and this server speaks %s; upgrade the older holdco", version, rpc.Version)
	}
	c := call{peer: rpc.Caller(ctx), bearer: header(ctx, "authorization")}
	if origin := header(ctx, forwardedKey); origin != "" && c.peer.Role == pki.Server {
		c.forwarded = true
		c.peer.Role, c.peer.Name, _ = strings.Cut(origin, "/")
	}
	if id := header(ctx, rpc.RequestIDKey); id != "" {
		c.requestID = token.ID([]byte(strings.Join([]string{c.peer.String(), c.bearer, method, id}, "\n")))
	}
	return c, nil
}

func (s *Server) authorize(c call, method string) error {
	allowed := s.access[method]
	if slices.Contains(allowed, anyone) {
		return nil
	}
	role := c.peer.Role
	if role == "" {
		var err error
		if role, err = s.roleOf(c.bearer); err != nil {
			return err
		}
	}
	if slices.Contains(allowed, role) {
		return nil
	}
	if len(allowed) == 0 || !slices.Contains(allowed, admin) {
		return status.Errorf(codes.PermissionDenied, "%s is for the cluster's own nodes", method)
	}
	return status.Errorf(codes.PermissionDenied, "the role %s may not do this; use a token from `holdco token create --role %s`", role, allowed[0])
}

func (s *Server) roleOf(bearer string) (string, error) {
	scheme, text, _ := strings.Cut(bearer, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", status.Error(codes.Unauthenticated,
			"the call has no token; send `Authorization: Bearer TOKEN`, with one from `holdco token create --role viewer`")
	}
	t, err := token.Parse(text)
	if err != nil {
		return "", status.Error(codes.Unauthenticated, err.Error())
	}
	stored, err := liveToken(s.state.View(), t.Secret[:], time.Now())
	if err != nil {
		return "", err
	}
	if joins(stored.GetRole()) {
		return "", status.Errorf(codes.PermissionDenied,
			"this token only lets a %s join; for the API, make one with `holdco token create --role admin`", stored.GetRole())
	}
	return stored.GetRole(), nil
}

func liveToken(view *fsm.View, secret []byte, now time.Time) (*wire.Token, error) {
	stored := fsm.Get[*wire.Token](view, token.ID(secret))
	if stored == nil {
		return nil, status.Error(codes.Unauthenticated,
			"this cluster does not know the token; make a new one with `holdco token create --role ROLE` on a server")
	}
	if expiry := stored.GetExpiresAt().AsTime(); !now.Before(expiry) {
		return nil, status.Errorf(codes.Unauthenticated, "the token expired at %s; make a new one with `holdco token create --role %s` on a server",
			expiry.Format(time.RFC3339), stored.GetRole())
	}
	return stored, nil
}
