package office

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// AtStart returns a firm as it was before its first turn, by founding it again in memory. For a fork, that is the start of the firm
// that it descends from.
func AtStart(s State) (State, error) {
	start := &memoryState{State: s}
	result, err := Apply(start, Kickoff{Spec: Spec(s)}, Founded(s).AsTime())
	start.rows = result.Changes
	return start, err
}

// memoryState is a State that has rows of its own, and takes only the operator's settings from another State.
type memoryState struct {
	State
	// rows is sorted by kind, and then by key.
	rows []Change
}

func (m *memoryState) Get(kind protoreflect.FullName, key string) proto.Message {
	at, found := slices.BinarySearchFunc(m.rows, key, func(row Change, key string) int {
		if order := strings.Compare(string(proto.MessageName(row.Value)), string(kind)); order != 0 {
			return order
		}
		return strings.Compare(row.Key, key)
	})
	if !found {
		return nil
	}
	return m.rows[at].Value
}

func (m *memoryState) List(kind protoreflect.FullName) (list []proto.Message) {
	for _, row := range m.rows {
		if proto.MessageName(row.Value) == kind {
			list = append(list, row.Value)
		}
	}
	return list
}
