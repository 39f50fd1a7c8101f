package playbook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"holdco/internal/replies"
)

// shellTool is the name by which a rule refers to the shell, whatever the harness calls it.
const shellTool = "shell"

var (
	placeholder   = regexp.MustCompile(`\{\{(\w+)\}\}`)
	shellVariable = regexp.MustCompile(`\$\{?(\w+)`)
)

// tool returns the name of the tool that a step calls, or "" if it calls none.
func (s *step) tool() string {
	if s.Run != "" || len(s.Write) > 0 {
		return shellTool
	}
	return s.Call
}

// arguments returns what a step's tool is called with.
func (p *Playbook) arguments(s *step, vars map[string]string) map[string]any {
	fill := filler(vars)
	switch {
	case s.Run != "":
		return map[string]any{"command": withVariables(s.Run, vars)}
	case len(s.Write) > 0:
		lines := []string{"set -e"}
		for _, name := range distinct(s.Write) {
			lines = append(lines, "mkdir -p -- "+shellWord(path.Dir(name)),
				fmt.Sprintf("printf %%s %s > %s", shellWord(fill(p.Files[name])), shellWord(name)))
		}
		return map[string]any{"command": strings.Join(lines, "\n")}
	}
	return mapStrings(s.With, fill).(map[string]any)
}

// filler returns a function that substitutes variables for the {{placeholders}} in the texts of one step. It makes one pass, so a
// value that looks like a placeholder stays as it is.
func filler(vars map[string]string) func(text string) string {
	room := MaxSize // Without a limit on the bytes substituted, a variable set to two copies of itself would double with each mail.
	return func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(m string) string {
			value := vars[strings.Trim(m, "{}")]
			value = value[:min(len(value), room)]
			room -= len(value)
			return value
		})
	}
}

// withVariables puts an assignment before a command for each variable that it mentions.
func withVariables(command string, vars map[string]string) string {
	var names []string
	for _, m := range shellVariable.FindAllStringSubmatch(command, -1) {
		names = append(names, m[1])
	}
	var b strings.Builder
	for _, name := range distinct(names) {
		if value, ok := vars[name]; ok {
			fmt.Fprintf(&b, "%s=%s\n", name, shellWord(value))
		}
	}
	return b.String() + command
}

func shellWord(s string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\x00", "").Replace(s) + "'"
}

// mapStrings copies a JSON value, with f applied to each string in it.
func mapStrings(v any, f func(string) string) any {
	switch v := v.(type) {
	case string:
		return f(v)
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = mapStrings(v[i], f)
		}
		return list
	case map[string]any:
		object := map[string]any{}
		for _, key := range sortedKeys(v) {
			object[key] = mapStrings(v[key], f)
		}
		return object
	}
	return v
}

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
	args := w.book.arguments(s, w.vars)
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
