package wire

import (
	"bytes"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"holdco/api"
)

// Each connection and request has an event whose detail is flat: only text, numbers and truths. Building a
// Struct for it, on the host and again on the leader, would be a large part of what relaying costs.

// The numbers of the fields that are written and read here without their messages.
const (
	eventDetail                          = 7
	structFields, entryKey, entryValue   = 1, 1, 2
	valueNumber, valueString, valueTruth = 2, 3, 4
)

// maxFlat keeps a flat detail far below the record's limit, however JSON would spell it.
const maxFlat = 64 << 10

// FlatDetail encodes detail as a Struct, if it is flat and small.
func FlatDetail(detail map[string]any) (data []byte, ok bool) {
	data, value := make([]byte, 0, 512), make([]byte, 0, 128)
	number := func(n float64) []byte {
		return protowire.AppendFixed64(protowire.AppendTag(value[:0], valueNumber, protowire.Fixed64Type), math.Float64bits(n))
	}
	for key, v := range detail {
		switch v := v.(type) {
		case string:
			if len(v) > maxFlat || !utf8.ValidString(v) {
				return nil, false
			}
			value = appendField(value[:0], valueString, v)
		case int:
			value = number(float64(v))
		case int64:
			value = number(float64(v))
		case bool:
			value = protowire.AppendVarint(protowire.AppendTag(value[:0], valueTruth, protowire.VarintType), protowire.EncodeBool(v))
		default:
			return nil, false
		}
		size := protowire.SizeTag(entryKey) + protowire.SizeBytes(len(key)) + protowire.SizeTag(entryValue) + protowire.SizeBytes(len(value))
		if len(data)+size > maxFlat || !utf8.ValidString(key) {
			return nil, false
		}
		data = protowire.AppendVarint(protowire.AppendTag(data, structFields, protowire.BytesType), uint64(size))
		data = appendField(appendField(data, entryKey, key), entryValue, value)
	}
	return data, true
}

func appendField[T string | []byte](data []byte, number protowire.Number, content T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(data, number, protowire.BytesType), uint64(len(content))), content...)
}

// WithDetail adds an encoded Struct to an encoded event.
func WithDetail(event, detail []byte) []byte { return appendField(event, eventDetail, detail) }

// Envelope fails for just those events that DecodeEvent fails for, but may leave out the detail.
func Envelope(encoded []byte) (*api.Event, error) {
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
	return DecodeEvent(encoded)
}

// isFlat holds only for what FlatDetail could have written.
func isFlat(detail []byte) bool {
	for len(detail) > 0 {
		entry, rest, isEntry := cutField(detail, structFields)
		key, entry, hasKey := cutField(entry, entryKey)
		value, entry, hasValue := cutField(entry, entryValue)
		text, after, isText := cutField(value, valueString)
		plain := isText && len(after) == 0 && utf8.Valid(text) ||
			len(value) == 9 && value[0] == tag(valueNumber, protowire.Fixed64Type) ||
			len(value) == 2 && value[0] == tag(valueTruth, protowire.VarintType) && value[1] <= 1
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

// cutField takes from the start of data a field that has a length.
func cutField(data []byte, number protowire.Number) (content, rest []byte, ok bool) {
	data, ok = bytes.CutPrefix(data, []byte{tag(number, protowire.BytesType)})
	content, n := protowire.ConsumeBytes(data)
	if !ok || n < 0 {
		return nil, nil, false
	}
	return content, data[n:], true
}
