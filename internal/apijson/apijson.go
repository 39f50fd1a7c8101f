// Package apijson encodes API messages as JSON, for the holdco command on a user's machine and for the JSON API on servers. Keys
// are snake_case and in the order of the definition, every key is present, and counts are numbers. protojson can't write this
// form, since it quotes 64-bit integers, but it can read it.
package apijson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Marshal encodes a message, or a slice or a map with string keys that holds messages.
func Marshal(value any) ([]byte, error) {
	w := &writer{}
	w.encoder = json.NewEncoder(w)
	w.encoder.SetEscapeHTML(false)
	w.value(value)
	return w.Bytes(), w.err
}

// writer writes the brackets and keys itself, and leaves all else to encoding/json. If each message were a json.Marshaler, its text would
// be parsed and copied again at each level of nesting.
type writer struct {
	bytes.Buffer
	encoder *json.Encoder
	err     error
}

// plain writes a value that holds no message.
func (w *writer) plain(value any) {
	if err := w.encoder.Encode(value); err != nil {
		w.err = err
		return
	}
	w.Truncate(w.Len() - 1) // Encode ends with a newline.
}

func (w *writer) list(length int, item func(i int)) {
	w.WriteByte('[')
	for i := range length {
		if i > 0 {
			w.WriteByte(',')
		}
		item(i)
	}
	w.WriteByte(']')
}

// writeMap writes an object whose keys are sorted.
func writeMap[T any](w *writer, entries map[string]T, item func(T)) {
	keys := slices.AppendSeq(make([]string, 0, len(entries)), maps.Keys(entries))
	slices.Sort(keys)
	w.WriteByte('{')
	for i, key := range keys {
		if i > 0 {
			w.WriteByte(',')
		}
		w.text(key)
		w.WriteByte(':')
		item(entries[key])
	}
	w.WriteByte('}')
}

func (w *writer) text(s string) {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		w.plain(s)
		return
	}
	w.WriteByte('"')
	w.WriteString(s)
	w.WriteByte('"')
}

func (w *writer) value(value any) {
	if m, ok := value.(proto.Message); ok {
		w.message(m.ProtoReflect())
		return
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice:
		w.list(v.Len(), func(i int) { w.value(v.Index(i).Interface()) })
	case reflect.Map:
		entries := map[string]any{}
		for key, item := range v.Seq2() {
			entries[key.String()] = item.Interface()
		}
		writeMap(w, entries, w.value)
	default:
		w.plain(value)
	}
}

func (w *writer) message(m protoreflect.Message) {
	if !m.IsValid() {
		w.WriteString("null")
		return
	}
	switch known := m.Interface().(type) {
	case *timestamppb.Timestamp:
		w.plain(known.AsTime())
	case *durationpb.Duration:
		w.plain(json.RawMessage(protojson.Format(known)))
	case *structpb.Struct:
		writeMap(w, known.GetFields(), w.structValue)
	default:
		w.WriteByte('{')
		fields := m.Descriptor().Fields()
		for i := range fields.Len() {
			if i > 0 {
				w.WriteByte(',')
			}
			w.text(string(fields.Get(i).Name()))
			w.WriteByte(':')
			w.field(m, fields.Get(i))
		}
		w.WriteByte('}')
	}
}

func (w *writer) structValue(v *structpb.Value) {
	if text, ok := v.GetKind().(*structpb.Value_StringValue); ok {
		w.text(text.StringValue)
	} else {
		w.plain(v.AsInterface())
	}
}

func (w *writer) field(m protoreflect.Message, f protoreflect.FieldDescriptor) {
	value := m.Get(f)
	switch {
	case f.HasPresence() && !m.Has(f):
		w.WriteString("null")
	case f.IsMap():
		entries := map[string]protoreflect.Value{}
		value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			entries[key.String()] = item
			return true
		})
		writeMap(w, entries, func(item protoreflect.Value) { w.single(f.MapValue(), item) })
	case f.IsList():
		w.list(value.List().Len(), func(i int) { w.single(f, value.List().Get(i)) })
	default:
		w.single(f, value)
	}
}

func (w *writer) single(f protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch f.Kind() {
	case protoreflect.MessageKind:
		w.message(value.Message())
	case protoreflect.StringKind:
		w.text(value.String())
	case protoreflect.BytesKind:
		w.text(base64.StdEncoding.EncodeToString(value.Bytes()))
	default:
		w.plain(value.Interface())
	}
}
