package server

import (
	"context"
	"slices"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// These are the roles of API tokens.
const (
	admin  = "admin"
	board  = "board"
	viewer = "viewer"
	// firmBoard is a board token that is limited to one firm.
	firmBoard = "board of one firm"
)

// anyone marks a method that needs no credentials, because it checks its caller itself.
const anyone = "anyone"

// Access lists the roles that may call each gRPC method. A method that is not listed is refused.
type Access map[string][]string

// These are the sets of roles that an Access table uses. A server's certificate counts as an admin's, because whoever can read the
// certificate can also read the CA's key in the same folder.
var (
	Admins  = []string{admin, pki.Server}
	Boards  = []string{board, admin, pki.Server}
	Viewers = []string{viewer, board, admin, pki.Server}
	Agents  = []string{pki.Agent}
	servers = []string{pki.Server}
)

// PerFirm adds to roles the tokens that are limited to one firm. Before the method runs, the server checks that the request's
// field `firm`, or else its field `name`, names that firm. A method whose request has neither field must check OwnFirm itself.
func PerFirm(roles []string) []string { return append(slices.Clone(roles), firmBoard) }

// OwnFirm returns the firm that the caller's token is limited to, or "".
func OwnFirm(ctx context.Context) string { return callOf(ctx).firm }

func engineAccess() Access {
	return Access{
		api.Engine_GetStatus_FullMethodName:         Viewers,
		api.Engine_GetCaller_FullMethodName:         PerFirm(Viewers),
		api.Engine_PageEvents_FullMethodName:        PerFirm(Viewers),
		api.Engine_CreateToken_FullMethodName:       Admins,
		api.Engine_ListTokens_FullMethodName:        Admins,
		api.Engine_RevokeToken_FullMethodName:       Admins,
		api.Engine_DrainHost_FullMethodName:         Admins,
		api.Engine_RemoveHost_FullMethodName:        Admins,
		api.Engine_RemoveServer_FullMethodName:      Admins,
		api.Engine_ForceRemoveServer_FullMethodName: Admins,
		api.Engine_ListTargets_FullMethodName:       Viewers,
		api.Engine_SaveBackup_FullMethodName:        Admins,
		api.Engine_CheckBlobs_FullMethodName:        Admins,
		api.Engine_VerifyEvents_FullMethodName:      Viewers,
		api.Engine_ListHosts_FullMethodName:         Viewers,
		api.Engine_CreateSandbox_FullMethodName:     Admins,
		api.Engine_GetSandbox_FullMethodName:        Viewers,
		api.Engine_ListSandboxes_FullMethodName:     Viewers,
		api.Engine_PauseSandbox_FullMethodName:      Admins,
		api.Engine_ResumeSandbox_FullMethodName:     Admins,
		api.Engine_DeleteSandbox_FullMethodName:     Admins,
		api.Engine_Exec_FullMethodName:              Admins,
		api.Engine_GetUsage_FullMethodName:          Viewers,
		api.Engine_AddRule_FullMethodName:           Admins,
		api.Engine_ListRules_FullMethodName:         Viewers,
		api.Engine_DeleteRule_FullMethodName:        Admins,
		api.Engine_SetSecret_FullMethodName:         Admins,
		api.Engine_ListSecrets_FullMethodName:       Boards,
		api.Engine_DeleteSecret_FullMethodName:      Admins,
		api.Engine_ApplyProfile_FullMethodName:      Admins,
		api.Engine_GetProfile_FullMethodName:        Viewers,
		api.Engine_ListProfiles_FullMethodName:      Viewers,
		api.Engine_DeleteProfile_FullMethodName:     Admins,
		api.Engine_RecordRun_FullMethodName:         Admins,
		api.Engine_PutImage_FullMethodName:          Admins,
		api.Engine_ListImages_FullMethodName:        slices.Concat(Viewers, Agents),
		api.Engine_DeleteImage_FullMethodName:       Admins,
		api.Engine_PutBlob_FullMethodName:           PerFirm(slices.Concat(Boards, Agents)),
		api.Engine_GetBlob_FullMethodName:           PerFirm(slices.Concat(Viewers, Agents)),
		api.Engine_ListEvents_FullMethodName:        PerFirm(Viewers),

		wire.Nodes_Join_FullMethodName:      {anyone},
		wire.Nodes_Announce_FullMethodName:  servers,
		wire.Nodes_Register_FullMethodName:  Agents,
		wire.Nodes_Watch_FullMethodName:     Agents,
		wire.Nodes_Renew_FullMethodName:     Agents,
		wire.Nodes_Leave_FullMethodName:     Agents,
		wire.Nodes_Report_FullMethodName:    Agents,
		wire.Nodes_AddEvents_FullMethodName: Agents,
		wire.Nodes_Locate_FullMethodName:    Agents,
		wire.Nodes_Admit_FullMethodName:     Agents,

		wire.Replica_Describe_FullMethodName:  servers,
		wire.Replica_Store_FullMethodName:     servers,
		wire.Replica_Fetch_FullMethodName:     servers,
		wire.Replica_Check_FullMethodName:     servers,
		wire.Replica_List_FullMethodName:      servers,
		wire.Replica_ReadClock_FullMethodName: servers,
	}
}
