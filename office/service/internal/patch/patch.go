// Package patch finds how one Protobuf message differs from another, and makes the one from the other again. Servers use it to store only
// what a fork changes. A patch is a message of the same type, so the blob collector finds the blobs that it refers to.
package patch

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/office/internal/officerpc"
)

// Diff returns the paths at which m differs from base, and a message that has only m's values at those paths.
func Diff[M proto.Message](base, m M) (values M, paths []*officerpc.FieldPath) {
	values = proto.CloneOf(m)
	return values, dropEqual(base.ProtoReflect(), values.ProtoReflect(), nil)
}

// dropEqual clears each part of m that base has too, and returns the paths of the parts that differ. at is the path of m.
func dropEqual(base, m protoreflect.Message, at []int32) (paths []*officerpc.FieldPath) {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		here := append(slices.Clip(at), int32(field.Number()))
		switch {
		case base.Has(field) == m.Has(field) && base.Get(field).Equal(m.Get(field)):
			m.Clear(field)
		case !base.Has(field) || !m.Has(field) || field.IsList() || field.Message() == nil || field.IsMap() && field.MapKey().Kind() != protoreflect.StringKind:
			paths = append(paths, &officerpc.FieldPath{Fields: here})
		case field.IsMap():
			was, is := base.Get(field).Map(), m.Mutable(field).Map()
			for _, key := range dropEqualEntries(was, is) {
				path, entry := &officerpc.FieldPath{Fields: here, Key: &key}, protoreflect.ValueOfString(key).MapKey()
				if field.MapValue().Kind() == protoreflect.StringKind && was.Has(entry) && is.Has(entry) { // A prompt is long, and seldom changes much.
					path.Text = compress(is.Get(entry).String(), was.Get(entry).String())
					is.Clear(entry)
				}
				paths = append(paths, path)
			}
		default:
			paths = append(paths, dropEqual(base.Get(field).Message(), m.Mutable(field).Message(), here)...)
		}
	}
	return paths
}

func dropEqualEntries(base, m protoreflect.Map) (differing []string) {
	for key := range m.Range {
		if !base.Has(key) {
			differing = append(differing, key.String())
		}
	}
	for key, value := range base.Range {
		if m.Has(key) && value.Equal(m.Get(key)) {
			m.Clear(key)
		} else {
			differing = append(differing, key.String())
		}
	}
	slices.Sort(differing)
	return differing
}

// Apply returns the message of which Diff gave values and paths. The caller must not change it, since it shares parts with values.
func Apply[M proto.Message](base, values M, paths []*officerpc.FieldPath) M {
	m := base.ProtoReflect().New()
	proto.Merge(m.Interface(), base)
	for _, path := range paths {
		copyPath(m, values.ProtoReflect(), path.GetFields(), path)
	}
	return m.Interface().(M)
}

func copyPath(to, from protoreflect.Message, numbers []int32, path *officerpc.FieldPath) {
	if len(numbers) == 0 {
		return
	}
	switch field := to.Descriptor().Fields().ByNumber(protoreflect.FieldNumber(numbers[0])); {
	case field == nil: // A later release has added the field, and this one doesn't read it.
	case len(numbers) > 1:
		copyPath(to.Mutable(field).Message(), from.Get(field).Message(), numbers[1:], path)
	case path.Key != nil:
		switch entries, entry := to.Mutable(field).Map(), protoreflect.ValueOfString(path.GetKey()).MapKey(); {
		case len(path.GetText()) > 0:
			entries.Set(entry, protoreflect.ValueOfString(decompress(path.GetText(), entries.Get(entry).String())))
		case from.Get(field).Map().Has(entry):
			entries.Set(entry, from.Get(field).Map().Get(entry))
		default:
			entries.Clear(entry)
		}
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}

// Pack returns a message in a compressed form, in which the blob collector finds no blob.
func Pack(m proto.Message) []byte {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m) // m was stored as a row, so it can be marshalled.
	return compress(string(data), "")
}

// Unpack reads into m what Pack returned.
func Unpack[M proto.Message](packed []byte, m M) M {
	_ = proto.Unmarshal([]byte(decompress(packed, "")), m) // packed is from Pack, so it is well formed.
	return m
}

// compress returns text in a form that is short if text is much like similar. Nothing can fail, since it writes to memory.
func compress(text, similar string) []byte {
	var out bytes.Buffer
	w, _ := flate.NewWriterDict(&out, flate.DefaultCompression, []byte(similar))
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.Bytes()
}

func decompress(data []byte, similar string) string {
	text, _ := io.ReadAll(flate.NewReaderDict(bytes.NewReader(data), []byte(similar))) // data is from compress, so it is well formed.
	return string(text)
}

// Inflate returns at most limit bytes of what Pack or a path's text holds, so that a caller can measure what it does not trust. Where a
// text repeats the text that it replaces, the result has zeros.
func Inflate(data []byte, limit int64) []byte {
	const window = 32 << 10
	inflated, _ := io.ReadAll(io.LimitReader(flate.NewReaderDict(bytes.NewReader(data), make([]byte, window)), limit)) // decompress stops at an error too.
	return inflated
}
