package yamlfile

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// decode stores n in v. It replaces the YAML library's decoder so that errors name the file's keys and lines, and so that text
// stays as written: in a string field, "no" and "1.10" are not a boolean and a number.
func (f *File) decode(n *yaml.Node, v reflect.Value, key string) *Error {
	if isEmpty(n) {
		// A list whose entries are all commented out becomes an empty slice, which callers may treat differently from nil.
		if v.Kind() == reflect.Slice && v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		return nil
	}
	if v.Kind() == reflect.Pointer {
		allocate(v)
		return f.decode(n, v.Elem(), key)
	}
	switch target := v.Addr().Interface().(type) {
	case *Value:
		*target = Value{n, f.name}
		return nil
	case encoding.TextUnmarshaler:
		return f.decodeScalar(n, v, key)
	case switchable:
		return f.decodeSwitch(n, v, key, target)
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Map:
		return f.decodeKeys(n, v, key)
	case reflect.Slice:
		return f.decodeList(n, v, key)
	case reflect.Interface:
		return f.decodeAny(n, v, key)
	}
	return f.decodeScalar(n, v, key)
}

// allocate gives a nil pointer a zero value to point to, and leaves any other value alone.
func allocate(v reflect.Value) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
}

func badValue(line int, key, format string, a ...any) *Error {
	return errorAt(line, "%s", Fieldf(key, format, a...))
}

func (f *File) decodeList(n *yaml.Node, v reflect.Value, key string) *Error {
	if list, ok := v.Interface().(Identified); ok && namesItems(n) {
		if f.overrideFile == "" {
			return badValue(n.Line, key, "is a list, and not keys with values; start each entry with `- name: NAME`")
		}
		return f.decodeByID(n, v, key, list.IDs())
	}
	if v.Len() > 0 { // An override replaces the list, so what was known of the old items' keys no longer holds.
		maps.DeleteFunc(f.keys, func(old string, _ location) bool { return strings.HasPrefix(old, key+".") })
	}
	list := items(n)
	v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
	for i, item := range list {
		if isEmpty(item) && v.Index(i).Kind() != reflect.Interface {
			return badValue(item.Line, key, "an entry of the list is empty; fill it in or remove it")
		}
		itemKey := join(key, strconv.Itoa(i))
		f.keys[itemKey] = location{line: item.Line, file: f.overrideFile}
		if err := f.decode(item, v.Index(i), itemKey); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) decodeKeys(n *yaml.Node, v reflect.Value, key string) *Error {
	if n.Kind != yaml.MappingNode {
		return badValue(n.Line, key, `expected keys with values ("key: value"), not %s`, describe(n))
	}
	if v.Kind() == reflect.Map && v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for pair := range slices.Chunk(n.Content, 2) {
		name, value := pair[0], pair[1]
		child := join(key, name.Value)
		f.keys[child] = location{line: name.Line, empty: isEmpty(value), file: f.overrideFile}
		var err *Error
		if v.Kind() == reflect.Map {
			err = f.decodeEntry(name, value, v, child)
		} else if index, ok := f.fieldsOf(v.Type())[name.Value]; ok {
			outer := f.verbatim
			f.verbatim = outer || hasOption(v.Type().FieldByIndex(index), "verbatim")
			err = f.decode(value, v.FieldByIndex(index), child)
			f.verbatim = outer
		} else {
			err = unknownKey(name, key, slices.Sorted(maps.Keys(f.fieldsOf(v.Type()))))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *File) decodeEntry(name, value *yaml.Node, m reflect.Value, key string) *Error {
	k, v := reflect.New(m.Type().Key()).Elem(), reflect.New(m.Type().Elem()).Elem()
	if err := f.decodeScalar(name, k, key); err != nil {
		return err
	}
	if earlier := m.MapIndex(k); earlier.IsValid() && f.overrideFile != "" {
		v.Set(earlier)
	}
	allocate(v) // an entry with no value is still an entry
	err := f.decode(value, v, key)
	m.SetMapIndex(k, v)
	return err
}

func unknownKey(name *yaml.Node, parent string, valid []string) *Error {
	what := "unknown key " + Quote(name.Value)
	if parent != "" {
		what += " in " + parent
	}
	if before, _, ok := strings.Cut(name.Value, ":"); ok && slices.Contains(valid, before) {
		return errorAt(name.Line, "%s; put a space after the colon", what)
	}
	if word, ok := Nearest(name.Value, valid); ok {
		return errorAt(name.Line, "%s; did you mean %q?", what, word)
	}
	return errorAt(name.Line, "%s; use %s", what, Choices(valid))
}

// fieldsOf returns, for each key that the struct type t takes, the index of the field that the key is decoded into. It caches its
// results, since a file may have 50,000 values of one type.
func (f *File) fieldsOf(t reflect.Type) map[string][]int {
	if fields := f.fields[t]; fields != nil {
		return fields
	}
	fields := map[string][]int{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if hasOption(field, "inline") {
			for name, index := range f.fieldsOf(field.Type) {
				if fields[name] == nil { // the outer field wins, as in Go
					fields[name] = slices.Concat(field.Index, index)
				}
			}
		} else if name != "" && name != "-" && field.IsExported() {
			fields[name] = field.Index
		}
	}
	f.fields[t] = fields
	return fields
}

// KeysOf returns the keys that the struct type T takes, in order.
func KeysOf[T any]() []string {
	f := File{fields: map[reflect.Type]map[string][]int{}}
	return slices.Sorted(maps.Keys(f.fieldsOf(reflect.TypeFor[T]())))
}

func hasOption(field reflect.StructField, option string) bool {
	return slices.Contains(strings.Split(field.Tag.Get("yaml"), ",")[1:], option)
}

// decodeAny decodes into a field of type any, using only types that encoding/json can marshal.
func (f *File) decodeAny(n *yaml.Node, v reflect.Value, key string) *Error {
	t := reflect.TypeFor[string]()
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		t = reflect.TypeFor[map[string]any]()
	case n.Kind == yaml.SequenceNode:
		t = reflect.TypeFor[[]any]()
	case tag == "!!bool":
		t = reflect.TypeFor[bool]()
	case tag == "!!int" || tag == "!!float":
		if _, err := strconv.ParseInt(strings.ReplaceAll(n.Value, "_", ""), 10, 64); err == nil {
			t = reflect.TypeFor[int64]()
		} else if _, ok := parseNumber(n.Value); ok {
			t = reflect.TypeFor[float64]()
		}
	}
	value := reflect.New(t).Elem()
	err := f.decode(n, value, key)
	v.Set(value)
	return err
}

func (f *File) decodeScalar(n *yaml.Node, v reflect.Value, key string) *Error {
	if n.Kind != yaml.ScalarNode {
		return badValue(n.Line, key, "expected one value, not %s", describe(n))
	}
	text := n.Value
	// A YAML block scalar ("|" or ">") ends in a line break, perhaps after invisible spaces. Both are trimmed from a one-line value,
	// such as a name or a pattern.
	if line := strings.TrimSpace(text); n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && !f.verbatim && !strings.Contains(line, "\n") {
		text = line
	}
	if err := setScalar(v, text); err != nil {
		return badValue(n.Line, key, "%v", err)
	}
	return nil
}

func setScalar(v reflect.Value, text string) error {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		if target.UnmarshalText([]byte(strings.Replace(text, " ", "T", 1))) != nil {
			return fmt.Errorf("%s is not a time with its zone; write it like 2030-01-31T17:00:00Z", Quote(text))
		}
		return nil
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		word := strings.ToLower(text)
		v.SetBool(word == "true" || word == "yes" || word == "on")
		if !v.Bool() && word != "false" && word != "no" && word != "off" {
			return fmt.Errorf("%s is not true or false", Quote(text))
		}
	case v.CanFloat():
		value, ok := Number(text)
		if !ok {
			return fmt.Errorf("%s is not a number; write it like 2 or 0.5", Quote(text))
		}
		v.SetFloat(value)
	case v.CanInt():
		n, err := parseWhole(text)
		if err != nil {
			return err
		}
		if v.OverflowInt(n) {
			return outOfRange(text)
		}
		v.SetInt(n)
	default:
		return fmt.Errorf("%s can't be given here", Quote(text))
	}
	return nil
}
