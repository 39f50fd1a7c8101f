package monitorview

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// This file writes JSON with no escape that JSON doesn't require, so that grep finds a command in it. encoding/json always escapes some more.

const noLimit = math.MaxInt

// entry is a piece of a view, and how many bytes of its texts were left out.
type entry struct {
	json []byte
	cut  int
}

func (e *entry) raw(text string) { e.json = append(e.json, text...) }

// text writes key and then text as a string. It leaves out the middle of a text that is longer than limit.
func (e *entry) text(key, text string, limit int) {
	if len(text) > limit {
		head, tail := limit/2, len(text)-limit/2
		for head > 0 && !utf8.RuneStart(text[head]) {
			head--
		}
		for tail < len(text) && !utf8.RuneStart(text[tail]) {
			tail++
		}
		text, e.cut = fmt.Sprintf("%s[[%d bytes left out]]%s", text[:head], tail-head, text[tail:]), e.cut+tail-head
	}
	e.json = appendString(append(e.json, key...), text)
}

func (e *entry) list(key string, length int, writeItem func(i int)) {
	e.raw(key + "[")
	for i := range length {
		if i > 0 {
			e.raw(",")
		}
		writeItem(i)
	}
	e.raw("]")
}

// call opens an object, and writes a call's tool and input. The input is always an object: one that is not, or is too long, goes under "text".
func (e *entry) call(tool, input string, limit int) {
	e.text(`{"tool":`, repair(tool), limit)
	if len(input) <= limit && isObject(input) {
		e.raw(`,"input":` + input)
		return
	}
	e.text(`,"input":{"text":`, input, limit)
	e.raw("}")
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

var shortEscapes = [...]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

func appendString(out []byte, text string) []byte {
	out = append(out, '"')
	start := 0
	for i, c := range []byte(text) {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out, start = append(out, text[start:i]...), i+1
		if escape := shortEscapes[c]; escape != "" {
			out = append(out, escape...)
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(append(out, text[start:]...), '"')
}

// plainJSON returns a JSON object on one line, and without needless escapes. It keeps the keys' order, and a key that is given twice. Any
// other text is returned as it is.
func plainJSON(text string) string {
	object := strings.TrimSpace(text)
	if !isObject(object) {
		return text
	}
	out := make([]byte, 0, len(object))
	for i := 0; i < len(object); i++ {
		switch object[i] {
		case ' ', '\t', '\n', '\r':
		case '"':
			start, plain := i, true
			for i++; object[i] != '"'; i++ {
				if object[i] == '\\' {
					i++
					plain = plain && object[i] != 'u' && object[i] != '/'
				}
			}
			if quoted := object[start : i+1]; plain {
				out = append(out, quoted...)
			} else {
				var value string
				_ = json.Unmarshal([]byte(quoted), &value) // The object is valid, so this can't fail.
				out = appendString(out, value)
			}
		default:
			out = append(out, object[i])
		}
	}
	return string(out)
}
