package fsm

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"holdco/internal/wire"
)

// Snapshot captures the current state. Later entries are applied while the snapshot is being written.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) { return f.View(), nil }

// Release and Persist make a view a raft.FSMSnapshot.
func (*View) Release() {}

func (v *View) Persist(sink raft.SnapshotSink) error {
	if err := v.WriteSnapshot(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// WriteSnapshot writes the view in the form that FSM.Restore reads.
func (v *View) WriteSnapshot(to io.Writer) error {
	rows := v.All()
	w := bufio.NewWriter(to)
	header := &wire.SnapshotHeader{Format: format, Index: v.Index, Rows: uint64(len(rows))}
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

// Restore replaces the state with a snapshot's. If any part of the snapshot can't be read, the state stays as it was.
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

// Pack encodes rows as an archive, to be stored in a blob outside the FSM.
func Pack(rows []*Row) ([]byte, error) {
	archive := &wire.Shelved{Format: format}
	for _, row := range rows {
		stored, err := encode(row)
		if err != nil {
			return nil, err
		}
		archive.Rows = append(archive.Rows, stored)
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(archive)
}

// IsNewer reports whether an archive has a format from a later release.
func IsNewer(archive *wire.Shelved) bool { return archive.GetFormat() > format }

// Unpack returns a view that holds only the rows of an archive from Pack.
func Unpack(data []byte) (*View, error) {
	var archive wire.Shelved
	if err := proto.Unmarshal(data, &archive); err != nil {
		return nil, err
	}
	if err := checkFormat(archive.GetFormat()); err != nil {
		return nil, err
	}
	f, b := New(), &batch{state: state{table: newTable()}}
	for _, stored := range archive.GetRows() {
		row, err := decode(stored, stored.GetVersion())
		if err != nil {
			return nil, err
		}
		b.put(row)
	}
	f.commit(b)
	return f.View(), nil
}
