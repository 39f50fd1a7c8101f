package service_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/service/internal/patch"
	"holdco/office/service/internal/studyfile"
	"holdco/office/specfile"
	"holdco/office/testenv/simhost"
	"holdco/record"
	"holdco/server"
)

// runRecordedStudy runs a sweep named study on a new simulated host a. That host then records two events for each run, between events of
// another firm. It returns the runs' names.
func (c cluster) runRecordedStudy(company string, runs int32) (names []string) {
	_, hosts := c.simulate("a")
	firm := c.firmWithChecks(map[string]*api.CheckSpec{"works": c.checkThatGives("1", true)})
	firm.Company = company
	must(c.RunSweep(c.T.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{{Firm: firm}}, Repeats: runs, Parallel: 4}}))
	_, firms := c.awaitSweep()
	var events []*api.Event
	for _, run := range firms {
		names = append(names, run.GetName())
		for _, label := range []string{"outsider@abc", wire.FirmLabel(run.GetName(), c.Firm(run.GetName()).GetId()), run.GetName() + "@deleted"} {
			name, _ := wire.SplitFirmLabel(label)
			for range 2 {
				events = append(events, &api.Event{Time: timestamppb.Now(), Host: "a", Firm: label, Sandbox: name + ".ceo", Kind: "net"})
			}
		}
	}
	must(hosts["a"].Nodes.AddEvents(c.T.Context(), &wire.Events{Events: must(new(record.Chain).Append(events...))}))
	return names
}

func (c cluster) exportStudy(name string) []byte {
	var file bytes.Buffer
	must(api.ExportStudy(c.T.Context(), c.Client, name, &file))
	return file.Bytes()
}

func (c cluster) importStudy(file []byte, as string) error {
	_, err := api.ImportStudy(c.T.Context(), c.Client, as, bytes.NewReader(file))
	return err
}

func (c cluster) report(name string) *api.SweepReport {
	return must(c.GetSweepReport(c.T.Context(), &api.Name{Name: name}))
}

func (c cluster) eventsOf(firm string) []*api.Event {
	return testcluster.ReadAll(c.ListEvents(c.T.Context(), &api.ListEventsRequest{Firm: firm, Kind: "net"}))
}

// importedChains verifies the record, and returns the chains that were imported.
func (c cluster) importedChains() (imported []*api.Chain) {
	for _, chain := range must(c.VerifyEvents(c.T.Context(), &emptypb.Empty{})).GetChains() {
		if chain.GetProblem() != "" {
			c.T.Errorf("the chain %v is not intact", chain)
		}
		if chain.GetImported() != nil {
			imported = append(imported, chain)
		}
	}
	return imported
}

func wantError(t *testing.T, what string, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%s: got %v, want an error with %q", what, err, part)
		}
	}
}

func TestAStudyGoesToAnotherClusterAndBack(t *testing.T) {
	t.Parallel()
	home, away := start(t), start(t)
	runs := home.runRecordedStudy("Home", 3)
	report, events, file := home.report("study"), home.eventsOf(runs[0]), home.exportStudy("study")
	if bytes.Contains(file, []byte("outsider@")) || bytes.Contains(file, []byte("@deleted")) {
		t.Error("the file has another firm's events")
	}

	away.runRecordedStudy("Away", 1) // This has the same name, and a host of the same name.
	wantError(t, "a name in use", away.importStudy(file, ""), "exists already", "--as NAME")
	testcluster.Check(away.importStudy(file, "theirs"))
	wantError(t, "the same file", away.importStudy(file, "again"), "imported already, as the sweep theirs")
	got := away.report("theirs")
	if got.Sweep.Name = "study"; !proto.Equal(got, report) {
		t.Errorf("the report is\n%v\nwant\n%v", got, report)
	}
	for _, event := range events {
		event.ImportedFrom = home.Folder.Identity.ClusterID()
	}
	if got := away.eventsOf(runs[0]); len(got) != 2 || !slices.EqualFunc(got, events, func(a, b *api.Event) bool { return proto.Equal(a, b) }) {
		t.Errorf("a run's events are %v, want %v", got, events)
	}
	var paged int
	for request := (&api.PageEventsRequest{Kinds: []string{"net"}, Limit: 1}); paged == 0 || request.Cursor != ""; paged++ {
		request.Cursor = must(away.PageEvents(t.Context(), request)).GetNext()
	}
	if chains := away.importedChains(); paged != 6+6 || len(chains) != 1 || chains[0].GetEvents() != 6 || chains[0].GetImported().GetLeftOut() != 12 {
		t.Errorf("there are %d pages of one event, and the imported chains are %v", paged, chains)
	}
	_, err := away.RunSweep(t.Context(), &api.RunSweepRequest{Replace: true, Sweep: &api.SweepSpec{Name: "theirs"}})
	wantError(t, "running a file under its name", err, "takes no more runs")
	_, err = away.ResumeSweep(t.Context(), &api.Name{Name: "theirs"})
	wantError(t, "resuming it", err, "takes no more runs")

	must(away.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "theirs", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"fast": away.checkThatGives("0", false)}}}))
	testcluster.Eventually(t, "the sweep is scored", func() bool { return away.report("theirs").GetSweep().GetEndedAt() != nil })
	report = away.report("theirs")
	if checks := report.GetCells()[0].GetChecks(); checks["works"].GetCount() != 3 || checks["fast"].GetOf() != 3 {
		t.Errorf("the checks are %v", checks)
	}

	// The events that the runs left at home must not be read along with their copies.
	file = away.exportStudy("theirs")
	wantError(t, "runs' names in use", home.importStudy(file, ""), "the sweep study here has a run named", "holdco sweep rm study")
	must(home.DeleteSweep(t.Context(), &api.Name{Name: "study"}))
	testcluster.Check(home.importStudy(file, ""))
	if got := home.eventsOf(runs[0]); len(got) != 2 || got[0].GetPrevious() != events[0].GetPrevious() || !proto.Equal(home.report("theirs"), report) {
		t.Errorf("back at home, a run's events are %v, and the report is %v", got, home.report("theirs"))
	}
	if chains := home.importedChains(); len(chains) != 1 || chains[0].GetImported().GetClusterId() != home.Folder.Identity.ClusterID() {
		t.Errorf("back at home, the imported chains are %v", chains)
	}

	must(away.DeleteSweep(t.Context(), &api.Name{Name: "theirs"}))
	if firms := must(away.ListFirms(t.Context(), &emptypb.Empty{})).GetFirms(); len(firms) != 1 || len(away.eventsOf(runs[0]))+len(away.importedChains()) > 0 {
		t.Errorf("after its removal, the firms are %v, and its events %v", firms, away.eventsOf(runs[0]))
	}
}

func TestOnlyAnEndedSweepIsExported(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	fleet.SetGated(true)
	must(c.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{{Firm: specfile.Demo("acme")}}, Repeats: 2, Parallel: 1}}))
	fleet.AwaitGate("acme")
	for name, want := range map[string]string{"study": "has not ended (it is running)", "other": "no sweep named"} {
		size, err := api.ExportStudy(t.Context(), c.Client, name, io.Discard)
		if wantError(t, name, err, want); size > 0 {
			t.Errorf("%s: %d bytes were sent", name, size)
		}
	}
	must(c.CancelSweep(t.Context(), &api.Name{Name: "study"}))
	away := start(t)
	testcluster.Check(away.importStudy(c.exportStudy("study"), ""))
	_, err := away.ResumeSweep(t.Context(), &api.Name{Name: "study"})
	if wantError(t, "resuming it", err, "is cancelled"); !proto.Equal(away.report("study"), c.report("study")) {
		t.Errorf("the report is %v, want %v", away.report("study"), c.report("study"))
	}
}

// rewriteStudy returns a well-formed study file, signed by another cluster. edit gets the rows of each archive in turn, and the
// file's own, and returns those to put there.
func rewriteStudy(t *testing.T, data []byte, edit func([]*wire.Row) []*wire.Row) []byte {
	scratch := must(os.CreateTemp(t.TempDir(), ""))
	defer scratch.Close()
	file, cluster := must(studyfile.Read(bytes.NewReader(data), scratch)), must(pki.NewCluster("s"))
	file.Header.CA, file.Header.Cluster = cluster.CA, cluster.ClusterID()
	var out bytes.Buffer
	w := must(studyfile.NewWriter(&out, file.Header))
	var rewrite func(*api.Blob) []byte
	rewrite = func(archive *api.Blob) []byte {
		all := must(fsm.Unpack(must(io.ReadAll(must(file.Open(archive)))))).All()
		for _, row := range all {
			eachMessage(row.Value, func(m proto.Message) {
				if shelf, ok := m.(*wire.Shelf); ok {
					shelf.Blob = must(w.Add(rewrite(shelf.GetBlob())))
				} else if blob, ok := m.(*api.Blob); ok && !w.Has(blob) {
					testcluster.Check(w.Copy(blob, must(file.Open(blob))))
				}
			})
		}
		var packed wire.Shelved
		testcluster.Check(proto.Unmarshal(must(fsm.Pack(all)), &packed))
		packed.Rows = edit(packed.GetRows())
		return must(proto.Marshal(&packed))
	}
	testcluster.Check(w.Finish(rewrite(file.Rows), cluster.Sign))
	return out.Bytes()
}

func eachMessage(m proto.Message, visit func(proto.Message)) {
	testcluster.Check(protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		if message, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
			visit(message.Interface())
		}
		return nil
	}))
}

// changeRows returns an edit for rewriteStudy that changes each row of one kind.
func changeRows[M proto.Message](change func(M)) func([]*wire.Row) []*wire.Row {
	return func(all []*wire.Row) []*wire.Row {
		var none M
		for _, row := range all {
			if value := none.ProtoReflect().Type().New().Interface().(M); row.GetKind() == string(proto.MessageName(none)) {
				testcluster.Check(proto.Unmarshal(row.GetValue(), value))
				change(value)
				row.Value = must(proto.Marshal(value))
			}
		}
		return all
	}
}

// addRow returns an edit for rewriteStudy that adds a row to the group of each row of the kind beside. OWN in key stands for the
// first part of that row's key.
func addRow(beside proto.Message, kind, key string, value []byte) func([]*wire.Row) []*wire.Row {
	return func(all []*wire.Row) []*wire.Row {
		for _, row := range slices.Clone(all) {
			if own, _, _ := strings.Cut(row.GetKey(), "/"); row.GetKind() == string(proto.MessageName(beside)) {
				all = append(all, &wire.Row{Kind: kind, Key: strings.ReplaceAll(key, "OWN", own), Group: row.GetGroup(), Value: value})
			}
		}
		return all
	}
}

func dropRows(kind proto.Message) func([]*wire.Row) []*wire.Row {
	return func(all []*wire.Row) []*wire.Row {
		return slices.DeleteFunc(all, func(row *wire.Row) bool { return row.GetKind() == string(proto.MessageName(kind)) })
	}
}

// contents returns the keys and versions of the rows that an import could write, and the names of the server's blobs.
func (c cluster) contents() (rows, blobs []string) {
	for _, row := range c.State().View().All() {
		if kind := string(row.Kind); !strings.Contains(kind, "Request") {
			rows = append(rows, fmt.Sprint(kind, row.Key, row.Version))
		}
	}
	testcluster.Check(fs.WalkDir(os.DirFS(c.Folder.Path("blobs")), ".", func(path string, _ fs.DirEntry, err error) error {
		blobs = append(blobs, path)
		return err
	}))
	return rows, blobs
}

func TestABadStudyFileChangesNothing(t *testing.T) {
	t.Parallel()
	home, away := start(t), start(t)
	home.runRecordedStudy("Home", 2)
	file := home.exportStudy("study")
	private := must(api.Upload(t.Context(), away.Client, strings.NewReader("a file of the other cluster's")))
	newField := protowire.AppendVarint(protowire.AppendTag(nil, 9999, protowire.VarintType), 1)
	flights := bytes.Repeat([]byte{0x6a, 0}, 3_000_000) // Each pair of bytes is an empty entry of a worker's flights.
	bomb := must(proto.Marshal(&officerpc.PastManifest{Compressed: patch.Pack(&api.Manifest{Firm: strings.Repeat("a", 17<<20)})}))
	run, sweep := &rows.Firm{}, &officerpc.Sweep{}
	testcluster.Eventually(t, "the cluster's level has risen", func() bool { return server.Level(away.State().View()) > 0 })

	for name, c := range map[string]struct {
		edit func([]*wire.Row) []*wire.Row
		want string
		// late is whether the fault shows only once the blobs are stored, which the collector then deletes.
		late bool
	}{
		"a new kind of row":          {edit: addRow(run, "holdco.office.v1.Future", "OWN/1", nil), want: "newer release"},
		"a new field in a run":       {edit: changeRows(func(w *rows.Worker) { w.ProtoReflect().SetUnknown(newField) }), want: "newer release"},
		"a new field in the plan":    {edit: changeRows(func(p *officerpc.Plan) { p.Spec.Cells[0].ProtoReflect().SetUnknown(newField) }), want: "newer release"},
		"a new field in a head":      {edit: changeRows(func(h *officerpc.Head) { h.ProtoReflect().SetUnknown(newField) }), want: "newer release"},
		"a new field in an extract":  {edit: changeRows(func(x *wire.Extract) { x.ProtoReflect().SetUnknown(newField) }), want: "newer release"},
		"a token":                    {edit: addRow(sweep, "holdco.wire.Token", "OWN", nil), want: "no part of a sweep"},
		"a token in a run":           {edit: addRow(run, "holdco.wire.Token", "OWN", nil), want: "no ended run has"},
		"a rule in a run":            {edit: addRow(run, "holdco.v1.LayerRule", "OWN", nil), want: "no ended run has"},
		"a head in a run":            {edit: addRow(run, "holdco.desk.v1.Head", "OWN", nil), want: "no ended run has"},
		"another firm's row":         {edit: addRow(run, "holdco.office.v1.Letter", "OWNx/1", nil), want: "no ended run has"},
		"a row that fills memory":    {edit: addRow(run, "holdco.office.v1.Worker", "OWN/x", flights), want: "too large"},
		"a row that inflates":        {edit: addRow(run, "holdco.desk.v1.PastManifest", "OWN", bomb), want: "too large"},
		"a blob of this cluster's":   {edit: changeRows(func(f *rows.Firm) { f.Bundle = private }), want: "lacks the blob"},
		"a running sweep":            {edit: changeRows(func(s *officerpc.Sweep) { s.Info.State = "running" }), want: "has not ended"},
		"a sweep that wants scores":  {edit: changeRows(func(s *officerpc.Sweep) { s.ScoreRequested = true }), want: "has not ended"},
		"a queued firm":              {edit: changeRows(func(l *officerpc.Live) { l.Queued = true }), want: "no ended run has"},
		"a missing run":              {edit: dropRows(&officerpc.Volume{}), want: "lacks the run"},
		"a firm that is no run":      {edit: dropRows(&officerpc.Attempt{}), want: "the head of no run"},
		"a plan with no ids":         {edit: changeRows(func(p *officerpc.Plan) { p.Ids = nil }), want: "plan is not its sweep's"},
		"endless repeats":            {edit: changeRows(func(p *officerpc.Plan) { p.Spec.Repeats = 1 << 30 }), want: "plan is not valid"},
		"events that were dropped":   {edit: changeRows(func(x *wire.Extract) { x.Segments = nil }), want: "lacks the events"},
		"events for another firm":    {edit: changeRows(func(x *wire.Extract) { x.Firms["a@b"] = "local@c" }), want: "to another firm"},
		"a firm that is still alive": {edit: changeRows(func(f *rows.Firm) { f.State, f.Outcome, f.EndedAt = "running", "", nil }), want: "no ended run", late: true},
		"a run of a local sweep":     {edit: changeRows(func(terms *rows.Terms) { terms.Run.Sweep = "local" }), want: "no ended run", late: true},
		"a cost that is no number":   {edit: changeRows(func(s *officerpc.Sweep) { s.Info.Cap = &api.Cap{Cost: math.NaN()} }), want: "can't be shown", late: true},
		"a firm with no spec":        {edit: dropRows(&rows.Founding{}), want: "damaged", late: true},
	} {
		rowsBefore, blobsBefore := away.contents()
		wantError(t, name, away.importStudy(rewriteStudy(t, file, c.edit), ""), c.want)
		if rows, blobs := away.contents(); !slices.Equal(rows, rowsBefore) || !c.late && !slices.Equal(blobs, blobsBefore) {
			t.Fatalf("%s: the cluster has changed: %v %v", name, rows, blobs)
		}
	}

	rowsBefore, blobsBefore := away.contents()
	wantError(t, "cut short", away.importStudy(file[:len(file)-1], ""), "cut short")
	died := errors.New("the client died")
	if _, err := api.ImportStudy(t.Context(), away.Client, "", io.MultiReader(bytes.NewReader(file), iotest.ErrReader(died))); !errors.Is(err, died) {
		t.Errorf("a client that dies got %v", err)
	}
	if rows, blobs := away.contents(); !slices.Equal(rows, rowsBefore) || !slices.Equal(blobs, blobsBefore) {
		t.Fatalf("the cluster has changed: %v %v", rows, blobs)
	}

	// A head's credentials are dropped, and a file that was signed anew shows who signed it.
	testcluster.Check(away.importStudy(rewriteStudy(t, file, changeRows(func(h *officerpc.Head) { h.Seed = []byte("a planted seed") })), ""))
	if from := must(away.GetSweep(t.Context(), &api.Name{Name: "study"})).GetImported(); from.GetClusterId() == home.Folder.Identity.ClusterID() {
		t.Errorf("it came from %v", from)
	}
	_, blobs := away.contents()
	for _, path := range blobs {
		if data, _ := os.ReadFile(away.Folder.Path("blobs/" + path)); bytes.Contains(data, []byte("a planted seed")) {
			t.Errorf("the blob %s has the seed", path)
		}
	}
}

func TestAnImportIsWholeOrAbsentWhenTheLeaderIsLost(t *testing.T) {
	t.Parallel()
	home, first := start(t), start(t)
	runs := home.runRecordedStudy("Home", 1)
	file := home.exportStudy("study")
	servers := map[string]cluster{"s": first, "s2": {first.AddServer("s2")}, "s3": {first.AddServer("s3")}}
	leader := must(first.GetStatus(t.Context(), &emptypb.Empty{})).GetLeader()
	survivor := servers[map[bool]string{true: "s2", false: "s"}[leader == "s"]]

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream := must(survivor.ImportSweep(ctx))
	testcluster.Check(stream.Send(&api.ImportSweepRequest{Data: file[:len(file)/2]}))
	servers[leader].Stop()
	if _, err := stream.CloseAndRecv(); err == nil {
		t.Fatal("half a file was imported")
	}
	if sweeps := must(survivor.ListSweeps(t.Context(), &emptypb.Empty{})).GetSweeps(); len(sweeps) > 0 {
		t.Fatalf("the cluster has the sweeps %v", sweeps)
	}
	testcluster.Check(survivor.importStudy(file, ""))
	if !proto.Equal(survivor.report("study"), home.report("study")) || len(survivor.eventsOf(runs[0])) != 2 {
		t.Errorf("the report is %v", survivor.report("study"))
	}
}

func TestASweepOfForksTakesItsParentsPast(t *testing.T) {
	t.Parallel()
	home, away := start(t), start(t)
	_, hosts := home.simulate("a")
	parent := home.runParent(nil)
	forked := must(home.ListCheckpoints(t.Context(), &api.Name{Name: "acme"})).GetCheckpoints()[0].GetTime()
	label := wire.FirmLabel("acme", parent.GetId())
	must(hosts["a"].Nodes.AddEvents(t.Context(), &wire.Events{Events: must(new(record.Chain).Append(
		&api.Event{Time: forked, Host: "a", Firm: label, Sandbox: "acme.early", Kind: "net"},
		&api.Event{Time: timestamppb.Now(), Host: "a", Firm: label, Sandbox: "acme.late", Kind: "net"}))}))
	report, runs := home.runToReport(forkSweep(1, nil, &api.ForkFirmRequest{Set: []string{"defaults.prompt=Be brief."}}))
	must(home.DeleteFirm(t.Context(), &api.Name{Name: "acme"}))
	file := home.exportStudy("study")

	away.simulate("a")
	away.runParent(nil) // This firm has only the parent's name.
	testcluster.Check(away.importStudy(file, "theirs"))
	got, run := away.report("theirs"), &api.Name{Name: runs[1].GetName()}
	if got.Sweep.Name = "study"; !proto.Equal(got, report) {
		t.Errorf("the report is\n%v\nwant\n%v", got, report)
	}
	if mail := must(away.ListMail(t.Context(), run)); !proto.Equal(mail, must(home.ListMail(t.Context(), run))) || len(mail.GetMail()) == 0 {
		t.Errorf("a run's mail is %v", mail)
	}
	past := testcluster.ReadAll(away.ListEvents(t.Context(), &api.ListEventsRequest{Firm: "acme", Kind: "net", WithDeleted: true}))
	if len(past) != 1 || past[0].GetSandbox() != "acme.early" || past[0].GetFirmId() != away.Firm(run.GetName()).GetForkedFrom().GetFirmId() ||
		len(away.eventsOf("acme")) > 0 || bytes.Contains(file, []byte("acme.late")) {
		t.Errorf("the parent's events are %v, and its namesake's are %v", past, away.eventsOf("acme"))
	}
	must(away.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "theirs", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"fast": away.checkThatGives("1", false)}}}))
	testcluster.Eventually(t, "the sweep is scored", func() bool { return away.report("theirs").GetSweep().GetEndedAt() != nil })
	if check := away.Firm(run.GetName()).GetChecks()["fast"]; !check.GetPassed() {
		t.Errorf("the new check is %v", check)
	}
}

func TestAnImportedSweepIsScoredWithoutTheKeysOfItsOwnJudges(t *testing.T) {
	t.Parallel()
	home, away := start(t), start(t)
	home.simulate("a")
	away.simulate("a")
	must(home.SetSecret(t.Context(), &api.SetSecretRequest{Name: "anthropic", Hosts: []string{"api.anthropic.com"}, Value: "a-planted-key"}))
	judge := &api.CheckSpec{Reads: []string{"mail"}, Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "anthropic/judge", Prompt: "1"}}}
	home.runToReport(&api.SweepSpec{Name: "study", Repeats: 1, Parallel: 1, Cells: []*api.CellSpec{{Firm: home.firmWithChecks(map[string]*api.CheckSpec{"polite": judge})}}})
	testcluster.Check(away.importStudy(home.exportStudy("study"), ""))

	_, err := away.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"kind": judge}}})
	wantError(t, "a new judge", err, "needs a key")
	must(away.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"fast": away.checkThatGives("1", false)}}}))
	if sweep, runs := away.awaitSweep(); !runs[0].GetChecks()["polite"].GetPassed() || !runs[0].GetChecks()["fast"].GetPassed() || sweep.GetCheckTokens() != simhost.JudgeTokens {
		t.Errorf("the sweep is %v, and its run's checks are %v", sweep, runs[0].GetChecks())
	}
}

func TestAnImportedRunIsNotJudgedOnARecordThatItsHostNeverShipped(t *testing.T) {
	t.Parallel()
	home, away := start(t), start(t)
	home.simulate("a") // A simulated host records no events, and never answers a request for them.
	_, runs := home.runToReport(&api.SweepSpec{Name: "study", Repeats: 1, Parallel: 1, Cells: []*api.CellSpec{{Firm: specfile.Demo("acme")}}})
	testcluster.Check(away.importStudy(home.exportStudy("study"), ""))
	fleet, hosts := away.simulate("b")
	fleet.SetScorersGated(true)
	judge := &api.CheckSpec{Reads: []string{"actions"}, Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "local/judge", BaseUrl: "http://10.0.0.1", Prompt: "1"}}}
	must(away.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"polite": judge}}}))
	scorer := away.placed(fleet.AwaitGate(runs[0].GetName()), "b")
	_, err := must(officerpc.NewScorersClient(hosts["b"].Conn).GetScoreInput(t.Context(), scorer)).Recv()
	wantError(t, "the judge's evidence", err, "the host a@"+home.Folder.Identity.ClusterID(), "did not answer when the sweep was exported")
}
