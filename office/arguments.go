package office

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
)

// A tool's arguments are a struct, whose tags give both the schema and the checks:
//
//	json        the argument's name; without omitempty, the argument is required
//	jsonschema  the description
//	enum        the valid words
//	max         the most characters
//	form        "text" may have several lines, and "path" is left as it is; any other string is one line.
//	            "drive" is a path on the drive, "people" a list that commas may divide, and "hours" a length of time
//	also        another name that models often use for the argument
//
// lenientargs.go accepts looser spellings of the values. Take care when renaming these structs or their fields: runOnce recognises a
// repeated call by a digest that includes those Go names, so a turn that is retried across an upgrade could make a call twice.

const maxWords = 20

// words is a list of strings. A model may give a single string in its place.
type words []string

type argument struct {
	name, also, form string
	required         bool
	enum             []string
	max              int
}

func argumentsOf[A any]() (args []argument) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[A]()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		a := argument{name: name, required: options == "", form: field.Tag.Get("form"), also: field.Tag.Get("also")}
		a.max, _ = strconv.Atoi(field.Tag.Get("max")) // Numbers and enums have no max tag, so the error is ignored.
		if enum, ok := field.Tag.Lookup("enum"); ok {
			a.enum = strings.Split(enum, ",")
		}
		args = append(args, a)
	}
	return args
}

func schemaOf[A any]() json.RawMessage {
	schema, err := jsonschema.For[A](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[words](): {Type: "array", Items: &jsonschema.Schema{Type: "string"}},
		reflect.TypeFor[int32](): {Type: "integer"},
	}})
	if err != nil {
		panic(err)
	}
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // Some providers refuse an object schema that has no properties.
	}
	for _, a := range argumentsOf[A]() {
		for _, word := range a.enum {
			schema.Properties[a.name].Enum = append(schema.Properties[a.name].Enum, word)
		}
	}
	data, err := json.Marshal(schema)
	if err != nil {
		panic(err)
	}
	return data
}

// decode reads and cleans a tool's arguments, and words any refusal so that a model can correct its call. Even with a refusal, it
// returns the arguments that it could read.
func decode[A any](raw json.RawMessage) (A, error) {
	var args A
	if len(raw) > maxArguments {
		return args, refuse("a call's arguments have at most %d KiB; put long text in a file, and publish that", maxArguments>>10)
	}
	var given map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(unquoted(raw), &given) != nil {
		return args, refuse("the arguments are not a JSON object; call again with one that fits the tool's schema")
	}
	wanted := argumentsOf[A]()
	values, firstErr := matchArguments(wanted, given)
	for i, a := range wanted {
		if err := a.read(values[i], reflect.ValueOf(&args).Elem().Field(i)); firstErr == nil {
			firstErr = err
		}
	}
	return args, firstErr
}

// matchArguments returns the value given for each argument, or nil. A null counts as left out.
func matchArguments(wanted []argument, given map[string]json.RawMessage) (values []json.RawMessage, err error) {
	names := lists.Map(wanted, func(a argument) string { return a.name })
	values = make([]json.RawMessage, len(wanted))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(wanted, func(a argument) bool { return a.matchesName(name) })
		}
		switch {
		case string(given[name]) == "null":
		case i >= 0 && (values[i] == nil || bytes.Equal(values[i], given[name])):
			values[i] = given[name]
		case err != nil:
		case i >= 0:
			err = refuse("%s is given twice, under two spellings; give it once", names[i])
		default:
			err = refuse("this tool has no argument %.100q; it takes [%s]", name, strings.Join(names, ", "))
		}
	}
	return values, err
}

func (a argument) read(raw json.RawMessage, field reflect.Value) (err error) {
	if field.Kind() != reflect.String && string(raw) == `""` {
		raw = nil
	}
	if raw != nil && !a.convert(raw, field) {
		kind := cmp.Or(kindWords[field.Kind()], "a whole number, such as 8 or 200k")
		return refuse("%s must be %s, not %.40s", a.name, kind, prompt.Line(string(raw)))
	}
	empty := raw == nil
	switch v := field.Addr().Interface().(type) {
	case *string:
		*v, err = a.clean(*v)
		empty = *v == ""
	case *words:
		if len(*v) > maxWords {
			return refuse("%s holds at most %d entries; give fewer", a.name, maxWords)
		}
		for i := 0; i < len(*v) && err == nil; i++ {
			(*v)[i], err = a.clean((*v)[i])
		}
		*v = slices.DeleteFunc(*v, func(word string) bool { return word == "" })
		empty = len(*v) == 0
	}
	if err == nil && empty && a.required {
		return refuse("%s is required; call again with it", a.name)
	}
	return err
}

func (a argument) clean(s string) (string, error) {
	switch a.form {
	case "text":
		s = prompt.Text(s)
	case "drive":
		s = drivePath(prompt.Line(s))
	case "", "people":
		s = prompt.Line(s)
	}
	if a.enum != nil {
		s = enumWord(s, a.enum)
		if s != "" && !slices.Contains(a.enum, s) {
			return "", refuse("%s is %.40q; it must be one of: %s", a.name, s, strings.Join(a.enum, ", "))
		}
	} else if err := checkLength(a.name, s, a.max); err != nil {
		return "", err
	}
	return s, nil
}

// kindWords tells a model, in a refusal, what type an argument must have. Any kind that is missing here is a whole number.
var kindWords = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Slice: "a list of strings", reflect.Bool: "true or false", reflect.Float64: "a number",
}
