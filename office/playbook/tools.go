package playbook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"holdco/office/playbook/replies"
)

// officePrefix is what external harnesses put before the name of an office tool.
const officePrefix = "mcp__office__"

// claudeShell is Claude Code's shell tool. It keeps its working folder between calls, so commands are run in a subshell.
const claudeShell = "Bash"

// toolName returns the harness's name for a tool. If the harness doesn't offer the tool, the playbook calls it anyway, and gets
// the harness's error as the result.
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

// callFor turns a step into a call, with the tool names and arguments that the harness expects.
func (r *request) callFor(w *workerState, s *step) (replies.Call, error) {
	call := replies.Call{Name: r.toolName(s.tool())}
	args, _ := w.book.arguments(s, w.vars).(map[string]any)
	switch {
	case call.Name == codexShell:
		call.Name, args = codexCommand(args, w.running)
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
