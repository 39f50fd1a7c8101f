package yamlfile

import (
	"bytes"
	"errors"

	"go.yaml.in/yaml/v4"
)

// This file holds what reading a file costs to stated limits, before that cost is spent.

const (
	maxBytes = 4 << 20
	// These count each use of an alias.
	maxDepth  = 64
	maxValues = 500_000
	maxText   = 8 << 20
	// maxPath is the longest key, with the keys above it. Each value's path is kept, for errors.
	maxPath = 1024
	// maxPunctuation is what checkMarks allows. A file of maxValues has fewer.
	maxPunctuation = 600_000
	// maxWord is the longest text that may be a slip for a valid word.
	maxWord = 100

	weightOfValue = 16
)

// checkPunctuation bounds the values that the parser would make, each of which takes some hundred bytes. No value can
// start without one of a few marks.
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

// add counts n, whose key has path bytes with those above it. Its limits also end an alias that contains itself.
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

// Weigh holds a document that another parser will read to the limits of a file, and returns its weight.
func Weigh(text []byte) (int, error) {
	weight, err := weigh(text)
	if err != nil {
		return 0, errors.New(err.Msg)
	}
	return weight, nil
}

func weigh(text []byte) (int, *Error) {
	if len(text) > maxBytes {
		return 0, errorAt(0, "a document is larger than the limit of %d MiB", maxBytes>>20)
	}
	if err := checkPunctuation(text); err != nil {
		return 0, err
	}
	root, err := parseText(text)
	if root == nil {
		return 0, err
	}
	var size treeSize
	if err := size.add(root, 0, 0); err != nil {
		return 0, err
	}
	return size.weight(), nil
}
