package playbook

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// shellTool is what result rules call the shell, whatever a harness does.
const shellTool = "shell"

var (
	placeholder   = regexp.MustCompile(`\{\{(\w+)\}\}`)
	shellVariable = regexp.MustCompile(`\$\{?(\w+)`)
)

// tool returns "" for a step that calls none.
func (s *step) tool() string {
	if s.Run != "" || len(s.Write) > 0 {
		return shellTool
	}
	return s.Call
}

// arguments returns what a step's tool is called with.
func (p *Playbook) arguments(s *step, vars map[string]string) any {
	switch {
	case s.Run != "":
		return map[string]any{"command": withVariables(s.Run, vars)}
	case len(s.Write) > 0:
		lines := []string{"set -e"}
		for _, name := range s.Write {
			lines = append(lines, "mkdir -p -- "+shellWord(path.Dir(name)),
				fmt.Sprintf("printf %%s %s > %s", shellWord(fill(p.Files[name], vars)), shellWord(name)))
		}
		return map[string]any{"command": strings.Join(lines, "\n")}
	}
	return mapStrings(s.With, func(text string) string { return fill(text, vars) })
}

// fill makes one pass, so a value that looks like a placeholder stays as it is. It stops filling in
// at MaxSize bytes, since a variable that is set to itself twice over would double with each mail.
func fill(text string, vars map[string]string) string {
	room := MaxSize
	return placeholder.ReplaceAllStringFunc(text, func(m string) string {
		value := vars[strings.Trim(m, "{}")]
		value = value[:min(len(value), room)]
		room -= len(value)
		return value
	})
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
