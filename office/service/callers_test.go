package service_test

import "slices"

// The kinds of caller that TestWhoMayCallEachMethod tries.
const (
	nobody      = "nobody"
	agentToken  = "a token to join as an agent"
	serverToken = "a token to join as a server"
	viewer      = "a viewer"
	board       = "a board"
	admin       = "an admin"
	thisFirm    = "this firm's token"
	otherFirm   = "another firm's token"
	holder      = "the agent that holds the sandbox"
	otherAgent  = "another agent"
	removed     = "a removed agent"
	aServer     = "a server"
)

var (
	admins      = []string{admin, aServer}
	boards      = []string{board, admin, aServer}
	viewers     = []string{viewer, board, admin, aServer}
	firmBoards  = []string{thisFirm, board, admin, aServer}
	firmViewers = []string{thisFirm, viewer, board, admin, aServer}
	everyToken  = []string{thisFirm, otherFirm, viewer, board, admin, aServer}
	agents      = []string{holder, otherAgent}
	holderOnly  = []string{holder}
	servers     = []string{aServer}
)

// mayCall lists who may call each method. Every other caller must be refused. It is written by hand, and never generated from the
// server's own table, so that a mistake in that table fails the test.
var mayCall = map[string][]string{
	"Engine.GetStatus":         viewers,
	"Engine.ListHosts":         viewers,
	"Engine.ListTargets":       viewers,
	"Engine.GetSandbox":        viewers,
	"Engine.ListSandboxes":     viewers,
	"Engine.GetUsage":          viewers,
	"Engine.ListRules":         viewers,
	"Engine.GetProfile":        viewers,
	"Engine.ListProfiles":      viewers,
	"Engine.VerifyEvents":      viewers,
	"Engine.CreateToken":       admins,
	"Engine.ListTokens":        admins,
	"Engine.RevokeToken":       admins,
	"Engine.DrainHost":         admins,
	"Engine.RemoveHost":        admins,
	"Engine.RemoveServer":      admins,
	"Engine.ForceRemoveServer": admins,
	"Engine.SaveBackup":        admins,
	"Engine.CreateSandbox":     admins,
	"Engine.PauseSandbox":      admins,
	"Engine.ResumeSandbox":     admins,
	"Engine.DeleteSandbox":     admins,
	"Engine.Exec":              admins,
	"Engine.AddRule":           admins,
	"Engine.DeleteRule":        admins,
	"Engine.SetSecret":         admins,
	"Engine.DeleteSecret":      admins,
	"Engine.ApplyProfile":      admins,
	"Engine.DeleteProfile":     admins,
	"Engine.PutImage":          admins,
	"Engine.DeleteImage":       admins,
	"Engine.CheckBlobs":        admins,
	"Engine.RecordRun":         admins,
	"Engine.ListSecrets":       boards,
	"Engine.GetCaller":         everyToken,
	"Engine.ListEvents":        firmViewers,
	"Engine.PageEvents":        firmViewers,
	"Engine.ListImages":        slices.Concat(viewers, agents),
	"Engine.PutBlob":           slices.Concat(boards, agents, []string{thisFirm, otherFirm}),
	"Engine.GetBlob":           slices.Concat(firmViewers, holderOnly),

	"Office.ListFirms":         everyToken,
	"Office.PageFirms":         everyToken,
	"Office.GetFirm":           firmViewers,
	"Office.WatchFirms":        firmViewers,
	"Office.PageSteps":         firmViewers,
	"Office.GetTimeline":       firmViewers,
	"Office.PageMail":          firmViewers,
	"Office.ListFirmSandboxes": firmViewers,
	"Office.ListRefs":          firmViewers,
	"Office.ListCommits":       firmViewers,
	"Office.GetDiff":           firmViewers,
	"Office.ListPullRequests":  firmViewers,
	"Office.GetPullRequest":    firmViewers,
	"Office.ListCheckpoints":   firmViewers,
	"Office.GetBundle":         firmViewers,
	"Office.ListFindings":      firmViewers,
	"Office.ListSteps":         firmViewers,
	"Office.ListMail":          firmViewers,
	"Office.ListDrive":         firmViewers,
	"Office.ListTurns":         firmViewers,
	"Office.GetTranscript":     firmViewers,
	"Office.ListTasks":         firmViewers,
	"Office.ListRequests":      firmViewers,
	"Office.ListInbox":         firmViewers,
	"Office.StartFirm":         firmBoards,
	"Office.CancelFirm":        firmBoards,
	"Office.TakeCheckpoint":    firmBoards,
	"Office.Decide":            firmBoards,
	"Office.SendMail":          firmBoards,
	"Office.Assign":            firmBoards,
	"Office.Dismiss":           firmBoards,
	"Office.Revoke":            firmBoards,
	"Office.ListScores":        firmViewers,
	"Office.ScoreFirm":         firmBoards,
	"Office.Label":             firmBoards,
	"Office.PauseFirm":         firmBoards,
	"Office.ResumeFirm":        firmBoards,
	"Office.ForkFirm":          boards,
	"Office.DeleteFirm":        admins,

	"Production.ListWorkloads": firmViewers,
	"Production.GetPodLog":     firmViewers,

	"Sweeps.GetSweep":       viewers,
	"Sweeps.ListSweeps":     viewers,
	"Sweeps.GetSweepReport": viewers,
	"Sweeps.ListSweepRuns":  viewers,
	"Sweeps.RunSweep":       boards,
	"Sweeps.ScoreSweep":     boards,
	"Sweeps.PauseSweep":     boards,
	"Sweeps.ResumeSweep":    boards,
	"Sweeps.CancelSweep":    boards,
	"Sweeps.DeleteSweep":    admins,
	"Sweeps.ExportSweep":    boards,
	"Sweeps.ImportSweep":    admins,
	"Sweeps.GetManifest":    firmViewers,

	"Nodes.Join":      {agentToken},
	"Nodes.Announce":  servers,
	"Nodes.Register":  agents,
	"Nodes.Watch":     agents,
	"Nodes.Renew":     agents,
	"Nodes.Leave":     agents,
	"Nodes.AddEvents": agents,
	"Nodes.Report":    holderOnly,
	"Nodes.Locate":    holderOnly,
	"Nodes.Admit":     holderOnly,

	"Replica.Store":     servers,
	"Replica.Fetch":     servers,
	"Replica.List":      servers,
	"Replica.Check":     servers,
	"Replica.ReadClock": servers,
	"Replica.Describe":  servers,

	"Desk.GetBrief":        holderOnly,
	"Desk.Restored":        holderOnly,
	"Desk.NextTurn":        holderOnly,
	"Desk.EndTurn":         holderOnly,
	"Desk.CallTool":        holderOnly,
	"Desk.AdmitModel":      holderOnly,
	"Desk.SettleModel":     holderOnly,
	"Desk.AskNet":          holderOnly,
	"Desk.GetProduct":      holderOnly,
	"Desk.GetRepository":   holderOnly,
	"Desk.GitUp":           holderOnly,
	"Desk.Authorize":       holderOnly,
	"Desk.Pushed":          holderOnly,
	"Desk.PushRefused":     holderOnly,
	"Desk.Released":        holderOnly,
	"Desk.GetReviewOrders": holderOnly,
	"Desk.BranchesListed":  holderOnly,
	"Desk.Merged":          holderOnly,

	"Scorers.GetScoreJob":   holderOnly,
	"Scorers.GetScoreInput": holderOnly,
	"Scorers.GetReplies":    holderOnly,
	"Scorers.Replayed":      holderOnly,
	"Scorers.AdmitScorer":   holderOnly,
	"Scorers.SettleScorer":  holderOnly,
	"Scorers.Scored":        holderOnly,

	"Clusters.GetCluster":   holderOnly,
	"Clusters.ClusterUp":    holderOnly,
	"Clusters.ClusterSaved": holderOnly,
	"Clusters.ClusterUsed":  holderOnly,
	"Clusters.SiteSeen":     holderOnly,
	"Clusters.AskPods":      holderOnly,

	"Hosts.Flush":    servers,
	"Hosts.Exec":     servers,
	"Hosts.GetUsage": servers,
}
