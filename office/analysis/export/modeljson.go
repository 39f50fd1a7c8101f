package export

import (
	"encoding/json"
	"slices"
	"strings"
)

// This file reads the JSON that models and harnesses wrote. A worker can make that anything, and one value that a reader of the
// export refuses would cost it a whole file. So only what Python's parsers take is passed on as JSON.

const maxJSONDepth = 32

// decodeArguments decodes a tool call's input. It returns nil if that is not an object that Python can read.
func decodeArguments(input string) (arguments extra) {
	decoder := json.NewDecoder(strings.NewReader(input))
	decoder.UseNumber()
	if !json.Valid([]byte(input)) || decoder.Decode(&arguments) != nil || !isPortable(arguments, 0) {
		return nil
	}
	return arguments
}

// isPortable reports whether a decoded value is not too deep, and has only numbers that fit in 64 bits.
func isPortable(value any, depth int) bool {
	switch v := value.(type) {
	case json.Number:
		_, err := v.Int64()
		if strings.ContainsAny(string(v), ".eE") {
			_, err = v.Float64()
		}
		return err == nil
	case []any:
		return depth < maxJSONDepth && !slices.ContainsFunc(v, func(item any) bool { return !isPortable(item, depth+1) })
	case extra:
		for _, item := range v {
			if depth >= maxJSONDepth || !isPortable(item, depth+1) {
				return false
			}
		}
	}
	return true
}

// offeredTool is a tool that a harness offered its model.
type offeredTool struct {
	name, description string
	// parameters is a JSON Schema, or nil.
	parameters extra
}

// decodeTools decodes tool definitions, given in the form of Anthropic's API or of either of OpenAI's. A clipped list doesn't
// parse, and gives no tools.
func decodeTools(text string) (tools []offeredTool) {
	var definitions []json.RawMessage
	_ = json.Unmarshal([]byte(text), &definitions)
	for _, raw := range definitions {
		definition := decodeArguments(string(raw))
		if inner, ok := definition["function"].(extra); ok {
			definition = inner
		}
		var tool offeredTool
		tool.description, _ = definition["description"].(string)
		if tool.name, _ = definition["name"].(string); tool.name == "" {
			tool.name, _ = definition["type"].(string) // A provider's own tool may have only a type.
		}
		if tool.parameters, _ = definition["input_schema"].(extra); tool.parameters == nil {
			tool.parameters, _ = definition["parameters"].(extra)
		}
		if tool.name != "" {
			tools = append(tools, tool)
		}
	}
	return tools
}
