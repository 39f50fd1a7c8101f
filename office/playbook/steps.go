package playbook

import (
	"fmt"
	"path"
	"regexp"
	"strings"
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
func (p *Playbook) arguments(s *step, vars map[string]string) any {
	f := newFiller(vars)
	switch {
	case s.Run != "":
		return map[string]any{"command": withVariables(s.Run, vars)}
	case len(s.Write) > 0:
		lines := []string{"set -e"}
		for _, name := range distinct(s.Write) {
			lines = append(lines, "mkdir -p -- "+shellWord(path.Dir(name)),
				fmt.Sprintf("printf %%s %s > %s", shellWord(f.fill(p.Files[name])), shellWord(name)))
		}
		return map[string]any{"command": strings.Join(lines, "\n")}
	}
	return mapStrings(s.With, f.fill)
}

// filler substitutes variables for the {{placeholders}} in the texts of one step.
type filler struct {
	vars map[string]string
	// room is how many more bytes may be substituted. Without a limit, a variable set to two copies of itself would double with
	// each mail.
	room int
}

func newFiller(vars map[string]string) *filler { return &filler{vars, MaxSize} }

// fill makes one pass, so a value that looks like a placeholder stays as it is.
func (f *filler) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(m string) string {
		value := f.vars[strings.Trim(m, "{}")]
		value = value[:min(len(value), f.room)]
		f.room -= len(value)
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
