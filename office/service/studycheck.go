package service

import (
	"context"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/studyfile"
	"holdco/office/service/sweep"
	"holdco/office/spec"
	"holdco/record"
)

// This file reads the rows of a study file, which anyone may have written. It lets through only the rows of one ended sweep and of
// its ended firms, under their own keys. Every blob that they refer to must be in the file, so that they can't reach this cluster's.

const (
	// maxExtracts bounds the clusters that have added events to one study.
	maxExtracts = 100
	// maxEventBatch is above the size of any batch, which is closed at 1 MiB and whose last event fits in one call.
	maxEventBatch = 2 * rpc.MaxMessage
	// maxCommitBytes bounds the rows that an import adds to the log, which every server keeps in memory.
	maxCommitBytes = 64 << 20
	// maxHeadItems bounds the items of all the runs' heads, which a report has in memory together. maxOpenBytes bounds their bytes.
	maxHeadItems = 5_000_000
)

var errTooManyRuns = status.Error(codes.InvalidArgument,
	"the sweep is too large to import: its list of runs may take 64 MiB, and their summaries 256 MiB with 5,000,000 parts; split the study into several sweeps")

var firmIDPattern = lazyre.New(`^[a-z2-7]{16}$`)

// readFile checks the whole file, and works out the rows to add and the blobs that they need. It stores nothing.
func (in *studyImport) readFile(ctx context.Context) error {
	in.copier = in.newCopier(ctx)
	var volumes []*officerpc.Volume
	err := in.copier.withRows(in.file.Rows, func(own []*fsm.Row) (err error) {
		volumes, err = in.sortRows(own)
		return err
	})
	if err != nil {
		return err
	}
	if err := in.checkSweepRows(); err != nil {
		return err
	}
	if err := in.checkNamesAreFree(ctx, in.newView()); err != nil {
		return err
	}
	if err := in.chooseIDs(ctx); err != nil {
		return err
	}
	if err := in.copySweep(); err != nil {
		return err
	}
	if err := in.copyFirms(volumes); err != nil {
		return err
	}
	if err := in.copyRecord(); err != nil {
		return err
	}
	if lists.Sum(in.sweepRows(), func(row *fsm.Row) int64 { return int64(len(row.Key) + proto.Size(row.Value)) }) > maxCommitBytes {
		return errTooManyRuns
	}
	return nil
}

func (in *studyImport) newCopier(ctx context.Context) *rowCopier {
	return &rowCopier{edit: in.localize, refuse: refuseInFile,
		read: func(blob *api.Blob) ([]byte, error) {
			content, err := in.file.Open(blob)
			if err != nil {
				return nil, err
			}
			data := make([]byte, blob.GetSize())
			if _, err = io.ReadFull(content, data); err != nil {
				return nil, err
			}
			return data, ctx.Err()
		},
		keep: func(blob *api.Blob) error {
			in.needed[blob.GetDigest()] = blob
			_, err := in.file.Open(blob)
			return err
		},
		add: func(data []byte) (*api.Blob, error) {
			blob, err := in.file.Add(data)
			in.needed[blob.GetDigest()] = blob
			return blob, err
		},
	}
}

// sortRows takes the file's own rows, and returns those that refer to the firms' heads. It uses none of their keys.
func (in *studyImport) sortRows(own []*fsm.Row) (volumes []*officerpc.Volume, err error) {
	for _, row := range own {
		if err := checkFieldsAreKnown(row.Value); err != nil {
			return nil, err
		}
		switch value := row.Value.(type) {
		case *officerpc.Sweep:
			if in.sweep != nil {
				return nil, studyfile.Damaged("it has two sweeps")
			}
			in.sweep = value
		case *officerpc.Attempt:
			in.attempts = append(in.attempts, value)
		case *officerpc.Volume:
			volumes = append(volumes, value)
		case *wire.Extract:
			in.extracts = append(in.extracts, value)
		default:
			return nil, studyfile.Damaged("it has the row %s %.80q, which is no part of a sweep", row.Kind, row.Key)
		}
	}
	return volumes, nil
}

// checkFieldsAreKnown refuses a message with a field that this release does not know, and would silently ignore.
func checkFieldsAreKnown(m proto.Message) error {
	return protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		if at.Index(-1).Step.Kind() == protopath.UnknownAccessStep {
			return refuseInFile(true, fmt.Sprintf("a field of %s", at.Index(-2).Value.Message().Descriptor().FullName()))
		}
		return nil
	})
}

func (in *studyImport) checkSweepRows() error {
	row, info := in.sweep, in.sweep.GetInfo()
	switch {
	case names.Check("sweep", info.GetName()) != nil || info.GetName() != in.file.Header.Sweep || !timestamppb.New(in.file.Header.Time).IsValid():
		return studyfile.Damaged("it lacks the sweep that its header names")
	case !sweep.Ended(info) || !hasStopped(row) || row.GetScoreRequested():
		return studyfile.Damaged("its sweep has not ended")
	case len(in.extracts) > maxExtracts:
		return studyfile.Damaged("its record has more than %d parts", maxExtracts)
	}
	keys, firms := map[string]bool{}, map[string]bool{}
	for _, a := range in.attempts {
		key := sweepRows{name: in.name}.key(a)
		if names.Check("firm", a.GetFirm()) != nil || keys[key] || firms[a.GetFirm()] || a.GetOutcome() == "" || a.GetRescoring() {
			return studyfile.Damaged("the run %.80q is listed twice, has no valid name, or has not ended", a.GetFirm())
		}
		keys[key], firms[a.GetFirm()] = true, true
	}
	return nil
}

// chooseIDs decides which id each firm that the file has events about gets here. A firm keeps its id, unless it has none, or a firm or an
// event of this cluster's has that name and id, as when a sweep comes back to where it ran. Those events must not become the run's.
func (in *studyImport) chooseIDs(ctx context.Context) error {
	firms := map[string]bool{}
	for _, extract := range in.extracts {
		for recorded, label := range extract.GetFirms() {
			name, _ := wire.SplitFirmLabel(label)
			if was, _ := wire.SplitFirmLabel(recorded); was != name || names.Check("firm", name) != nil {
				return studyfile.Damaged("it gives the events of %.80q to another firm", recorded)
			}
			firms[name] = true
		}
	}
	view, err := in.withPackedHeads(ctx, in.newView(), func(name string) bool { return firms[name] })
	if err != nil {
		return err
	}
	taken, err := in.engine.RecordedFirms(ctx, view, firms)
	if err != nil {
		return err
	}
	for _, extract := range in.extracts {
		for _, label := range extract.GetFirms() {
			name, id := wire.SplitFirmLabel(label)
			if firmIDPattern().MatchString(id) && !taken[label] && (firm{view, name}).id() != id {
				in.ids[label] = id
			}
		}
	}
	return nil
}

// localID returns the id that a firm of the file has here. It makes a new one for any firm that chooseIDs did not let keep its own.
func (in *studyImport) localID(name, id string) string {
	label := wire.FirmLabel(name, id)
	if in.ids[label] == "" {
		in.ids[label] = newFirmID(in.newView())
	}
	return in.ids[label]
}

// localize gives a message of the file the sweep's name and the firms' ids on this cluster.
func (in *studyImport) localize(m protoreflect.Message) (changed bool, _ error) {
	set := func(field *string, value string) {
		changed = changed || *field != value
		*field = value
	}
	rename := func(field *string) {
		if *field == in.file.Header.Sweep {
			set(field, in.name)
		}
	}
	switch value := m.Interface().(type) {
	case *api.Sweep:
		rename(&value.Name)
	case *api.SweepSpec:
		rename(&value.Name)
	case *api.RunTerms:
		rename(&value.Sweep)
	case *api.Firm:
		rename(&value.Sweep)
	case *api.Origin:
		set(&value.FirmId, in.localID(value.GetFirm(), value.GetFirmId()))
	case *officerpc.Moment:
		set(&value.FirmId, in.localID(value.GetPast().GetFirm(), value.GetFirmId()))
	}
	return changed, nil
}

func (in *studyImport) copySweep() error {
	stored := in.sweep.GetPlan().GetBlob()
	in.sweep.Plan = nil
	if _, err := in.copier.copyMessage(in.sweep.ProtoReflect()); err != nil {
		return err
	}
	for _, a := range in.attempts {
		if _, err := in.copier.copyMessage(a.ProtoReflect()); err != nil {
			return err
		}
	}
	return in.copier.withRows(stored, func(all []*fsm.Row) error {
		plans := fsm.Values[*officerpc.Plan](all)
		if len(all) != 1 || len(plans) != 1 {
			return studyfile.Damaged("its sweep has no plan")
		}
		if _, err := in.copier.copyMessage(plans[0].ProtoReflect()); err != nil {
			return err
		}
		if err := in.checkPlan(plans[0]); err != nil {
			return err
		}
		blob, err := in.copier.addRows([]*fsm.Row{{Key: in.name, Value: plans[0]}})
		in.sweep.Plan = &wire.Shelf{Blob: blob}
		return err
	})
}

func (in *studyImport) checkPlan(plan *officerpc.Plan) (err error) {
	defer describePanic(&err, "its plan")
	sweepSpec, info := plan.GetSpec(), in.sweep.GetInfo()
	if err := spec.CheckSweep(proto.CloneOf(sweepSpec)); err != nil {
		return studyfile.Damaged("its plan is not valid (%v)", err)
	}
	outline := sweep.Outline(sweepSpec, info.GetPilot()).GetSweep()
	if sweepSpec.GetName() != in.name || len(plan.GetIds()) != len(sweepSpec.GetCells()) ||
		info.GetPilot() < 0 || info.GetRepeats() != outline.GetRepeats() || info.GetParallel() != outline.GetParallel() {
		return studyfile.Damaged("its plan is not its sweep's")
	}
	return nil
}

// copyFirms copies the head and the archive of each run, and puts the heads in new batches.
func (in *studyImport) copyFirms(volumes []*officerpc.Volume) error {
	missing := in.runNames()
	var bytes, items int64
	for _, volume := range volumes {
		var heads []*fsm.Row
		err := in.copier.withRows(volume.GetShelf().GetBlob(), func(all []*fsm.Row) error {
			if bytes, items = bytes+in.copier.openBytes, items+in.copier.openItems; bytes > maxOpenBytes || items > maxHeadItems {
				return errTooManyRuns
			}
			for _, row := range all {
				head, ok := row.Value.(*officerpc.Head)
				if !ok || !missing[row.Key] || len(all) > headsPerBatch {
					return studyfile.Damaged("it has the row %s %.80q, which is the head of no run", row.Kind, row.Key)
				}
				delete(missing, row.Key)
				head, err := in.copyFirm(row.Key, head)
				if err != nil {
					return err
				}
				heads = append(heads, &fsm.Row{Key: row.Key, Group: firm{name: row.Key}.group(), Value: head})
			}
			return nil
		})
		if err != nil {
			return err
		}
		blob, err := in.copier.addRows(heads)
		if err != nil {
			return err
		}
		in.batches = append(in.batches, &officerpc.Volume{Shelf: &wire.Shelf{Blob: blob}, Firms: lists.Map(heads, func(head *fsm.Row) string { return head.Key })})
	}
	for name := range missing {
		return studyfile.Damaged("it lacks the run %s", name)
	}
	return nil
}

func (in *studyImport) copyFirm(name string, head *officerpc.Head) (*officerpc.Head, error) {
	if err := checkFieldsAreKnown(head); err != nil {
		return nil, err
	}
	head = travellingHead(head)
	archive := head.GetArchive()
	if summary := archive.GetFirm(); summary.GetName() != name || summary.GetSweep() != in.file.Header.Sweep {
		return nil, studyfile.Damaged("the firm %s is no ended run of its sweep", name)
	}
	blob, err := in.copier.copyArchive(archive.GetShelf().GetBlob(), func(all []*fsm.Row) error { return checkOwnRows(name, all) })
	if err != nil {
		return nil, err
	}
	archive.Shelf = nil
	_, err = in.copier.copyMessage(head.ProtoReflect())
	head.Id, archive.Shelf = in.localID(name, head.GetId()), &wire.Shelf{Blob: blob}
	return head, err
}

// checkOwnRows checks the rows of a firm's archive, which go into the FSM as they are when the firm is scored or labelled.
func checkOwnRows(name string, all []*fsm.Row) error {
	for _, row := range all {
		allowed := travels(row.Kind) && ownerOf(row) == name
		switch value := row.Value.(type) {
		case *officerpc.Live: // The leader takes the key of such a row for the name of a firm, and holds room for what it lists.
			allowed = allowed && row.Key == name && !value.GetQueued() && len(value.GetExpected()) == 0 && value.GetExtra() == nil
		case *officerpc.Inheritance:
			allowed = allowed && row.Key == name
		}
		if !allowed {
			return studyfile.Damaged("the run %s has the row %s %.80q, which no ended run has", name, row.Kind, row.Key)
		}
	}
	return nil
}

// copyRecord checks each extract against its seal.
func (in *studyImport) copyRecord() error {
	load := func(blob *api.Blob) ([][]byte, error) {
		var batch wire.Events
		if blob.GetSize() > maxEventBatch {
			return nil, fmt.Errorf("a batch of events is larger than %d MiB", maxEventBatch>>20)
		}
		data, err := in.copier.read(blob)
		if err != nil || wire.TooManyItems(data, &batch) || proto.Unmarshal(data, &batch) != nil {
			return nil, fmt.Errorf("the batch of events %.80q is missing or can't be read", blob.GetDigest())
		}
		return batch.GetEvents(), in.copier.keep(blob)
	}
	var stored error
	archive := func(segments []*wire.Segment) (*wire.Shelf, error) {
		var blob *api.Blob
		blob, stored = in.copier.addRows(lists.Map(segments, func(s *wire.Segment) *fsm.Row {
			return &fsm.Row{Key: fmt.Sprintf("%020d", s.GetFirst()), Value: s}
		}))
		return &wire.Shelf{Blob: blob}, stored
	}
	for i, row := range in.extracts {
		extract := record.OpenExtract(row)
		if err := checkFieldsAreKnown(extract.Seal); err != nil {
			return err
		}
		if slices.ContainsFunc(in.extracts[:i], func(other *wire.Extract) bool { return slices.Equal(other.GetSeal(), row.GetSeal()) }) {
			return studyfile.Damaged("it has a part of the record twice")
		}
		segments, err := extract.Index(load, archive)
		if stored != nil {
			return stored
		} else if err != nil {
			return studyfile.Damaged("%v", err)
		}
		row.Segments, row.Owner = segments, in.name
		for recorded, label := range row.GetFirms() {
			name, id := wire.SplitFirmLabel(label)
			row.Firms[recorded] = wire.FirmLabel(name, in.localID(name, id))
		}
	}
	return nil
}
