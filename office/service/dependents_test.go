package service_test

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office/specfile"
	"holdco/server"
)

func (c cluster) putImage(name, root string) *api.Image {
	blob := must(api.Upload(c.T.Context(), c.Client, strings.NewReader(root)))
	return must(c.PutImage(c.T.Context(), &api.Image{Name: name, Arch: "amd64", Root: blob, Kernel: blob, Modules: blob}))
}

func TestAnImageStaysWhileAQueuedFirmOrASweepNeedsIt(t *testing.T) {
	c, ctx := start(t), t.Context()
	c.putImage("tools", "first")
	spec := specfile.Demo("acme")
	spec.Roles = map[string]*api.RoleSpec{"qa": {Isolation: "vm", Image: "tools"}}
	refusedFor := func(user string) {
		t.Helper()
		if _, err := c.DeleteImage(ctx, &api.Name{Name: "tools"}); err == nil || !strings.Contains(err.Error(), user) {
			t.Fatalf("with the %s, removing the image gives %v", user, err)
		}
	}
	must(c.StartFirm(ctx, spec))
	refusedFor("firm acme")
	must(c.CancelFirm(ctx, &api.Name{Name: "acme"}))

	must(c.RunSweep(ctx, &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "trial", Repeats: 1, Parallel: 1, Cells: []*api.CellSpec{{Firm: spec}}}}))
	refusedFor("sweep trial")
	must(c.CancelSweep(ctx, &api.Name{Name: "trial"}))
	must(c.DeleteImage(ctx, &api.Name{Name: "tools"}))
}

func TestAFirmsNewSandboxesKeepItsImage(t *testing.T) {
	c := start(t)
	first := c.putImage("tools", "first")
	tx := c.State().Begin(first.GetCreatedAt().AsTime()) // This transaction is never committed.
	add := func(name, firm string) string {
		must(0, server.AddSandbox(tx, name, wire.FirmLabel(firm, "its-id"), &api.Profile{Image: "tools"}, nil))
		return fsm.Get[*wire.Sandbox](tx.View, name).GetImage().GetRoot().GetDigest()
	}
	add("acme.git", "acme")
	second := c.putImage("tools", "second")
	tx.Put("tools", "", second)
	if hire, other := add("acme.mia", "acme"), add("other.git", "other"); hire != first.GetRoot().GetDigest() || other != second.GetRoot().GetDigest() {
		t.Errorf("a new hire has the image %s, and a new firm %s", hire, other)
	}
}

func TestASweepWaitsForItsKey(t *testing.T) {
	c, ctx, name := start(t), t.Context(), &api.Name{Name: "trial"}
	key := &api.SetSecretRequest{Name: "key", Hosts: []string{"api.anthropic.com"}, Value: "made-up"}
	must(c.SetSecret(ctx, key))
	spec := specfile.Demo("acme")
	spec.Defaults.Model = "anthropic/some-model"
	must(c.RunSweep(ctx, &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "trial", Repeats: 2, Parallel: 1, Cells: []*api.CellSpec{{Firm: spec}}}}))
	expect := func(state, reason string) {
		t.Helper()
		if s := must(c.GetSweep(ctx, name)); s.GetState() != state || !strings.Contains(s.GetReason(), reason) {
			t.Fatalf("the sweep is %s: %s", s.GetState(), s.GetReason())
		}
	}
	must(c.DeleteSecret(ctx, &api.Name{Name: "key"}))
	expect("paused", "holdco secret set")
	must(c.SetSecret(ctx, key))
	expect("running", "")

	// A sweep that the operator paused stays paused when its key is set again.
	must(c.DeleteSecret(ctx, &api.Name{Name: "key"}))
	must(c.PauseSweep(ctx, name))
	must(c.SetSecret(ctx, key))
	expect("paused", "holdco sweep resume")
}
