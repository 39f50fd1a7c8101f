// Package apijson encodes API messages as JSON, for the holdco command on a user's machine and for the JSON API on servers. Keys
// are snake_case and in the order of the definition, every key is present, and counts are numbers. protojson can't write this
// form, since it quotes 64-bit integers, but it can read it.
package apijson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"reflect"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Marshal encodes a message, or a slice or a map with string keys that holds messages.
func Marshal(value any) ([]byte, error) {
	value = encodable(value)
	if o, ok := value.(object); ok { // encoding/json would check and copy the object's text once more.
		return o.MarshalJSON()
	}
	return encode(value)
}

func encode(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// encodable replaces each message within value by a value that encoding/json encodes in this package's form.
func encodable(value any) any {
	if m, ok := value.(proto.Message); ok {
		return message(m.ProtoReflect())
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = encodable(v.Index(i).Interface())
		}
		return items
	case reflect.Map:
		entries := map[string]any{}
		for key, item := range v.Seq2() {
			entries[key.String()] = encodable(item.Interface())
		}
		return entries
	}
	return value
}

func message(m protoreflect.Message) any {
	if !m.IsValid() {
		return nil
	}
	switch known := m.Interface().(type) {
	case *timestamppb.Timestamp:
		return known.AsTime()
	case *durationpb.Duration:
		return json.RawMessage(protojson.Format(known))
	case *structpb.Struct:
		return known.AsMap()
	}
	return object{m}
}

type object struct{ protoreflect.Message }

func (o object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	fields := o.Descriptor().Fields()
	for i := range fields.Len() {
		value, err := encode(o.field(fields.Get(i)))
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, `"`+fields.Get(i).Name()+`":`...), value...)
	}
	return append(out, '}'), nil
}

func (o object) field(f protoreflect.FieldDescriptor) any {
	value := o.Get(f)
	switch {
	case f.HasPresence() && !o.Has(f):
		return nil
	case f.IsMap():
		entries := map[string]any{}
		value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			entries[key.String()] = singleValue(f.MapValue(), item)
			return true
		})
		return entries
	case f.IsList():
		items := make([]any, value.List().Len())
		for i := range items {
			items[i] = singleValue(f, value.List().Get(i))
		}
		return items
	}
	return singleValue(f, value)
}

func singleValue(f protoreflect.FieldDescriptor, value protoreflect.Value) any {
	if f.Message() != nil {
		return message(value.Message())
	}
	if f.Kind() == protoreflect.BytesKind {
		return base64.StdEncoding.EncodeToString(value.Bytes())
	}
	return value.Interface()
}
