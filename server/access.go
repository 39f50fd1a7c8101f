package server

import (
	"context"
	"slices"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// The roles of API tokens.
const (
	admin  = "admin"
	board  = "board"
	viewer = "viewer"
	// firmBoard is a board token that is limited to one firm.
	firmBoard = "board of one firm"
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

// PerFirm adds the tokens that are limited to one firm. The request's field `firm`, or else its `name`, is then held
// to that firm before the method runs. A method whose request has neither must keep to OwnFirm by itself.
func PerFirm(roles []string) []string { return append(slices.Clone(roles), firmBoard) }

// OwnFirm is the firm to which the caller's token is limited, or "".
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
