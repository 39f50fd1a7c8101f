package yamlfile

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"holdco/internal/lazyre"
)

// needsNoQuotes matches the texts that YAML reads as they are written, wherever they stand. It also matches null, which needs quotes.
var needsNoQuotes = lazyre.New(`^[\w./$][\w./$-]*( [\w./$-]+)*$`)

// Scalar returns v without the space at its ends, and whether v is a single value.
func (v Value) Scalar() (text string, ok bool) {
	if v.Empty() || v.node.Kind != yaml.ScalarNode {
		return "", false
	}
	return strings.TrimSpace(v.node.Value), true
}

// Flow returns v as one line of YAML that is decoded as v is. Text, in contrast, is only for people to read.
func (v Value) Flow() string {
	if v.Empty() {
		return "null"
	}
	var parts []string
	for _, child := range v.node.Content {
		parts = append(parts, Value{node: child}.Flow())
	}
	switch v.node.Kind {
	case yaml.SequenceNode:
		return "[" + strings.Join(parts, ", ") + "]"
	case yaml.MappingNode:
		var pairs []string
		for pair := range slices.Chunk(parts, 2) {
			pairs = append(pairs, pair[0]+": "+pair[1])
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	text := v.node.Value
	if line := strings.TrimSpace(text); v.node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && !strings.Contains(line, "\n") {
		text = line
	}
	if needsNoQuotes().MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text) // YAML has each of the escapes that Go writes.
}
