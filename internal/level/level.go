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
	return findField(m.ProtoReflect(), func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool { return isNew(field) })
}

// Unstorable returns the name of the part of a row that a server of the first release could not store safely, or "". Such a server
// would panic on a new kind of row, and would delete a blob that only a new field refers to. It keeps any other new field without
// reading it.
func Unstorable(row proto.Message) string {
	if _, known := firstMessages()[proto.MessageName(row)]; !known {
		return string(proto.MessageName(row))
	}
	isDigest := func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		return field.FullName() == "holdco.v1.Blob.digest"
	}
	return findField(row.ProtoReflect(), func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		return isNew(field) && findWithin(field, value, isDigest) != ""
	})
}

type fieldTest func(protoreflect.FieldDescriptor, protoreflect.Value) bool

// findField returns the name of a field that is set in m, at any depth, and that passes the test.
func findField(m protoreflect.Message, test fieldTest) (found string) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if test(field, value) {
			found = string(field.Name())
		} else {
			found = findWithin(field, value, test)
		}
		return found == ""
	})
	return found
}

// findWithin is findField for the messages that a field holds.
func findWithin(field protoreflect.FieldDescriptor, value protoreflect.Value, test fieldTest) (found string) {
	switch {
	case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
			found = findField(item.Message(), test)
			return found == ""
		})
	case field.IsList():
		for i := 0; i < value.List().Len() && found == ""; i++ {
			found = findField(value.List().Get(i).Message(), test)
		}
	default:
		found = findField(value.Message(), test)
	}
	return found
}

// NoReport is the error text for a sweep's report while the leader runs the first release. That release would not notice the runs
// during which the cluster was upgraded.
const NoReport = "the leader runs an older release, and would score runs that met both releases; " +
	"upgrade the servers that `holdco status` names, and ask for the report again"
