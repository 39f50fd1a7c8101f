package inference

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth  = 128
	maxValues = 1_000_000
	maxCount  = 1 << 40 // reported token counts are capped at this, so that sums can't overflow
)

type object = map[string]any

// parseObject parses a JSON object. It refuses a repeated key, because parsers disagree on which value wins. Unlike decoding into
// a struct, it matches keys in their exact case, as providers do.
func parseObject(data []byte) (object, error) {
	return parseWith(data, jsontext.AllowInvalidUTF8(true)) // JavaScript can send half of a surrogate pair.
}

// parseStrictly is parseObject, but also refuses invalid UTF-8, which parsers repair in different ways.
func parseStrictly(data []byte) (object, error) {
	return parseWith(data, jsontext.AllowInvalidUTF8(false))
}

func parseWith(data []byte, utf8 jsontext.Options) (object, error) {
	// parser.object checks for repeated keys.
	p := parser{data: data, Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), utf8, jsontext.AllowDuplicateNames(true))}
	value, err := p.value(0)
	if err != nil {
		return nil, err
	}
	o, ok := value.(object)
	if _, err := p.ReadToken(); !ok || !errors.Is(err, io.EOF) {
		return nil, errors.New("it is not one object")
	}
	return o, nil
}

// parser uses jsontext, whose tokens cost a fraction of encoding/json's. Speed matters, since every model request waits for the
// parse.
type parser struct {
	*jsontext.Decoder
	data   []byte
	values int
}

func (p *parser) value(depth int) (any, error) {
	p.values++
	if p.values > maxValues || depth > maxDepth {
		return nil, fmt.Errorf("it has more than %d values or %d levels", maxValues, maxDepth)
	}
	if p.PeekKind() == '"' {
		return p.text()
	}
	token, err := p.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return p.object(depth)
	case '[':
		return p.list(depth)
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

// quoted is a long string that is still in its JSON form. Most of a conversation is such strings, and a request is checked
// without reading them, so they are unescaped only on demand.
type quoted []byte

const minQuotedLength = 256

func (q quoted) String() string {
	plain, _ := jsontext.AppendUnquote(make([]byte, 0, len(q)), q) // q is a valid string, except for invalid UTF-8, which is replaced.
	return string(plain)
}

func (q quoted) MarshalText() ([]byte, error) { return []byte(q.String()), nil }

func (p *parser) text() (any, error) {
	raw, err := p.ReadValue()
	if err != nil || len(raw) < minQuotedLength {
		return quoted(raw).String(), err
	}
	end := int(p.InputOffset())
	return quoted(p.data[end-len(raw) : end]), nil
}

// asText returns v's text if v has the type string or the type quoted.
func asText(v any) (s string, isText bool) {
	if q, isQuoted := v.(quoted); isQuoted {
		return q.String(), true
	}
	s, isText = v.(string)
	return s, isText
}

func (p *parser) object(depth int) (object, error) {
	o := object{}
	for {
		token, err := p.ReadToken()
		if err != nil || token.Kind() == '}' {
			return o, err
		}
		key := token.String()
		if _, repeated := o[key]; repeated {
			return nil, fmt.Errorf("it repeats the key %.40q", key)
		}
		if o[key], err = p.value(depth + 1); err != nil {
			return nil, err
		}
	}
}

func (p *parser) list(depth int) ([]any, error) {
	items := []any{}
	for p.PeekKind() != ']' {
		item, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.ReadToken()
	return items, err
}

// at follows keys through nested JSON objects. Like the functions text, list and count, it returns zero if a key is missing.
func at(v any, keys ...string) any {
	for _, key := range keys {
		o, _ := v.(object)
		v = o[key]
	}
	return v
}

func text(v any, keys ...string) string {
	s, _ := asText(at(v, keys...))
	return s
}

// list returns the array at keys. A single value counts as a list of one, as lenient servers treat it.
func list(v any, keys ...string) []any {
	v = at(v, keys...)
	if items, ok := v.([]any); ok || v == nil {
		return items
	}
	return []any{v}
}

func count(v any, keys ...string) int64 {
	number, _ := at(v, keys...).(json.Number)
	n, _ := number.Float64()
	return int64(min(max(n, 0), maxCount))
}

// compact returns a value as JSON on one line, with its keys sorted.
func compact(v any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // This can't fail, since v was parsed from JSON.
	return strings.TrimSuffix(b.String(), "\n")
}
