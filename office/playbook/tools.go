package playbook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"holdco/office/playbook/replies"
)

// officePrefix is what the agent CLIs put before the name of an office tool.
const officePrefix = "mcp__office__"

// claudeShell is Claude Code's, whose working folder lasts from one call to the next.
const claudeShell = "Bash"

// toolName returns what the harness calls a tool. One that it doesn't offer is called all the same,
// and the harness's error is the result.
func (r *request) toolName(name string) string {
	spellings := []string{name, officePrefix + name}
	if name == shellTool {
		spellings = []string{name, "bash", claudeShell, codexShell}
	}
	tools := slices.Clone(r.Tools)
	for _, it := range r.Input {
		tools = append(tools, it.Tools...)
	}
	for _, t := range tools {
		if offered := cmp.Or(t.Name, t.Function.Name); slices.Contains(spellings, offered) {
			return offered
		}
	}
	return name
}

// callFor words the step that is due for the tools that the harness offers.
func (r *request) callFor(m *workerState, s *step) (replies.Call, error) {
	call := replies.Call{Name: r.toolName(s.tool())}
	args, _ := m.book.arguments(s, m.vars).(map[string]any)
	switch {
	case call.Name == codexShell:
		call.Name, args = codexCommand(args, m.running)
	case call.Name == claudeShell:
		args["command"] = fmt.Sprintf("(\n%s\n)", args["command"])
		if s.Seconds > 0 {
			args["timeout"] = s.Seconds * 1000
		}
	case s.Seconds > 0 && call.Name == shellTool:
		args["seconds"] = s.Seconds
	case s.Seconds > 0:
		args["timeout"] = s.Seconds
	}
	text, err := json.Marshal(args)
	call.Arguments = string(text)
	return call, err
}
