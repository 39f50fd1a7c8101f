package inference

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
)

// This file finds the signs of a tool call, and the keys that a client which ignores case would read differently.

// freeKeys hold values that the request or the provider shapes freely, and in which no client looks for calls. A reply may
// repeat the request's tools and its schema for text, and an error's detail may repeat its messages.
var freeKeys = strings.Fields(`tools tool_choice text metadata usage detail`)

// callKeys are the keys, as plainKey spells them, whose values are calls or pieces of calls.
var callKeys = strings.Fields(`toolcalls toolcall functioncall tooluse partialjson arguments`)

// protocolKeys maps the keys from which clients get a reply's calls, as plainKey spells them, to their proper spelling.
var protocolKeys = func() map[string]string {
	keys := map[string]string{}
	for _, key := range strings.Fields(`type index id name input content content_block delta partial_json message choices tool_calls
		function function_call arguments custom response output item item_id output_index call_id namespace`) {
		keys[plainKey(key)] = key
	}
	return keys
}()

// foldCase converts to upper case first, which also folds letters like the long s (U+017F) that a lenient parser reads as "s".
func foldCase(key string) string { return strings.ToLower(strings.ToUpper(key)) }

// plainKey gives the same spelling for tool_calls, toolCalls and TOOL-CALLS.
func plainKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(foldCase(key), "_", ""), "-", "")
}

// anyField reports whether found is true of any field in a JSON value. It doesn't look below the keys in skipped.
func anyField(v any, skipped []string, found func(key string, value any) bool) bool {
	if items, isList := v.([]any); isList {
		return slices.ContainsFunc(items, func(item any) bool { return anyField(item, skipped, found) })
	}
	o, _ := v.(object)
	for key, value := range o {
		if found(key, value) || !slices.Contains(skipped, key) && anyField(value, skipped, found) {
			return true
		}
	}
	return false
}

var callType = lazyre.New(`(tooluse|call|calls|inputjsondelta)$|call(arguments|input)`)

// holdsCall reports whether a JSON value has something shaped like a call of any protocol. Text is never such a thing.
func holdsCall(v any) bool {
	return anyField(v, freeKeys, func(key string, value any) bool {
		if key = plainKey(key); key == "type" {
			return callType.MatchString(plainKey(text(value)))
		}
		return slices.Contains(callKeys, key) && !isBlank(value)
	})
}

// isBlank reports whether a JSON value has only nulls and empty strings in it. Some servers send every field that they know.
func isBlank(v any) bool {
	switch v := v.(type) {
	case []any:
		return len(v) == 0
	case object:
		for _, value := range v {
			if !isBlank(value) {
				return false
			}
		}
		return true
	case string:
		return v == ""
	}
	return v == nil
}

var (
	callWord    = lazyre.New(`^["'](\w*tool_?use|tool_?calls|\w+_call|functioncall|partial_json|arguments|response\.\w*call[\w.]*)["']`)
	asciiEscape = lazyre.New(`\\u00[0-7][0-9a-f]`)
)

// mentionsCall is holdsCall for bytes that can't be parsed. It sees through JSON's escapes, and through UTF-16.
func mentionsCall(data []byte) bool {
	data = bytes.ToLower(bytes.ReplaceAll(data, []byte{0}, nil))
	data = asciiEscape().ReplaceAllFunc(data, func(escape []byte) []byte {
		c, _ := strconv.ParseUint(string(escape[2:]), 16, 8) // The pattern matches only valid numbers.
		return bytes.ToLower([]byte{byte(c)})
	})
	// The pattern is tried only at quotes, since a regular expression is slow to search many megabytes.
	const longestWord = 64
	for {
		start := bytes.IndexAny(data, `"'`)
		if start < 0 {
			return false
		}
		if data = data[start:]; callWord().Match(data[:min(len(data), longestWord)]) {
			return true
		}
		data = data[1:]
	}
}

var freeKeysAndInputs = slices.Concat(freeKeys, []string{"input", "arguments", "error"})

// misspellsKey reports whether a body or an event has a key such as "Content", which only some clients take for "content".
func misspellsKey(o object) bool {
	return anyField(o, freeKeysAndInputs, func(key string, _ any) bool { return cmp.Or(protocolKeys[plainKey(key)], key) != key })
}

// hasTwinKeys reports whether any object in a call's input has two keys that differ only in case.
func hasTwinKeys(v any) bool {
	if items, isList := v.([]any); isList {
		return slices.ContainsFunc(items, hasTwinKeys)
	}
	o, _ := v.(object)
	seen := map[string]bool{}
	for key, value := range o {
		if seen[foldCase(key)] || hasTwinKeys(value) {
			return true
		}
		seen[foldCase(key)] = true
	}
	return false
}

// misspellsParameter reports whether a call's input has a key such as "Command" for its tool's "command". A monitor that looks for
// the one would miss the other, which some harnesses obey.
func misspellsParameter(input, parameters object) bool {
	folded := map[string]bool{}
	for name := range parameters {
		folded[foldCase(name)] = true
	}
	for key := range input {
		if _, exact := parameters[key]; !exact && folded[foldCase(key)] {
			return true
		}
	}
	return false
}

// parameterNames returns the properties in the schema of each of the request's tools, by the tool's name.
func (r *Request) parameterNames() map[string]object {
	r.Messages() // This edits the tools on its first call, which may be running in another goroutine.
	byTool := map[string]object{}
	for _, tool := range list(r.fields["tools"]) {
		if function := at(tool, "function"); function != nil {
			tool = function
		}
		for _, schema := range []string{"input_schema", "parameters"} {
			if properties, ok := at(tool, schema, "properties").(object); ok {
				byTool[text(tool, "name")] = properties
			}
		}
	}
	return byTool
}
