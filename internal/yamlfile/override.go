package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Value is a part of a file that is left undecoded, so that it can later be applied to another file as an Override.
type Value struct {
	node *yaml.Node
	file string
}

// Entry is a key with its value. For an item of a list, Key is the item's text.
type Entry struct {
	Key   string
	Value Value
}

// Empty reports whether the file gave no value.
func (v Value) Empty() bool { return v.node == nil || isEmpty(v.node) }

// Keyed reports whether v is a mapping.
func (v Value) Keyed() bool { return !v.Empty() && v.node.Kind == yaml.MappingNode }

// Entries returns v's keys or items, in the file's order. A single value counts as a list of one.
func (v Value) Entries() (entries []Entry) {
	switch {
	case v.Keyed():
		for pair := range slices.Chunk(v.node.Content, 2) {
			entries = append(entries, Entry{pair[0].Value, Value{pair[1], v.file}})
		}
	case !v.Empty():
		for _, item := range items(v.node) {
			entries = append(entries, Entry{oneLine(item), Value{item, v.file}})
		}
	}
	return entries
}

// Text returns v on one line, as Entries gives it for an item of a list.
func (v Value) Text() string {
	if v.Empty() {
		return ""
	}
	return oneLine(v.node)
}

// Errorf returns an *Error at v's line. v must come from Entries.
func (v Value) Errorf(format string, a ...any) error {
	return &Error{File: v.file, Line: v.node.Line, Msg: fmt.Sprintf(format, a...)}
}

// oneLine returns a node's text on one line.
func oneLine(n *yaml.Node) string {
	var line strings.Builder
	writeOneLine(&line, n)
	return line.String()
}

func writeOneLine(line *strings.Builder, n *yaml.Node) {
	if n.Kind == yaml.ScalarNode {
		line.WriteString(strings.TrimSpace(n.Value))
		return
	}
	brackets, perEntry := "[]", 1
	if n.Kind == yaml.MappingNode {
		brackets, perEntry = "{}", 2
	}
	line.WriteByte(brackets[0])
	for i := 0; i < len(n.Content); i += perEntry {
		if i > 0 {
			line.WriteString(", ")
		}
		if perEntry == 2 {
			line.WriteString(n.Content[i].Value + ": ")
		}
		writeOneLine(line, n.Content[i+perEntry-1])
	}
	line.WriteByte(brackets[1])
}

// Override is a value from one file that sets a key, given as a dotted path, in another file. A mapping is merged into the
// existing mapping; any other value replaces the existing value.
type Override = Entry

// Override applies overrides to into, which is the value that f was decoded into. Errors in an override, whether found here or
// later with Errorf, name the override's own file and line. Two overrides may not set the same value.
func (f *File) Override(into any, overrides []Override) error {
	defer func() { f.overrideFile = "" }()
	setBy := map[string]string{}
	for _, o := range overrides {
		if len(o.Key) > maxPath {
			return o.Value.Errorf("the key %s is over the limit of %d bytes", Quote(o.Key), maxPath)
		}
		var size treeSize
		if err := size.add(o.Value.node, 0, len(o.Key)); err != nil {
			err.File = o.Value.file
			return err
		}
		f.weight += size.weight()
		if err := o.Value.claim(o.Key, o.Key, setBy); err != nil {
			return err
		}
		n := o.Value.node
		for _, name := range slices.Backward(strings.Split(o.Key, ".")) {
			n = &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name, Line: n.Line}, n}}
		}
		f.overrideFile = o.Value.file
		if err := f.decode(n, reflect.ValueOf(into).Elem(), ""); err != nil {
			err.File = f.overrideFile
			return err
		}
	}
	return nil
}

// Identified is a list whose items have ids. An Override can then be merged into one item, with a path such as team.sam.budget.
type Identified interface {
	// IDs returns the id of each item, in order.
	IDs() []string
}

// namesItems reports whether n is a mapping of ids to mappings, and not a single item that stands for a list of one.
func namesItems(n *yaml.Node) bool {
	if n.Kind != yaml.MappingNode {
		return false
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Value == "name" && pair[1].Kind == yaml.ScalarNode {
			return false
		}
	}
	return true
}

// decodeByID merges each value of the mapping n into the item of list that has its key for an id.
func (f *File) decodeByID(n *yaml.Node, list reflect.Value, key string, ids []string) *Error {
	for pair := range slices.Chunk(n.Content, 2) {
		id := pair[0]
		i := slices.Index(ids, id.Value)
		if len(ids) == 0 {
			return badValue(id.Line, key, "is empty, so there is no %s to change", Quote(id.Value))
		}
		if i < 0 {
			return badValue(id.Line, key, "has nobody with that id: %v", OneOf("", id.Value, ids...))
		}
		if err := f.decode(pair[1], list.Index(i), join(key, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return nil
}

// claim notes in setBy that the override named owner sets every value in v. key is v's dotted path. claim fails if another
// override has already set one of those values.
func (v Value) claim(key, owner string, setBy map[string]string) error {
	switch {
	case v.Empty():
		return v.Errorf("%s has no value; give one, or [] for an empty list", key)
	case v.Keyed():
		for _, e := range v.Entries() {
			if err := e.Value.claim(join(key, e.Key), owner, setBy); err != nil {
				return err
			}
		}
		return nil
	case setBy[key] == owner:
		return v.Errorf("%s is set twice; keep one", key)
	case setBy[key] != "":
		return v.Errorf("%s is set by both %s and %s; take it out of one", key, setBy[key], owner)
	}
	setBy[key] = owner
	return nil
}
