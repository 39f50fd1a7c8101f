package server

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// These are the roles of API tokens.
const (
	admin  = "admin"
	board  = "board"
	viewer = "viewer"
	// firmBoard is the role of a board token that is limited to one firm.
	firmBoard = "board of one firm"
)

// anyone stands in place of a role for a method that needs no credentials. Such a method checks its caller itself.
const anyone = "anyone"

// Access lists the roles that may call each gRPC method. A method that is not listed is refused.
type Access map[string][]string

// Allow lets roles, and nobody else, call some methods of a service.
func (a Access) Allow(roles []string, service grpc.ServiceDesc, methods ...string) {
	for _, method := range methods {
		a["/"+service.ServiceName+"/"+method] = roles
	}
}

// These are the sets of roles that an Access table uses. A server's certificate counts as an admin's, because whoever can read the
// certificate can also read the CA's key in the same folder.
var (
	Admins  = []string{admin, pki.Server}
	Boards  = []string{board, admin, pki.Server}
	Viewers = []string{viewer, board, admin, pki.Server}
	Agents  = []string{pki.Agent}
	servers = []string{pki.Server}
)

// PerFirm returns roles plus the role of tokens that are limited to one firm. For such a token, the server checks that the request's
// field `firm`, or else its field `name`, names that firm. If the request has neither field, the method must check OwnFirm itself.
func PerFirm(roles []string) []string { return append(slices.Clone(roles), firmBoard) }

// OwnFirm returns the firm that the caller's token is limited to, or "".
func OwnFirm(ctx context.Context) string { return callOf(ctx).firm }

func engineAccess() Access {
	access := Access{}
	access.Allow(Admins, api.Engine_ServiceDesc,
		"CreateToken", "ListTokens", "RevokeToken", "DrainHost", "RemoveHost", "RemoveServer", "ForceRemoveServer", "SaveBackup", "CheckBlobs",
		"CreateSandbox", "PauseSandbox", "ResumeSandbox", "DeleteSandbox", "Exec", "RecordRun",
		"AddRule", "DeleteRule", "SetSecret", "DeleteSecret", "ApplyProfile", "DeleteProfile", "PutImage", "DeleteImage")
	access.Allow(Boards, api.Engine_ServiceDesc, "ListSecrets")
	access.Allow(Viewers, api.Engine_ServiceDesc,
		"GetStatus", "ListTargets", "ListHosts", "GetSandbox", "ListSandboxes", "GetUsage", "ListRules", "GetProfile", "ListProfiles", "VerifyEvents")
	access.Allow(PerFirm(Viewers), api.Engine_ServiceDesc, "GetCaller", "ListEvents", "PageEvents")
	access.Allow(slices.Concat(Viewers, Agents), api.Engine_ServiceDesc, "ListImages")
	access.Allow(PerFirm(slices.Concat(Boards, Agents)), api.Engine_ServiceDesc, "PutBlob")
	access.Allow(PerFirm(slices.Concat(Viewers, Agents)), api.Engine_ServiceDesc, "GetBlob")

	access.Allow([]string{anyone}, wire.Nodes_ServiceDesc, "Join")
	access.Allow(servers, wire.Nodes_ServiceDesc, "Announce")
	access.Allow(Agents, wire.Nodes_ServiceDesc, "Register", "Watch", "Renew", "Leave", "Report", "AddEvents", "Locate", "Admit")
	access.Allow(servers, wire.Replica_ServiceDesc, "Describe", "Store", "Fetch", "Check", "List", "ReadClock")
	return access
}
