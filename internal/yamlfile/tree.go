package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"holdco/internal/lazyre"
)

// parseTree returns a file's one document, with aliases and merge keys expanded, and its cost to decode (see File.Weight).
func parseTree(data []byte) (*yaml.Node, int, *Error) {
	text, err := plainText(data)
	if err != nil {
		return nil, 0, err
	}
	root, weight, err := parseWithinLimits(text)
	if err != nil {
		return nil, 0, err
	}
	if root == nil || isEmpty(root) {
		return nil, 0, errorAt(0, "the file is empty")
	}
	root, err = expand(root)
	return root, weight, err
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func parseYAML(text []byte) (*yaml.Node, *Error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case len(doc.Content) == 0 || isEmpty(doc.Content[0]):
		case root != nil:
			return nil, errorAt(doc.Line, "a second document starts here; put each in a file of its own")
		default:
			root = doc.Content[0]
		}
	}
}

type hint struct {
	line lazyre.Regexp
	hint string
}

// pastedHints recognize stray text that comes from pasting. The parser may report its error only a few lines after such text.
var pastedHints = []hint{
	{lazyre.New("^```"), "remove the Markdown fence around the text"},
	{lazyre.New(`^\s*(//|/\*)`), `a comment starts with "#"`},
	{lazyre.New(`^[\s-]*("?\w+"?:)?\x{a0}`), "this line has a no-break space; type a plain one in its place"},
}

// syntaxHints recognize the common mistakes behind a syntax error, from the text of the line.
var syntaxHints = []hint{
	{lazyre.New(`^ *\t`), "indent with spaces, not tabs"},
	{lazyre.New(`[:,\[-]\s*\*([.:,}\]\s*/]|$)`), `put quotes around a value that starts with "*"`},
	{lazyre.New(`"[^"]*\\[^"nt\\]`), "put single quotes around a value with backslashes"},
	{lazyre.New(`^[\s-]*\w+: [^"'{\[]*: `), `put quotes around a value that contains ": "`},
}

func syntaxError(text []byte, err error) *Error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errorAt(0, "not valid YAML or JSON: %v", err)
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	line := min(max(load.Mark.Line, 1), len(lines))
	e := errorAt(line, "not valid YAML or JSON: %s", load.Message)
	for at := line; at >= max(1, line-2); at-- {
		for _, h := range pastedHints {
			if h.line.MatchString(lines[at-1]) {
				return errorAt(at, "not valid YAML or JSON: %s", h.hint)
			}
		}
	}
	for _, h := range syntaxHints {
		if h.line.MatchString(lines[line-1]) {
			return errorAt(line, "%s; %s", e.Msg, h.hint)
		}
	}
	if from := load.ContextMark.Line; from > 0 && from < line {
		return errorAt(line, "%s; check the indentation, quotes and brackets from line %d on", e.Msg, from)
	}
	return e
}

// parseJSON parses valid JSON without the YAML parser, which refuses some of it, such as the surrogate pairs that Python writes
// for an emoji.
func parseJSON(text []byte) (*yaml.Node, *Error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line, offset := 1, int64(0)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content[0], nil
		} else if err != nil {
			return nil, errorAt(line, "not valid JSON: %v", err)
		}
		line += bytes.Count(text[offset:decoder.InputOffset()], []byte("\n"))
		offset = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		n, parent := jsonNode(token), open[len(open)-1]
		n.Line = line
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			open = append(open, n)
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	scalar := func(tag, value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value} }
	switch t := token.(type) {
	case json.Delim:
		if t == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return scalar("!!str", t)
	case json.Number:
		return scalar("!!float", t.String())
	case bool:
		return scalar("!!bool", strconv.FormatBool(t))
	}
	return scalar("!!null", "")
}

// expand returns a copy of a tree with its aliases expanded. The tree must have passed treeSize.add, which refuses an alias that
// contains itself.
func expand(n *yaml.Node) (*yaml.Node, *Error) {
	n = resolved(n)
	switch tag := n.ShortTag(); {
	case n.Style&yaml.TaggedStyle == 0:
	case !strings.HasPrefix(tag, "!!"):
		return nil, errorAt(n.Line, `unknown tag %s; put quotes around a value that starts with "!"`, Quote(n.Tag))
	case tag == "!!binary":
		return nil, errorAt(n.Line, "a value with the tag !!binary is not decoded; write it as text")
	}
	if n.Kind == yaml.ScalarNode {
		return n, nil
	}
	out := &yaml.Node{Kind: n.Kind, Line: n.Line}
	for _, child := range n.Content {
		child, err := expand(child)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, child)
	}
	if out.Kind == yaml.MappingNode {
		return out, resolveKeys(out)
	}
	return out, nil
}

// resolveKeys refuses a repeated key in a mapping, and adds the keys that a "<<" merge brings in.
func resolveKeys(m *yaml.Node) *Error {
	var own, sources []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(m.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Kind != yaml.ScalarNode {
			return errorAt(key.Line, `a key must be a word; put quotes around a value that starts with "{" or "["`)
		}
		if first, ok := seen[key.Value]; ok {
			return errorAt(key.Line, "the key %s is already given on line %d; keep one", Quote(key.Value), first)
		}
		seen[key.Value] = key.Line
		if key.ShortTag() == "!!merge" {
			sources = items(value)
		} else {
			own = append(own, key, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(seen["<<"], `"<<" takes keys with values, not %s`, describe(source))
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if _, ok := seen[pair[0].Value]; !ok {
				seen[pair[0].Value] = pair[0].Line
				own = append(own, pair...)
			}
		}
	}
	m.Content = own
	return nil
}

// items returns a list's items. A single value counts as a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys with values"
	case yaml.SequenceNode:
		return "a list"
	}
	return Quote(n.Value)
}
