package fsm

import (
	"io"

	"google.golang.org/protobuf/proto"

	"holdco/internal/wire"
)

// WriteSnapshot writes the view in the form that FSM.Restore reads.
func (v *View) WriteSnapshot(w io.Writer) error { return snapshot{v}.write(w) }

// Pack encodes rows to be kept outside the FSM.
func Pack(rows []*Row) ([]byte, error) {
	shelved := &wire.Shelved{Format: format}
	for _, row := range rows {
		stored, err := encode(row)
		if err != nil {
			return nil, err
		}
		shelved.Rows = append(shelved.Rows, stored)
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(shelved)
}

// Unpack returns a view of nothing but the rows that Pack encoded.
func Unpack(data []byte) (*View, error) {
	var shelved wire.Shelved
	if err := proto.Unmarshal(data, &shelved); err != nil {
		return nil, err
	}
	if err := checkFormat(shelved.GetFormat()); err != nil {
		return nil, err
	}
	f, b := New(), &batch{state: state{table: newTable()}}
	for _, stored := range shelved.GetRows() {
		row, err := decode(stored, stored.GetVersion())
		if err != nil {
			return nil, err
		}
		b.put(row)
	}
	f.commit(b)
	return f.View(), nil
}
