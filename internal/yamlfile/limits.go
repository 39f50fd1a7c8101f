package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"
)

// This file limits the time and memory that reading a file can take. Each limit is checked before the cost is incurred.

const (
	maxBytes = 4 << 20
	// These three limits apply to the document with its aliases expanded.
	maxDepth  = 64
	maxValues = 500_000
	maxText   = 8 << 20
	// maxPath limits the length of a value's dotted path. Every path is kept in memory, for error messages.
	maxPath = 1024
	// maxPunctuation is the limit for checkPunctuation. It is above maxValues, since marks also occur inside text and comments.
	maxPunctuation = 600_000
	// maxWord is the length of the longest text for which a spelling correction is suggested.
	maxWord = 100

	// weightOfValue is what each value adds to a file's weight, beyond the bytes of its text (see File.Weight).
	weightOfValue = 16
)

// checkPunctuation refuses a file with too many values before it is parsed, since each parsed value takes hundreds of bytes. It
// estimates their number from the punctuation, because every value in a list or a mapping needs one of these marks.
func checkPunctuation(text []byte) *Error {
	marks := 0
	for _, mark := range []string{",", ":", "?", "[", "{", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > maxPunctuation {
		return errorAt(0, "the file has more than %d values, or more than %d commas, colons, brackets and hyphens that could start one; split it", maxValues, maxPunctuation)
	}
	return nil
}

// treeSize is the size of a tree with its aliases written out.
type treeSize struct{ values, text int }

func (m *treeSize) weight() int { return m.text + weightOfValue*m.values }

// add counts n and its children. path is the length of n's dotted path. The limits also stop an alias that contains itself.
func (m *treeSize) add(n *yaml.Node, depth, path int) *Error {
	m.values++
	m.text += len(n.Value)
	switch {
	case m.values > maxValues:
		return errorAt(n.Line, "the file has more than %d values, counting each use of an alias", maxValues)
	case m.text > maxText:
		return errorAt(n.Line, "the file has more than %d MiB of text, counting each use of an alias; use fewer aliases, or shorter values", maxText>>20)
	case depth > maxDepth:
		return errorAt(n.Line, "values are nested more than %d deep", maxDepth)
	case path > maxPath:
		return errorAt(n.Line, "this value's key, with those above it, is over the limit of %d bytes; shorten it", maxPath)
	case n.Kind == yaml.AliasNode:
		return m.add(n.Alias, depth+1, path)
	}
	for i, child := range n.Content {
		below := path
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			below += len(".") + len(resolved(n.Content[i-1]).Value)
		}
		if err := m.add(child, depth+1, below); err != nil {
			return err
		}
	}
	return nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// Weigh checks this package's limits on a document that another parser will read, and returns its cost to decode (see File.Weight).
func Weigh(text []byte) (int, error) {
	if len(text) > maxBytes {
		return 0, fmt.Errorf("a document is larger than the limit of %d MiB", maxBytes>>20)
	}
	_, weight, err := parseWithinLimits(text)
	if err != nil {
		return 0, errors.New(err.Msg)
	}
	return weight, nil
}

// parseWithinLimits parses YAML or JSON and checks the limits. weight is as in File.Weight. root is nil if there is no document.
func parseWithinLimits(text []byte) (root *yaml.Node, weight int, err *Error) {
	if err := checkPunctuation(text); err != nil {
		return nil, 0, err
	}
	parse := parseYAML
	if json.Valid(text) {
		parse = parseJSON
	}
	if root, err = parse(text); root == nil {
		return nil, 0, err
	}
	var size treeSize
	err = size.add(root, 0, 0)
	return root, size.weight(), err
}
