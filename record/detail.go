package record

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"holdco/api"
)

// maxDetail is the largest detail that an event may have, in bytes of JSON.
const maxDetail = 4 << 20

// Detail is the content of an event. Each kind of event that code both writes and reads is a struct that implements Detail.
//
// An event stores the struct as encoding/json would encode it. Every field needs a json tag, and omitzero is the only tag option
// allowed. To make a group of keys optional, embed a pointer to a struct: if the pointer is nil, none of its keys is stored.
type Detail interface {
	Kind() string
}

// Freeform returns a detail that has no struct. It is for a kind of event whose keys only people read.
func Freeform(kind string, fields map[string]any) Detail { return freeform{kind, fields} }

type freeform struct {
	kind   string
	fields map[string]any
}

func (f freeform) Kind() string { return f.kind }

// ToStruct returns a detail as an event holds it, and its size in JSON. Text that is not UTF-8 is repaired. A detail that is
// too large is replaced with a note that says so.
func ToStruct(detail Detail) (_ *structpb.Struct, size int) {
	var value any = detail
	if f, ok := detail.(freeform); ok {
		value = f.fields
	}
	text, err := json.Marshal(value)
	if err == nil && len(text) > maxDetail {
		err = fmt.Errorf("the detail has %d bytes, above the limit of %d", len(text), maxDetail)
	}
	out := &structpb.Struct{}
	if err == nil {
		err = out.UnmarshalJSON(text)
	}
	if err != nil {
		return omitted(err.Error()), len(text)
	}
	return out, len(text)
}

// omitted returns the note that takes the place of a detail which can't be kept.
func omitted(reason string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"omitted": structpb.NewStringValue(reason)}}
}

// Read returns an event's detail as the struct T. The caller checks the event's kind. A key that is absent or has another
// type reads as zero, since a record holds the events of every release. No pointer in the result is nil.
func Read[T any](event *api.Event) (detail T) {
	readStruct(reflect.ValueOf(&detail).Elem(), event.GetDetail())
	return detail
}

func readStruct(to reflect.Value, from *structpb.Struct) {
	for _, f := range fieldsOf(to.Type()) {
		value := to.Field(f.index)
		if value.Kind() == reflect.Pointer {
			value.Set(reflect.New(value.Type().Elem()))
			value = value.Elem()
		}
		if f.embedded {
			readStruct(value, from)
		} else if stored := from.GetFields()[f.key]; stored != nil {
			readValue(value, stored)
		}
	}
}

func readValue(to reflect.Value, from *structpb.Value) {
	switch kind := to.Kind(); {
	case kind == reflect.String:
		to.SetString(from.GetStringValue())
	case kind == reflect.Bool:
		to.SetBool(from.GetBoolValue())
	case to.CanInt():
		to.SetInt(int64(from.GetNumberValue()))
	case to.CanUint():
		to.SetUint(uint64(from.GetNumberValue()))
	case to.CanFloat():
		to.SetFloat(from.GetNumberValue())
	case kind == reflect.Slice:
		items := from.GetListValue().GetValues()
		to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
		for i, item := range items {
			readValue(to.Index(i), item)
		}
	case kind == reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for key, stored := range from.GetStructValue().GetFields() {
			item := reflect.New(to.Type().Elem()).Elem()
			readValue(item, stored)
			to.SetMapIndex(reflect.ValueOf(key), item)
		}
	case to.Type() == reflect.TypeFor[time.Time]():
		parsed, _ := time.Parse(time.RFC3339Nano, from.GetStringValue())
		to.Set(reflect.ValueOf(parsed))
	default:
		readStruct(to, from.GetStructValue())
	}
}

type field struct {
	index              int
	key                string
	omitZero, embedded bool
}

// fieldCache maps a reflect.Type to its []field.
var fieldCache sync.Map

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		if key, option, _ := strings.Cut(f.Tag.Get("json"), ","); key != "-" {
			fields = append(fields, field{f.Index[0], key, option == "omitzero", f.Anonymous})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// eachField calls visit for each key that a detail's struct would be stored with.
func eachField(detail reflect.Value, visit func(key string, value reflect.Value)) {
	for _, f := range fieldsOf(detail.Type()) {
		switch value := detail.Field(f.index); {
		case f.embedded:
			if group := reflect.Indirect(value); group.IsValid() {
				eachField(group, visit)
			}
		case !f.omitZero || !value.IsZero():
			visit(f.key, value)
		}
	}
}
