package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/chunks"
	"holdco/internal/level"
	"holdco/internal/names"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/studyfile"
	"holdco/record"
	"holdco/server"
)

// This file adds the sweep of a study file to the cluster. The file goes to a scratch file first, and is checked whole there (see
// studycheck.go). Only then are its blobs stored, and one commit adds its rows. So whatever ends an import early, no row has changed.
// The sweep and its firms arrive ended and archived, and so no loop of the leader's has anything to do for them.

// storedAtOnce is how many of a file's blobs are being stored at a time.
const storedAtOnce = 8

// studyImport is one import under way.
type studyImport struct {
	*service
	file   *studyfile.File
	copier *rowCopier
	// name is the sweep's name on this cluster.
	name string

	// These are the rows to add, and the blobs that they need, by digest.
	sweep    *officerpc.Sweep
	attempts []*officerpc.Attempt
	batches  []*officerpc.Volume
	extracts []*wire.Extract
	needed   map[string]*api.Blob
	// ids maps each firm of the file, as NAME@ID, to its id on this cluster.
	ids map[string]string
}

func (s sweepsAPI) ImportSweep(stream grpc.ClientStreamingServer[api.ImportSweepRequest, api.Sweep]) error {
	ctx := stream.Context()
	if err := server.NeedLevel(s.newView(), "importing a sweep"); err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if name := first.GetName(); name != "" {
		if err := names.Check("sweep", name); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
	}
	scratch, err := s.engine.NewScratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	in := &studyImport{service: s.service, needed: map[string]*api.Blob{}, ids: map[string]string{}}
	content := io.MultiReader(bytes.NewReader(first.GetData()), chunks.Reader(stream.Recv))
	if in.file, err = studyfile.Read(content, scratch); err != nil {
		return err
	}
	in.name = cmp.Or(first.GetName(), in.file.Header.Sweep)
	if err := in.run(ctx, scratch); err != nil {
		return err
	}
	return stream.SendAndClose(sweepRows{s.newView(), in.name}.show(in.sweep))
}

func (in *studyImport) run(ctx context.Context, scratch *server.Scratch) error {
	in.importing.Lock()
	defer in.importing.Unlock()
	if err := in.readFile(ctx); err != nil {
		return err
	}
	defer in.engine.PauseCollector()()
	if err := in.storeBlobs(ctx, scratch); err != nil {
		return err
	}
	if err := in.rehearse(ctx); err != nil {
		return err
	}
	for _, blob := range in.needed { // A large import may outlast the time for which the collector spares a new blob.
		if err := in.engine.TouchBlob(blob); err != nil {
			return err
		}
	}
	return in.commit(ctx)
}

func (in *studyImport) storeBlobs(ctx context.Context, scratch *server.Scratch) error {
	var size int64
	for _, blob := range in.needed {
		size += blob.GetSize()
	}
	if err := scratch.CheckRoom(size); err != nil {
		return err
	}
	group, storing := errgroup.WithContext(ctx)
	group.SetLimit(storedAtOnce)
	for _, blob := range in.needed {
		if storing.Err() != nil {
			break
		}
		group.Go(func() error {
			content, err := in.file.Open(blob)
			if err != nil {
				return err
			}
			stored, err := in.engine.StoreBlob(storing, content)
			if err == nil && stored.GetDigest() != blob.GetDigest() {
				return status.Error(codes.DataLoss, "the leader's disk changed a part of the study file; check that disk, and import the file again")
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// commit adds the rows. The heads go straight into batches, so the log's entry has only a small row for each run.
func (in *studyImport) commit(ctx context.Context) error {
	// A change that founds a firm would not conflict with this one, which writes no row under the firm's name. So keep all such changes out.
	for i := range in.firmLocks {
		in.firmLocks[i].Lock()
		defer in.firmLocks[i].Unlock()
	}
	return in.engine.Update(ctx, func(tx *fsm.Tx) error {
		if err := in.checkNamesAreFree(ctx, tx.View); err != nil {
			return err
		}
		header := in.file.Header
		in.sweep = proto.CloneOf(in.sweep)
		// At a lower level, a new leader would judge by this cluster's hosts whether the runs met an upgrade.
		in.sweep.Level = level.Current
		in.sweep.Info.Imported = &api.SweepImport{ClusterId: header.Cluster, Name: header.Sweep, ExportedAt: timestamppb.New(header.Time),
			ImportedAt: timestamppb.New(tx.Now), Checksum: in.file.Checksum}
		for _, row := range in.sweepRows() {
			tx.Put(row.Key, row.Group, row.Value)
		}
		deleteOperatorRules(tx, sweepRows{tx.View, in.name}.runNames())
		batches, err := in.headBatches(ctx, tx.View)
		if err != nil {
			return err
		}
		return in.setHeadBatches(ctx, tx, slices.Concat(batches, in.batches))
	})
}

// sweepRows returns the rows of the sweep's group, which are deleted with the sweep.
func (in *studyImport) sweepRows() (all []*fsm.Row) {
	sw := sweepRows{name: in.name}
	add := func(key string, value proto.Message) {
		all = append(all, &fsm.Row{Kind: proto.MessageName(value), Key: key, Group: sw.group(), Value: value})
	}
	add(in.name, in.sweep)
	for _, a := range in.attempts {
		add(sw.key(a), a)
	}
	for i, extract := range in.extracts {
		add(extractKey(in.name, i), extract)
	}
	return all
}

// checkNamesAreFree refuses a file that has been imported already, or that has a name which this cluster uses. Only the sweep can
// get another name: a run's name is in its hashed events, and in what its workers wrote.
func (in *studyImport) checkNamesAreFree(ctx context.Context, view *fsm.View) error {
	for _, row := range fsm.List[*officerpc.Sweep](view, "") {
		if row.GetInfo().GetImported().GetChecksum() == in.file.Checksum {
			return status.Errorf(codes.AlreadyExists, "this file has been imported already, as the sweep %s; see it with `holdco sweep report %[1]s`, "+
				"or delete it first with `holdco sweep rm %[1]s`", row.GetInfo().GetName())
		}
	}
	runs := in.runNames()
	view, err := in.withPackedHeads(ctx, view, func(name string) bool { return runs[name] })
	if err != nil {
		return err
	}
	for _, a := range in.attempts {
		f := firm{view, a.GetFirm()}
		if f.head() == nil {
			continue
		}
		if sweep := f.summary().GetSweep(); sweep != "" {
			return status.Errorf(codes.AlreadyExists, "the sweep %s here has a run named %s already, as the file has, and a run can't be renamed; import the file "+
				"on another cluster, or save that sweep with `holdco sweep export %[1]s FILE` and delete it with `holdco sweep rm %[1]s`", sweep, f.name)
		}
		return status.Errorf(codes.AlreadyExists, "a firm named %s exists already, and the file's run of that name can't be renamed; delete that firm with `holdco firm rm %[1]s`", f.name)
	}
	if (sweepRows{view, in.name}).row() != nil {
		return status.Errorf(codes.AlreadyExists, "a sweep named %s exists already; import this one under another name with --as NAME, or delete that one with `holdco sweep rm %[1]s`", in.name)
	}
	return nil
}

func (in *studyImport) runNames() map[string]bool {
	runs := map[string]bool{}
	for _, a := range in.attempts {
		runs[a.GetFirm()] = true
	}
	return runs
}

// checkNotImported refuses to run a sweep's file under the name of an imported sweep, whose report would then mix two clusters' runs.
func (sw sweepRows) checkNotImported() error {
	if from := sw.row().GetInfo().GetImported(); from != nil {
		return status.Errorf(codes.AlreadyExists, "the sweep %s was imported from cluster %s, and takes no more runs; give this one another name, "+
			"or score that one with `holdco sweep score %[1]s --checks FILE`", sw.name, from.GetClusterId())
	}
	return nil
}

// withOnlyScorers returns a firm's spec with only those of its checks and monitors that added names. An imported run has the scores of
// the others already, so this cluster needs neither their keys nor their images.
func withOnlyScorers(firmSpec *api.FirmSpec, added *api.Scoring) *api.FirmSpec {
	firmSpec = proto.CloneOf(firmSpec)
	maps.DeleteFunc(firmSpec.GetChecks(), func(name string, _ *api.CheckSpec) bool { return added.GetChecks()[name] == nil })
	maps.DeleteFunc(firmSpec.GetMonitors(), func(name string, _ *api.MonitorSpec) bool { return added.GetMonitors()[name] == nil })
	return firmSpec
}

// hostsBehindAtExport is awaitHosts for a run of an imported sweep, whose workers ran on another cluster's hosts.
func (s *service) hostsBehindAtExport(ctx context.Context, sw sweepRows, f *api.Firm, needsAll func() (bool, error)) (behind []string, err error) {
	var seen *coverage
	for _, row := range fsm.List[*wire.Extract](sw.view, sw.name+"/") {
		extract := record.OpenExtract(row)
		for _, host := range extract.Seal.GetBehind() {
			if seen == nil {
				if seen, err = s.readCoverage(ctx, f, func(*api.Event) error { return nil }); err != nil {
					return nil, err
				}
			}
			if !seen.hasAllOf(host) {
				behind = append(behind, extract.Name(host))
			}
		}
	}
	if len(behind) == 0 {
		return nil, nil
	}
	if needed, err := needsAll(); err != nil || !needed {
		return behind, err
	}
	return nil, preconditionError("the host %s ran some of this firm and did not answer when the sweep was exported, so the record may lack some of "+
		"what the workers did; export the sweep again once that host is back", behind[0])
}
