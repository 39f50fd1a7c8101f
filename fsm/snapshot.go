package fsm

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"

	"holdco/internal/wire"
)

// Snapshot captures the present state without holding up later entries.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f.View()}, nil }

type snapshot struct{ view *View }

func (snapshot) Release() {}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s snapshot) write(to io.Writer) error {
	rows := s.view.All()
	w := bufio.NewWriter(to)
	header := &wire.SnapshotHeader{Format: format, Index: s.view.Index, Rows: uint64(len(rows))}
	if _, err := protodelim.MarshalTo(w, header); err != nil {
		return err
	}
	for _, row := range rows {
		stored, err := encode(row)
		if err != nil {
			return err
		}
		if _, err := protodelim.MarshalTo(w, stored); err != nil {
			return err
		}
	}
	return w.Flush()
}

// Restore replaces the state with a snapshot's, or leaves it alone if that can't be read whole.
func (f *FSM) Restore(from io.ReadCloser) error {
	r := bufio.NewReader(from)
	var header wire.SnapshotHeader
	if err := protodelim.UnmarshalFrom(r, &header); err != nil {
		return fmt.Errorf("reading the snapshot's header: %w", err)
	}
	if err := checkFormat(header.GetFormat()); err != nil {
		return err
	}
	b := &batch{state: state{header.GetIndex(), newTable()}, changed: f.View().All()}
	for n := range header.GetRows() {
		var stored wire.Row
		if err := (protodelim.UnmarshalOptions{MaxSize: -1}).UnmarshalFrom(r, &stored); err != nil {
			return fmt.Errorf("reading row %d of the snapshot's %d: %w", n+1, header.GetRows(), err)
		}
		row, err := decode(&stored, stored.GetVersion())
		if err != nil {
			return err
		}
		b.put(row)
	}
	f.commit(b)
	return nil
}
