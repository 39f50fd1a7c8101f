package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// This file bounds the memory that decoding a message can take.

// MaxItems bounds the number of nested messages and list entries in a request or an event. A limit on bytes is not enough, because
// an empty message takes two bytes to send and hundreds to hold in memory.
const MaxItems = 250_000

// TooManyItems reports whether an encoded message has more than MaxItems items, without decoding it. like gives the message's type.
func TooManyItems(data []byte, like proto.Message) bool {
	return len(data) > MaxItems && CountItems(data, like, MaxItems) > MaxItems
}

// CountItems counts the items of an encoded message, without decoding it. It stops counting once it has passed limit.
func CountItems(data []byte, like proto.Message, limit int) int {
	return countItems(data, like.ProtoReflect().Descriptor(), limit, 0)
}

// countItems counts the items of an encoded message. It stops where proto.Unmarshal would fail.
func countItems(data []byte, message protoreflect.MessageDescriptor, limit, depth int) (items int) {
	for len(data) > 0 && items <= limit && depth <= protowire.DefaultRecursionLimit {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			break
		}
		size := protowire.ConsumeFieldValue(number, wireType, data[tagSize:])
		if size < 0 {
			break
		}
		switch field := message.Fields().ByNumber(number); {
		case field == nil:
		case field.Message() != nil && wireType == protowire.BytesType:
			content, _ := protowire.ConsumeBytes(data[tagSize:])
			items += 1 + countItems(content, field.Message(), limit, depth+1)
		case field.IsPacked():
			items += size // The size in bytes is an upper bound on the count, since a packed number can be as short as one byte.
		case field.IsList():
			items++
		}
		data = data[tagSize+size:]
	}
	return items
}
