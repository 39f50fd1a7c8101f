package fsm

import (
	"google.golang.org/protobuf/proto"

	"holdco/internal/wire"
)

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
