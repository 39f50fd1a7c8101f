package record

import (
	"encoding/json"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// The numbers of the fields that are written here without their messages.
const (
	eventDetail                          = 7
	structFields, entryKey, entryValue   = 1, 1, 2
	valueNumber, valueString, valueTruth = 2, 3, 4
)

// maxFlat keeps a flat detail far below maxDetail, however JSON would spell it.
const maxFlat = 64 << 10

// encodeDetail returns a Struct in Protobuf's encoding.
func encodeDetail(detail map[string]any) []byte {
	data, ok := encodeFlat(detail)
	if !ok {
		data, _ = proto.Marshal(toStruct(detail)) // only text that isn't UTF-8 could fail
	}
	return data
}

// encodeFlat gives what toStruct would, for a detail of only text, whole numbers and truths. Each connection
// and request has such a record, and toStruct would take a large part of its time.
func encodeFlat(detail map[string]any) (data []byte, ok bool) {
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

// toStruct goes by way of JSON, which takes any slice and mends text that is not UTF-8.
func toStruct(detail map[string]any) *structpb.Struct {
	out := &structpb.Struct{}
	text, err := json.Marshal(detail)
	if err == nil && len(text) > maxDetail {
		err = fmt.Errorf("the detail has %d bytes, above the limit of %d", len(text), maxDetail)
	}
	if err == nil && detail != nil {
		err = out.UnmarshalJSON(text)
	}
	if err != nil {
		out.Fields = map[string]*structpb.Value{"omitted": structpb.NewStringValue(err.Error())}
	}
	return out
}
