package yamlfile

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Switch is embedded in a struct that holds the settings of a feature. A file may then give `none` or `on` in place of the struct's
// keys, so that an Override can turn the feature off as well as on.
type Switch struct {
	// Off says that the latest value turned the feature off.
	Off bool
}

type switchable interface{ turn(off bool) }

func (s *Switch) turn(off bool) { s.Off = off }

// IsOff reports whether v is one of the words that turn a Switch off.
func (v Value) IsOff() bool {
	return !v.Empty() && v.node.Kind == yaml.ScalarNode && slices.Contains([]string{"none", "off", "false", "no"}, strings.ToLower(strings.TrimSpace(v.node.Value)))
}

func (f *File) decodeSwitch(n *yaml.Node, v reflect.Value, key string, target switchable) *Error {
	off := Value{node: n}.IsOff()
	target.turn(off)
	switch {
	case n.Kind == yaml.MappingNode:
		return f.decodeKeys(n, v, key)
	case off, n.Kind == yaml.ScalarNode && slices.Contains([]string{"on", "true", "yes"}, strings.ToLower(strings.TrimSpace(n.Value))):
		return nil
	}
	return badValue(n.Line, key, `expected none, on, or keys with values ("key: value"), not %s`, describe(n))
}
