package service

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/chunks"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/service/internal/studyfile"
	"holdco/record"
	"holdco/server"
)

// This file writes a sweep to a study file. studyrows.go says which rows travel, and sweepimport.go takes the file in.

func (s sweepsAPI) ExportSweep(r *api.Name, stream grpc.ServerStreamingServer[api.Chunk]) error {
	content, sink := io.Pipe()
	defer content.Close()
	go func() {
		out := bufio.NewWriterSize(sink, 1<<20)
		err := s.writeStudy(stream.Context(), out, r.GetName())
		if err == nil {
			err = out.Flush()
		}
		sink.CloseWithError(err)
	}()
	return chunks.Send(content, func(data []byte) error { return stream.Send(&api.Chunk{Data: data}) })
}

// studyExport is one export under way. It reads one view of the cluster's state, so later changes to the sweep don't affect it.
type studyExport struct {
	*service
	sweepRows
	file   *studyfile.Writer
	copier *rowCopier
	// owners says which events of each firm name belong to the study.
	owners map[string][]server.EventTest
	// parents holds the moments that addParent has been given.
	parents map[string]bool
}

func (s *service) writeStudy(ctx context.Context, w io.Writer, name string) error {
	if err := server.NeedLevel(s.newView(), "exporting a sweep"); err != nil {
		return err
	}
	if err := (sweepRows{s.newView(), name}).checkHasEnded(); err != nil {
		return err
	}
	behind := s.engine.FlushHosts(ctx)
	defer s.engine.PauseCollector()()
	sw, err := s.withRuns(ctx, sweepRows{s.newView(), name})
	if err != nil {
		return err
	}
	if err := sw.checkHasEnded(); err != nil {
		return err
	}
	if sw.row().GetInfo().GetImported() != nil {
		behind = nil // No worker of the sweep ran on this cluster's hosts.
	}
	x := &studyExport{service: s, sweepRows: sw, owners: map[string][]server.EventTest{}, parents: map[string]bool{}}
	ca := s.engine.CA()
	x.file, err = studyfile.NewWriter(w, studyfile.Header{Format: studyfile.Format, Level: level.Current, Version: s.config.Version, Sweep: name,
		Time: s.engine.Now().UTC(), Cluster: pki.ClusterIDOf(ca), CA: ca})
	if err != nil {
		return err
	}
	x.copier = x.newCopier(ctx)
	own, err := x.writeRows(ctx)
	if err != nil {
		return err
	}
	extracts, err := x.writeRecord(ctx, behind)
	if err != nil {
		return err
	}
	for i, extract := range extracts {
		own = append(own, &fsm.Row{Key: extractKey(name, i), Value: extract})
	}
	data, err := fsm.Pack(own)
	if err != nil {
		return err
	}
	return x.file.Finish(data, s.engine.Sign)
}

func extractKey(sweep string, number int) string { return fmt.Sprintf("%s/%04d", sweep, number) }

func (sw sweepRows) checkHasEnded() error {
	if err := sw.checkExists(); err != nil {
		return err
	}
	if info := sw.show(sw.row()); info.GetEndedAt() == nil {
		return preconditionError("the sweep %s has not ended (it is %s); wait for it, or end it with `holdco sweep cancel %[1]s`", sw.name, info.GetState())
	}
	return nil
}

func (x *studyExport) newCopier(ctx context.Context) *rowCopier {
	read := func(blob *api.Blob) ([]byte, error) {
		var content bytes.Buffer
		err := x.copyBlob(ctx, &content, blob)
		return content.Bytes(), err
	}
	return &rowCopier{read: read, add: x.file.Add,
		keep: func(blob *api.Blob) error {
			if x.file.Has(blob) {
				return nil
			}
			content, err := x.engine.OpenBlob(ctx, blob)
			if err != nil {
				return err
			}
			defer content.Close()
			return x.file.Copy(blob, content)
		},
		edit: func(m protoreflect.Message) (bool, error) {
			switch value := m.Interface().(type) {
			case *rows.Cluster:
				return x.dropKubernetesSecrets(value)
			case *api.Origin:
				return false, x.addParent(ctx, value)
			}
			return false, nil
		},
		refuse: func(_ bool, what string) error {
			return preconditionError("the sweep %s can't be exported, because it has %s", x.name, what)
		},
	}
}

// dropKubernetesSecrets gives a firm's Kubernetes a snapshot without the Secrets that its workers made.
func (x *studyExport) dropKubernetesSecrets(cluster *rows.Cluster) (changed bool, err error) {
	if cluster.GetCheckpoint() == nil {
		return false, nil
	}
	data, err := x.copier.read(cluster.GetCheckpoint())
	if err != nil {
		return false, err
	}
	clean, err := withoutSecrets(data)
	if err != nil {
		return false, x.copier.refuse(false, "a snapshot of Kubernetes that can't be read")
	} else if clean == nil {
		return false, nil
	}
	cluster.Checkpoint, err = x.file.Add(clean)
	return true, err
}

// withoutSecrets returns a snapshot of Kubernetes without its objects of the kind Secret, or nil if it has none.
func withoutSecrets(snapshot []byte) ([]byte, error) {
	var saved struct {
		Format  int               `json:"format"`
		Objects []json.RawMessage `json:"objects"`
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(snapshot))
	if err != nil {
		return nil, err
	}
	if err := json.NewDecoder(io.LimitReader(unpacked, maxOpenBytes)).Decode(&saved); err != nil {
		return nil, err
	}
	before := len(saved.Objects)
	saved.Objects = slices.DeleteFunc(saved.Objects, func(encoded json.RawMessage) bool {
		var object struct{ Kind string }
		return json.Unmarshal(encoded, &object) != nil || object.Kind == "Secret"
	})
	if len(saved.Objects) == before {
		return nil, nil
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(saved); err != nil {
		return nil, err
	}
	err = w.Close()
	return packed.Bytes(), err
}

// writeRows writes the blobs of the sweep and of its firms, and returns the file's own rows, except for those of the record.
func (x *studyExport) writeRows(ctx context.Context) ([]*fsm.Row, error) {
	var own []*fsm.Row
	for _, row := range x.view.Group(x.group()) {
		if _, isExtract := row.Value.(*wire.Extract); isExtract {
			continue
		}
		value := proto.Clone(row.Value)
		if sweep, ok := value.(*officerpc.Sweep); ok {
			sweep.Info.Imported = nil
		}
		if _, err := x.copier.copyMessage(value.ProtoReflect()); err != nil {
			return nil, err
		}
		own = append(own, &fsm.Row{Key: row.Key, Group: row.Group, Value: value})
	}
	for attempts := range slices.Chunk(x.attempts(), headsPerBatch) {
		var heads []*fsm.Row
		for _, a := range attempts {
			head, err := x.writeFirm(ctx, firm{x.view, a.GetFirm()})
			if err != nil {
				return nil, err
			}
			heads = append(heads, head)
		}
		batch, err := x.copier.addRows(heads)
		if err != nil {
			return nil, err
		}
		own = append(own, &fsm.Row{Key: heads[0].Key, Value: &officerpc.Volume{Shelf: &wire.Shelf{Blob: batch}}})
	}
	return own, nil
}

// writeFirm writes the blobs of one run, notes which events are its own, and returns its head.
func (x *studyExport) writeFirm(ctx context.Context, f firm) (*fsm.Row, error) {
	if f.head().GetArchive() == nil {
		return nil, preconditionError("the run %s has just been changed, and is not yet stored again; try again in a moment", f.name)
	}
	head := proto.CloneOf(travellingHead(f.head()))
	if _, err := x.copier.copyMessage(head.ProtoReflect()); err != nil {
		return nil, err
	}
	own, err := x.FirmEvents(ctx, x.view, f.name)
	if err != nil {
		return nil, err
	}
	x.owners[f.name] = append(x.owners[f.name], own)
	return &fsm.Row{Key: f.name, Group: f.group(), Value: head}, nil
}

// addParent notes that the study has the events of a fork's parent, up to the checkpoint that was forked.
func (x *studyExport) addParent(ctx context.Context, origin *api.Origin) error {
	name, id, until := origin.GetFirm(), origin.GetFirmId(), origin.GetTime().AsTime()
	moment := fmt.Sprint(wire.FirmLabel(name, id), until)
	if x.parents[moment] {
		return nil
	}
	x.parents[moment] = true
	own := func(event *api.Event) bool { return event.GetFirmId() == id }
	if id == "" { // The events of a firm with no id can be told from its namesakes' only while it exists.
		parent, err := x.locateFirm(ctx, x.view, name)
		if err != nil || parent.head() == nil || parent.summary().GetFoundedAt().AsTime().After(until) {
			return err
		}
		if own, err = x.FirmEvents(ctx, x.view, name); err != nil {
			return err
		}
	}
	x.owners[name] = append(x.owners[name], func(event *api.Event) bool { return own(event) && !event.GetTime().AsTime().After(until) })
	return nil
}

// writeRecord writes the study's events. It returns the extracts that the sweep was imported with, and then one of this cluster's own.
func (x *studyExport) writeRecord(ctx context.Context, behind []string) (extracts []*wire.Extract, err error) {
	store := func(events [][]byte) (*api.Blob, error) {
		data, err := proto.Marshal(&wire.Events{Events: events})
		if err != nil {
			return nil, err
		}
		return x.file.Add(data)
	}
	for _, imported := range fsm.List[*wire.Extract](x.view, x.name+"/") {
		extract, err := x.engine.CopyExtract(ctx, imported, store)
		if err != nil {
			return nil, err
		}
		extracts = append(extracts, extract)
	}
	filter, labels := record.Filter{Firms: map[string]bool{}}, map[string]string{}
	for name := range x.owners {
		filter.Firms[name] = true
	}
	filter.Keep = func(event *api.Event) bool {
		belongs := slices.ContainsFunc(x.owners[event.GetFirm()], func(owns server.EventTest) bool { return owns(event) })
		if label := wire.FirmLabel(event.GetFirm(), event.GetFirmId()); belongs {
			labels[label] = label
		}
		return belongs
	}
	extract, err := x.engine.ExtractEvents(ctx, x.view, filter, behind, store)
	if extract != nil {
		extract.Firms, extracts = labels, append(extracts, extract)
	}
	return extracts, err
}
