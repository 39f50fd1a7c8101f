package service_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
	"holdco/record"
	"holdco/server"
)

// recorder is a fake host that uploads events to the record. Its clock is wrong by skew.
type recorder struct {
	host
	t    *testing.T
	name string
	skew time.Duration
	head wire.RecordHead
}

func (c cluster) recorder(name string, skew time.Duration) *recorder {
	return &recorder{host: c.join(name), t: c.T, name: name, skew: skew}
}

func (r *recorder) write(firm, kind string, detail map[string]any) {
	data := must(proto.Marshal(&api.Event{Time: timestamppb.New(time.Now().Add(r.skew)), Host: r.name, Seq: r.head.GetSeq() + 1, Previous: r.head.GetHash(),
		Firm: firm, Sandbox: "acme.ines", Kind: kind, Detail: must(structpb.NewStruct(detail))}))
	r.head.Seq, r.head.Hash = r.head.GetSeq()+1, record.Hash(data)
	must(r.Nodes.AddEvents(r.t.Context(), &wire.Events{Events: [][]byte{data}}))
}

// eventKinds returns the kinds of acme's events from ListEvents, sorted. Without withDeleted, it also checks that PageEvents agrees.
func eventKinds(t *testing.T, engine api.EngineClient, withDeleted bool) string {
	t.Helper()
	var listed, paged []string
	stream := must(engine.ListEvents(t.Context(), &api.ListEventsRequest{Firm: "acme", WithDeleted: withDeleted}))
	for event, err := stream.Recv(); !errors.Is(err, io.EOF); event, err = stream.Recv() {
		listed = append(listed, must(event, err).GetKind())
	}
	for _, event := range must(engine.PageEvents(t.Context(), &api.PageEventsRequest{Firm: "acme"})).GetEvents() {
		paged = append(paged, event.GetKind())
	}
	slices.Sort(listed)
	slices.Sort(paged)
	if !withDeleted && !slices.Equal(listed, paged) {
		t.Errorf("the list has %v, and the page %v", listed, paged)
	}
	return strings.Join(listed, " ")
}

// startUpgraded starts a cluster, and waits until its level has risen above the first release's. New firms get ids from then on.
func startUpgraded(t *testing.T) cluster {
	c := start(t)
	must(0, c.State().Until(t.Context(), func(view *fsm.View) (bool, error) { return server.Level(view) > 0, nil }))
	return c
}

func (c cluster) remove(name string) { must(c.DeleteFirm(c.T.Context(), &api.Name{Name: name})) }

func TestNothingPassesToTheNextFirmOfAName(t *testing.T) {
	t.Parallel()
	c, ctx := startUpgraded(t), t.Context()
	acme, oldConn := &api.Name{Name: "acme"}, c.Connect(c.Token("board", "acme"))
	fast := c.recorder("fast", 10*time.Minute)
	must(api.NewOfficeClient(oldConn).StartFirm(ctx, specfile.Demo("acme")))
	git := c.placed("acme.git", "fast")
	// oldLabel is the firm's name with its id. A real agent copies this label into each event that it writes for the firm.
	oldLabel := fast.Assignments().GetSandboxes()[0].GetSandbox().GetInfo().GetFirm()
	fast.write(oldLabel, "old", nil)
	if got := eventKinds(t, api.NewEngineClient(oldConn), false); got != "old" {
		t.Errorf("the first firm's token reads %q", got)
	}
	go func() {
		_ = c.State().Until(ctx, func(view *fsm.View) (bool, error) {
			return fsm.Get[*wire.Sandbox](view, "acme.git").GetInfo().GetState() == wire.Deleting, nil
		})
		_, _ = fast.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: git, State: wire.Gone}) // If this fails, c.remove below never succeeds.
	}()
	c.remove("acme")

	newConn := c.Connect(c.Token("board", "acme"))
	next := api.NewEngineClient(newConn)
	following := must(next.ListEvents(ctx, &api.ListEventsRequest{Follow: true}))
	if early, admins := eventKinds(t, next, true), eventKinds(t, c, false); early != "" || admins != "old" {
		t.Errorf("between the firms, the next one's token reads %q, and an admin %q", early, admins)
	}
	second := must(api.NewOfficeClient(newConn).StartFirm(ctx, specfile.Demo("acme")))
	fast.write(oldLabel, "late", nil)
	fast.write("acme", "unlabelled", nil)
	c.recorder("slow", -10*time.Minute).write(wire.FirmLabel("acme", second.GetId()), "new", nil)

	if first := must(following.Recv()); first.GetKind() != "new" || first.GetFirm() != "acme" || first.GetFirmId() != second.GetId() {
		t.Errorf("the follower first gets %v", first)
	}
	if own, admins, all := eventKinds(t, next, true), eventKinds(t, c, false), eventKinds(t, c, true); own != "new" || admins != "new" || all != "late new old unlabelled" {
		t.Errorf("its token reads %q, an admin %q, and with the deleted %q", own, admins, all)
	}
	if events := must(c.PageEvents(ctx, &api.PageEventsRequest{Sandbox: "acme.ines"})).GetEvents(); len(events) != 1 {
		t.Errorf("its sandbox has the events %v", events)
	}
	if _, err := api.NewOfficeClient(oldConn).CancelFirm(ctx, acme); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the first firm's token cancels the second: %v", err)
	}
}

func TestAFirmKeepsItsIDWhenItIsArchived(t *testing.T) {
	t.Parallel()
	c, ctx, acme := startUpgraded(t), t.Context(), &api.Name{Name: "acme"}
	id := must(c.StartFirm(ctx, specfile.Demo("acme"))).GetId()
	must(c.CancelFirm(ctx, acme))
	c.awaitArchive("acme")
	if got := must(c.GetFirm(ctx, acme)).GetId(); got != id || id == "" {
		t.Errorf("the id was %q, and is %q", id, got)
	}
}

func (c cluster) awaitArchive(name string) {
	must(0, c.State().Until(c.T.Context(), func(view *fsm.View) (bool, error) {
		return fsm.Get[*officerpc.Head](view, name).GetArchive() != nil, nil
	}))
}

// startWithoutID creates an ended, archived firm that has no id, as the first release would have stored it.
func (c cluster) startWithoutID(name string) (founded time.Time) {
	founded = must(c.StartFirm(c.T.Context(), specfile.Demo(name))).GetFoundedAt().AsTime()
	must(c.CancelFirm(c.T.Context(), &api.Name{Name: name}))
	c.awaitArchive(name)
	must(0, c.Engine.Update(c.T.Context(), func(tx *fsm.Tx) error {
		tx.Put(name, "firm/"+name, &officerpc.Head{Archive: fsm.Get[*officerpc.Head](tx.View, name).GetArchive()})
		return nil
	}))
	return founded
}

func TestFirmsOfTheFirstReleaseAreKeptApartWhateverClocksSay(t *testing.T) {
	t.Parallel()
	c := startUpgraded(t)
	founded := c.startWithoutID("acme")
	recordSandbox := func(r *recorder, id string, founded time.Time) {
		r.write("acme", "credential", nil)
		r.write("acme", "sandbox", map[string]any{"id": id})
		r.write("acme", events.KindWorker, map[string]any{"founded": founded.Format(time.RFC3339Nano)})
		r.write("acme", id, nil)
	}
	slow := c.recorder("slow", -10*time.Minute)
	recordSandbox(slow, "own", founded)
	if got := eventKinds(t, c, false); got != "credential own sandbox worker" {
		t.Errorf("the only firm of its name has %q", got)
	}
	recordSandbox(c.recorder("fast", 10*time.Minute), "earlier", founded.Add(-time.Minute))
	if got := eventKinds(t, c, false); got != "credential own sandbox worker" {
		t.Errorf("the second firm of its name has %q", got)
	}
	both := c.recorder("both", -time.Minute)
	recordSandbox(both, "earlier", founded.Add(-time.Minute))
	both.skew = 0
	recordSandbox(both, "own", founded)
	if got := eventKinds(t, c, false); got != "credential credential own own sandbox sandbox worker worker" {
		t.Errorf("with a host that ran both firms, the second has %q", got)
	}
}

func TestATokenThatTheFirstReleaseLetOutliveItsFirmIsRevoked(t *testing.T) {
	t.Parallel()
	c, ctx := startUpgraded(t), t.Context()
	outlived, waiting := c.Token("board", "acme"), c.Token("board", "unstarted")
	living := c.Token("board", "living")
	c.startWithoutID("living")
	host := c.recorder("a", 0)
	host.write("acme", "net", nil)
	host.write("living", "net", nil)
	must(0, c.Engine.Update(ctx, func(tx *fsm.Tx) error {
		for _, row := range tx.Rows(proto.MessageName(&wire.Token{}), "") {
			stored := proto.CloneOf(row.Value.(*wire.Token))
			stored.EndsWithFirm = false
			tx.Put(row.Key, "", stored)
		}
		return nil
	}))
	c = cluster{c.Restart()}
	must(0, c.State().Until(ctx, func(view *fsm.View) (bool, error) {
		return !slices.ContainsFunc(fsm.List[*wire.Token](view, ""), func(t *wire.Token) bool { return t.GetFirm() != "" && !t.GetEndsWithFirm() }), nil
	}))
	for text, want := range map[string]codes.Code{outlived: codes.Unauthenticated, waiting: codes.OK, living: codes.OK} {
		if got, err := api.NewEngineClient(c.Connect(text)).GetCaller(ctx, nil); status.Code(err) != want {
			t.Errorf("a token gets %v and %v, want %s", got, err, want)
		}
	}
}

func TestKnowingADigestGetsNoBlob(t *testing.T) {
	t.Parallel()
	c, ctx := startUpgraded(t), t.Context()
	a, conn := c.join("a"), c.Connect(c.Token("board", "acme"))
	others := must(api.Upload(ctx, c, strings.NewReader("another firm's")))
	startWith := func(blob *api.Blob) error {
		spec := specfile.Demo("acme")
		spec.References = []*api.Reference{{Name: "notes.txt", Blob: blob}}
		_, err := api.NewOfficeClient(conn).StartFirm(ctx, spec)
		return err
	}
	if err := startWith(others); !isRefusal(err) {
		t.Errorf("naming another's blob as a reference gets %v", err)
	}
	must(0, startWith(must(api.Upload(ctx, api.NewEngineClient(conn), strings.NewReader("its own")))))

	git := c.placed("acme.git", "a")
	must(a.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: git, State: wire.Running}))
	must(a.GitUp(ctx, &officerpc.GitState{Sandbox: git}))
	ceo := c.placed("acme.ines", "a")
	own := must(api.Upload(ctx, api.NewEngineClient(a.Conn), strings.NewReader("a layer")))
	for _, layers := range [][]*api.Blob{{others}, {others, own}} {
		if _, err := a.EndTurn(ctx, &officerpc.TurnEnd{Sandbox: ceo, Checkpoint: &officerpc.Checkpoint{Layers: layers}}); status.Code(err) != codes.NotFound {
			t.Errorf("naming another's blob in a checkpoint gets %v", err)
		}
	}

	first := must(api.Upload(ctx, api.NewEngineClient(a.Conn), strings.NewReader("a bundle")))
	for _, bundle := range []*api.Blob{first, own} {
		must(a.Pushed(ctx, &officerpc.Push{Sandbox: git, Worker: "ines", Bundle: bundle}))
	}
	for blob, refused := range map[*api.Blob]bool{others: true, own: false, first: false} { // The replaced bundle, first, stays readable for a while.
		if _, err := io.ReadAll(must(api.Download(ctx, api.NewEngineClient(conn), blob))); isRefusal(err) != refused {
			t.Errorf("reading %v gets %v", blob, err)
		}
	}
}

func TestADeletedFirmsFindingsAreNotTheNextOnes(t *testing.T) {
	t.Parallel()
	c, ctx := startUpgraded(t), t.Context()
	label := wire.FirmLabel("acme", must(c.StartFirm(ctx, specfile.Demo("acme"))).GetId())
	must(c.CancelFirm(ctx, &api.Name{Name: "acme"}))
	flood := func(r *recorder, label string) {
		for n := range 60 {
			r.write(label, "dns", map[string]any{"host": fmt.Sprintf("%s-%d.example", r.name, n), "action": "allow"})
		}
	}
	flood(c.recorder("fast", 10*time.Minute), wire.FirmLabel("acme", "deleted"))
	flood(c.recorder("slow", -10*time.Minute), label)
	for _, across := range []bool{false, true} {
		var hosts []string
		stream := must(c.ListFindings(ctx, &api.ListFindingsRequest{Firm: "acme", Across: across, Detector: "dns_flood"}))
		for finding, err := stream.Recv(); !errors.Is(err, io.EOF); finding, err = stream.Recv() {
			hosts = append(hosts, must(finding, err).GetEvents()[0].GetHost())
		}
		if !slices.Equal(hosts, []string{"slow"}) {
			t.Errorf("with across %v, there are findings on %v", across, hosts)
		}
	}
}

func TestARunsTokenEndsWithItsSweep(t *testing.T) {
	t.Parallel()
	c, ctx, trial := startUpgraded(t), t.Context(), &api.Name{Name: "trial"}
	must(c.RunSweep(ctx, &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "trial", Repeats: 1, Parallel: 1, Cells: []*api.CellSpec{{Firm: specfile.Demo("acme")}}}}))
	must(0, c.State().Until(ctx, func(view *fsm.View) (bool, error) { return len(fsm.List[*officerpc.Head](view, "")) > 0, nil }))
	engine := api.NewEngineClient(c.Connect(c.Token("board", must(c.ListFirms(ctx, nil)).GetFirms()[0].GetName())))
	must(c.CancelSweep(ctx, trial))
	must(engine.GetCaller(ctx, nil))
	must(c.DeleteSweep(ctx, trial))
	if _, err := engine.GetCaller(ctx, nil); status.Code(err) != codes.Unauthenticated {
		t.Errorf("it gets %v", err)
	}
}
