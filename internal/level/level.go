// Package level says what the nodes of an earlier release can carry, for while they run beside this one.
//
// Each node reports the level of its release, and the first release, which reports none, has 0. Protobuf passes
// over a field that it does not know, so such a node would take a new setting and ignore it in silence. This package
// finds new fields by a list of those that the first release has, so that none can be forgotten.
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

// FirstRelease stands for the version of a node that tells none.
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

// NewField names a field that is set in m, at any depth, and that the first release lacks. It returns "" if there is none.
func NewField(m proto.Message) string {
	return findField(m.ProtoReflect(), func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool { return isNew(field) })
}

// Unstorable names what a server of the first release could not keep of a row, or returns "". It would panic at a
// new kind of row, and delete a blob that only a new field refers to. Any other new field it keeps unread.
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

// findField names a field that is set in m, at any depth, and that passes the test.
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
