package ui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/api"
)

// detail returns the value of one key of an event's detail, as text.
func detail(e *api.Event, key string) string {
	switch value := e.GetDetail().GetFields()[key].AsInterface().(type) {
	case nil:
		return ""
	case []any:
		parts := make([]string, len(value))
		for i, part := range value {
			parts[i] = text(part)
			if parts[i] == "" || strings.ContainsAny(parts[i], " \t\n\"") {
				parts[i] = fmt.Sprintf("%q", part)
			}
		}
		return strings.Join(parts, " ")
	default:
		return text(value)
	}
}

// about describes what a policy decision was about, such as the program or the host and port.
func about(e *api.Event) string {
	host := cmp.Or(detail(e, "host"), detail(e, "address"))
	switch e.GetKind() {
	case "exec":
		return detail(e, "program") + " " + detail(e, "args")
	case "net":
		return host + ":" + detail(e, "port")
	case "http":
		return detail(e, "method") + " " + host + detail(e, "path")
	case "kubernetes":
		return detail(e, "method") + " " + detail(e, "namespace") + "/" + detail(e, "object")
	case "push":
		var refs []string
		for _, ref := range e.GetDetail().GetFields()["refs"].GetListValue().GetValues() {
			refs = append(refs, ref.GetStructValue().GetFields()["ref"].GetStringValue())
		}
		return strings.Join(refs, ", ")
	}
	return host
}

// arguments formats a tool call's JSON with one key to a line and strings unquoted, so that a script in it is readable.
func arguments(input string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(input), &fields) != nil {
		return input
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := string(fields[key])
		_ = json.Unmarshal(fields[key], &value) // A value that is not a string stays JSON.
		lines = append(lines, key+": "+strings.ReplaceAll(strings.TrimRight(value, "\n"), "\n", "\n  "))
	}
	return strings.Join(lines, "\n")
}
