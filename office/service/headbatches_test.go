package service_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
)

func TestAFirmWhoseHeadIsPackedIsLikeAnyOtherThatHasEnded(t *testing.T) {
	c, ctx := start(t), t.Context() // With no host, a firm stays in the queue until it is cancelled.
	end := func(name string) error {
		_, err := c.StartFirm(ctx, specfile.Demo(name))
		if err == nil {
			_, err = c.CancelFirm(ctx, &api.Name{Name: name})
		}
		return err
	}
	until := func(holds func(*fsm.View) bool) {
		must(0, c.State().Until(ctx, func(view *fsm.View) (bool, error) { return holds(view), nil }))
	}
	for _, name := range []string{"read", "deleted", "revived"} {
		must(0, end(name))
	}
	plan := must(specfile.LoadSweep("../../examples/sweep.yaml")).Spec
	for _, cell := range plan.GetCells() {
		cell.GetFirm().Checks = nil // A simulated host runs no check.
	}
	sweep := &api.Name{Name: plan.GetName()}
	must(c.RunSweep(ctx, &api.RunSweepRequest{Sweep: plan}))
	until(func(v *fsm.View) bool { return len(fsm.List[*officerpc.Attempt](v, "")) > 0 })
	must(c.CancelSweep(ctx, sweep))
	until(func(v *fsm.View) bool {
		return fsm.Get[*officerpc.Sweep](v, sweep.GetName()).GetInfo().GetEndedAt() != nil && len(fsm.List[*officerpc.Live](v, "")) == 0
	})
	read := &api.Name{Name: "read"}
	before, mail, runs := must(c.GetFirm(ctx, read)), must(c.ListMail(ctx, read)), must(c.GetSweepReport(ctx, sweep))
	early := must(c.ListFirms(ctx, &emptypb.Empty{})).GetFirms()

	const later = 96
	var all errgroup.Group
	all.SetLimit(8)
	for i := range later {
		all.Go(func() error { return end(fmt.Sprint("f", i)) })
	}
	must(0, all.Wait())
	until(func(v *fsm.View) bool {
		return len(fsm.List[*officerpc.Live](v, "")) == 0 && len(fsm.List[*officerpc.Head](v, "")) < later
	})
	for _, f := range early {
		if fsm.Get[*officerpc.Head](c.State().View(), f.GetName()) != nil {
			t.Fatalf("%s is still in the FSM", f.GetName())
		}
	}
	if !proto.Equal(must(c.GetFirm(ctx, read)), before) || !proto.Equal(must(c.ListMail(ctx, read)), mail) || !proto.Equal(must(c.GetSweepReport(ctx, sweep)), runs) {
		t.Error("a filed firm or its sweep reads differently")
	}
	count := func(want int) {
		t.Helper()
		if got := len(must(c.ListFirms(ctx, &emptypb.Empty{})).GetFirms()); got != want {
			t.Errorf("%d firms are listed, want %d", got, want)
		}
	}
	count(later + len(early))
	if _, err := c.StartFirm(ctx, specfile.Demo("read")); status.Code(err) != codes.AlreadyExists {
		t.Errorf("a filed firm's name was given again: %v", err)
	}
	must(c.Assign(ctx, &api.AssignRequest{Name: "revived", Title: "Go on", Details: "Ship it."}))
	if f := must(c.GetFirm(ctx, &api.Name{Name: "revived"})); f.GetOutcome() != "" {
		t.Errorf("a filed firm did not come back: %v", f)
	}
	must(c.DeleteFirm(ctx, &api.Name{Name: "deleted"}))
	must(c.DeleteSweep(ctx, sweep))
	count(later + 2)
	must(c.StartFirm(ctx, specfile.Demo("deleted")))
	if report := must(c.CheckBlobs(ctx, &emptypb.Empty{})).GetServers()[0]; report.GetBlobs() < later+2 || report.GetProblem() != "" || len(report.GetLost()) > 0 {
		t.Errorf("the collector doesn't find each filed firm's blobs: %v", report)
	}
}
