// Package level tells what nodes of an earlier release can handle, for as long as they run in a cluster with this release.
// Servers, agents and the `holdco` command all use it.
//
// Each node reports its release's level. The first release reports none, which counts as 0. Protobuf skips a field that it does
// not know, so an older node would accept a new setting and silently ignore it. This package recognizes new fields by a list of
// the fields that the first release has, so that no new field can be overlooked.
package level

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Current is this release's level.
const Current = 1

// FirstRelease is the version that is shown for a node that reports none.
const FirstRelease = "first"

// firstList has a line for each of the first release's messages: its name, and the numbers of its fields.
//
//go:embed first.txt
var firstList string

var firstMessages = sync.OnceValue(func() map[protoreflect.FullName]string {
	messages := map[protoreflect.FullName]string{}
	for line := range strings.Lines(firstList) {
		name, numbers, _ := strings.Cut(strings.TrimSpace(line), " ")
		messages[protoreflect.FullName(name)] = " " + numbers + " "
	}
	return messages
})

func isNew(field protoreflect.FieldDescriptor) bool {
	owner := field.ContainingMessage().FullName()
	return strings.HasPrefix(string(owner), "holdco.") && !strings.Contains(firstMessages()[owner], " "+strconv.Itoa(int(field.Number()))+" ")
}

// NewField returns the name of a field that is set in m, at any depth, and that the first release lacks. It returns "" if there is
// none.
func NewField(m proto.Message) string {
	return findNewField(m, func(protoreflect.FieldDescriptor) bool { return true })
}

// Unstorable returns the name of the part of a row that a server of the first release could not store safely, or "". Such a server
// would panic on a new kind of row, and would delete a blob that only a new field refers to. It keeps any other new field without
// reading it.
func Unstorable(row proto.Message) string {
	if _, known := firstMessages()[proto.MessageName(row)]; !known {
		return string(proto.MessageName(row))
	}
	return findNewField(row, func(field protoreflect.FieldDescriptor) bool { return field.FullName() == "holdco.v1.Blob.digest" })
}

// findNewField searches m, at any depth, for a set field that passes test, and that is either new or nested in a new field. It returns
// the new field's name, or "". A field is new if the first release lacks it.
func findNewField(m proto.Message, test func(protoreflect.FieldDescriptor) bool) (found string) {
	// The callback returns only Terminate, which Range does not treat as an error.
	_ = protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		if field := at.Path.Index(-1).FieldDescriptor(); field == nil || !test(field) {
			return nil
		}
		for _, step := range at.Path {
			if field := step.FieldDescriptor(); field != nil && isNew(field) {
				found = string(field.Name())
				return protorange.Terminate
			}
		}
		return nil
	})
	return found
}

// NoReport is the error text with which a sweep's report is refused during an upgrade, while the leader runs the first release. A run
// that used both releases must not be scored, and such a leader would score it.
const NoReport = "the leader runs an older release, and would score runs that met both releases; " +
	"upgrade the servers that `holdco status` names, and ask for the report again"
