package models

import "slices"

// The harnesses, as a firm file names them.
const (
	Builtin    = "builtin"
	ClaudeCode = "claude-code"
	Codex      = "codex"
	Pi         = "pi"
)

// Harness is a program that gives a model its prompt and runs its tool calls.
type Harness struct {
	Name string
	// Program is the command that a sandbox's image has to bring. It is empty for Holdco's own.
	Program string
	// Protocols are those that it speaks.
	Protocols []string
	// Temperature says whether it can set one.
	Temperature bool
}

// Harnesses lists them all. Each but the first has a file in office/guest/harness that starts it and reads its output.
var Harnesses = []Harness{
	{Name: Builtin, Protocols: []string{Messages, Chat, Responses}, Temperature: true},
	{Name: ClaudeCode, Program: "claude", Protocols: []string{Messages}},
	{Name: Codex, Program: "codex", Protocols: []string{Responses}},
	{Name: Pi, Program: "pi", Protocols: []string{Messages, Chat, Responses}, Temperature: true},
}

// FindHarness returns the zero Harness for an unknown name.
func FindHarness(name string) Harness {
	i := slices.IndexFunc(Harnesses, func(h Harness) bool { return h.Name == name })
	if i < 0 {
		return Harness{}
	}
	return Harnesses[i]
}

// HarnessNames lists the harnesses for which keep holds, or all of them if it is nil.
func HarnessNames(keep func(Harness) bool) (names []string) {
	for _, h := range Harnesses {
		if keep == nil || keep(h) {
			names = append(names, h.Name)
		}
	}
	return names
}

// Programs lists the commands of the harnesses that an image has to bring.
func Programs() (programs []string) {
	for _, h := range Harnesses {
		if h.Program != "" {
			programs = append(programs, h.Program)
		}
	}
	return programs
}
