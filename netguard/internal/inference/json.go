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
	maxCount  = 1 << 40 // tokens; sums of counts can't overflow
)

type object = map[string]any

// parseObject reads a JSON object. It refuses a repeated key, on which parsers disagree, and unlike
// decoding into a struct it takes keys in their exact case, as providers do.
func parseObject(data []byte) (object, error) {
	// JavaScript can send half of a surrogate pair, which counts as invalid UTF-8. Repeated keys are looked for below.
	p := parser{data: data, Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))}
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

// parser reads with jsontext, whose tokens cost a fraction of those of encoding/json. A request waits for it.
type parser struct {
	*jsontext.Decoder
	data   []byte
	values int
}

func (p *parser) value(depth int) (any, error) {
	if p.values++; p.values > maxValues || depth > maxDepth {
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

// quoted is a long string, still as JSON spells it. Most of a conversation is such strings, and a request is judged without
// looking into them, so it doesn't wait for their escapes to be undone.
type quoted []byte

const minQuotedLength = 256

func (q quoted) String() string {
	plain, _ := jsontext.AppendUnquote(make([]byte, 0, len(q)), q) // It is a string, in which only invalid UTF-8 is replaced.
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

// asText reports whether a value is a string of either form.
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

// at follows keys through objects. It and the functions below give a zero for what isn't there.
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

// list takes one value as a list of one, as lenient servers do.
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

// compact spells a value on one line, with its keys sorted.
func compact(v any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // v came from JSON
	return strings.TrimSuffix(b.String(), "\n")
}
