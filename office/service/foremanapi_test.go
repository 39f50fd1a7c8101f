package service_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
)

func TestHostSpeaksOnlyForItsOwnSandboxes(t *testing.T) {
	c, ctx := start(t), t.Context()
	a, b := c.join("a"), c.join("b")
	must(c.StartFirm(ctx, specfile.Demo("acme")))
	git := c.placed("acme.git", "a")
	must(a.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: git, State: wire.Running}))
	must(a.GitUp(ctx, &officerpc.GitState{Sandbox: git}))
	ceo := c.placed("acme.ines", "b")
	brief := must(b.GetBrief(ctx, ceo))
	stale := proto.CloneOf(ceo)
	stale.Epoch--
	toGit := &wire.Tunnel{From: ceo, Route: "git.acme.internal"}
	must(a.Nodes.Admit(ctx, &wire.AdmitRequest{Tunnel: toGit, FromHost: "b"}))

	errorOf := func(_ any, err error) error { return err }
	for name, c := range map[string]struct {
		err  error
		want codes.Code
	}{
		"another host's worker": {errorOf(a.GetBrief(ctx, ceo)), codes.NotFound},
		"its tools":             {errorOf(a.CallTool(ctx, &officerpc.ToolCall{Sandbox: ceo, Tool: "show_firm"})), codes.NotFound},
		"its bill":              {errorOf(a.SettleModel(ctx, &officerpc.Settlement{Sandbox: ceo})), codes.NotFound},
		"an old epoch":          {errorOf(b.GetBrief(ctx, stale)), codes.NotFound},
		"another host's git":    {errorOf(b.Released(ctx, &officerpc.Release{Sandbox: git, Tag: "release-1"})), codes.NotFound},
		"a worker as git":       {errorOf(b.Released(ctx, &officerpc.Release{Sandbox: ceo, Tag: "release-1"})), codes.PermissionDenied},
		"git as a worker":       {errorOf(a.GetBrief(ctx, git)), codes.PermissionDenied},
		"a tunnel in its name":  {errorOf(a.Nodes.Admit(ctx, &wire.AdmitRequest{Tunnel: toGit, FromHost: "a"})), codes.NotFound},
		"another firm's git":    {errorOf(b.Nodes.Locate(ctx, &wire.Tunnel{From: ceo, Route: "git.other.internal"})), codes.FailedPrecondition},
		"a blob that isn't in":  {errorOf(a.Pushed(ctx, &officerpc.Push{Sandbox: git, Worker: "ines", Bundle: &api.Blob{Digest: "sha256:" + strings.Repeat("0", 64)}})), codes.NotFound},
		"The Board's calls":     {errorOf(api.NewOfficeClient(b.Conn).CancelFirm(ctx, &api.Name{Name: "acme"})), codes.PermissionDenied},
		"a token":               {errorOf(api.NewEngineClient(b.Conn).CreateToken(ctx, &api.CreateTokenRequest{Role: "admin"})), codes.PermissionDenied},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("%s: the error is %v, want %s", name, c.err, c.want)
		}
	}

	for password, authentic := range map[string]bool{brief.GetGitPassword(): true, "": false, "guess": false} {
		if got := must(a.Authorize(ctx, &officerpc.Login{Sandbox: git, Worker: "ines", Password: password})); got.GetAuthentic() != authentic || got.GetLevel() != "" {
			t.Errorf("the password %q gets %v", password, got)
		}
	}
	if onA, onB := a.Assignments().GetSandboxes(), b.Assignments().GetSandboxes(); len(onA) != 1 || len(onA[0].GetSecrets()) != 0 || len(onB[0].GetSecrets()) != 1 {
		t.Errorf("a host was told of a sandbox or a secret that is not its own: %v", onA)
	}
}
