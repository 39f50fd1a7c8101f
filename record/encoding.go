package record

import (
	"bytes"
	"math"
	"reflect"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

// This file encodes and decodes events. Every connection and request makes an event. Most of these have a flat detail, which means that
// it holds only strings, numbers and booleans. Building a structpb.Struct for each, on the host and again on the leader, would be a large
// part of the cost of relaying traffic. So flat details are written and checked directly in Protobuf's encoding.

// These are the Protobuf field numbers of api.Event's detail, and of structpb's Struct and Value.
const (
	eventDetail                         = 7
	structFields, entryKey, entryValue  = 1, 1, 2
	valueNumber, valueString, valueBool = 2, 3, 4
)

// maxFlat bounds the bytes of a detail that encodeFlat handles. It is so far below maxDetail that encodeFlat need not check that limit.
const maxFlat = 64 << 10

// encodeDetail returns a detail as an encoded structpb.Struct, which is never nil.
func encodeDetail(detail Detail) []byte {
	if data, ok := encodeFlat(detail); ok {
		return data
	}
	converted, _ := ToStruct(detail)
	data, _ := proto.Marshal(converted) // Only text that isn't UTF-8 could fail, and ToStruct repairs that.
	return data
}

// encodeFlat is the fast path of encodeDetail. It reports false unless the detail is a flat, small struct of valid UTF-8.
func encodeFlat(detail Detail) (data []byte, ok bool) {
	if _, ok := detail.(freeform); ok {
		return nil, false
	}
	data, value, ok := make([]byte, 0, 512), make([]byte, 0, 128), true
	eachField(reflect.Indirect(reflect.ValueOf(detail)), func(key string, v reflect.Value) {
		v = reflect.Indirect(v)
		switch {
		case v.Kind() == reflect.String && len(data)+v.Len() <= maxFlat && utf8.ValidString(v.String()):
			value = appendField(value[:0], valueString, v.String())
		case v.CanInt():
			value = protowire.AppendFixed64(append(value[:0], tag(valueNumber, protowire.Fixed64Type)), math.Float64bits(float64(v.Int())))
		case v.Kind() == reflect.Bool:
			value = protowire.AppendVarint(append(value[:0], tag(valueBool, protowire.VarintType)), protowire.EncodeBool(v.Bool()))
		default:
			ok = false
			return
		}
		size := protowire.SizeTag(entryKey) + protowire.SizeBytes(len(key)) + protowire.SizeTag(entryValue) + protowire.SizeBytes(len(value))
		data = protowire.AppendVarint(append(data, tag(structFields, protowire.BytesType)), uint64(size))
		data = appendField(appendField(data, entryKey, key), entryValue, value)
	})
	return data, ok
}

func appendField[T string | []byte](data []byte, number protowire.Number, content T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(data, number, protowire.BytesType), uint64(len(content))), content...)
}

// decode decodes a stored event. If the whole event has more than wire.MaxItems nested messages and list entries, its detail is replaced
// with a note. Refusing such an event would stop its host's record for good, because the later events are chained to it.
func decode(encoded []byte) (*api.Event, error) {
	event := &api.Event{}
	if !wire.TooManyItems(encoded, event) {
		return event, proto.Unmarshal(encoded, event)
	}
	var others []byte
	for len(encoded) > 0 {
		number, _, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return event, protowire.ParseError(size)
		}
		if number != eventDetail {
			others = append(others, encoded[:size]...)
		}
		encoded = encoded[size:]
	}
	err := proto.Unmarshal(others, event)
	event.Detail = omitted("the detail is above the limit of 250,000 objects and entries of lists")
	return event, err
}

// decodeHeader is a faster decode for callers that don't need the event's detail. It skips the detail only when that is sure to be
// valid, so it refuses exactly the same events as decode does.
func decodeHeader(encoded []byte) (*api.Event, error) {
	for rest := encoded; len(rest) > 0; {
		if detail, after, ok := cutField(rest, eventDetail); ok && len(after) == 0 && isFlat(detail) {
			encoded = encoded[:len(encoded)-len(rest)]
			break
		}
		_, _, n := protowire.ConsumeField(rest)
		if n < 0 {
			break
		}
		rest = rest[n:]
	}
	return decode(encoded)
}

// isFlat reports whether an encoded detail has the exact form that encodeFlat writes, and so is sure to decode.
func isFlat(detail []byte) bool {
	for len(detail) > 0 {
		entry, rest, isEntry := cutField(detail, structFields)
		key, entry, hasKey := cutField(entry, entryKey)
		value, entry, hasValue := cutField(entry, entryValue)
		text, after, isText := cutField(value, valueString)
		plain := isText && len(after) == 0 && utf8.Valid(text) ||
			len(value) == 9 && value[0] == tag(valueNumber, protowire.Fixed64Type) ||
			len(value) == 2 && value[0] == tag(valueBool, protowire.VarintType) && value[1] <= 1
		if !isEntry || !hasKey || !hasValue || len(entry) > 0 || !utf8.Valid(key) || !plain {
			return false
		}
		detail = rest
	}
	return true
}

func tag(number protowire.Number, kind protowire.Type) byte {
	return byte(protowire.EncodeTag(number, kind))
}

// cutField splits off the start of data, if that is a length-delimited field with the given number.
func cutField(data []byte, number protowire.Number) (content, rest []byte, ok bool) {
	data, ok = bytes.CutPrefix(data, []byte{tag(number, protowire.BytesType)})
	content, n := protowire.ConsumeBytes(data)
	if !ok || n < 0 {
		return nil, nil, false
	}
	return content, data[n:], true
}
