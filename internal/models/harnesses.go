package models

import "slices"

// The names of the harnesses that other code refers to. A new harness needs no constant.
const (
	// Builtin is Holdco's own harness, in office/guest/harness/builtin.
	Builtin    = "builtin"
	ClaudeCode = "claude-code"
	Codex      = "codex"
	Pi         = "pi"
)

// Harness is a program that gives a model its prompt and runs its tool calls.
type Harness struct {
	// Name is the name in a firm file, and Title the name in the UI.
	Name, Title string
	// Program is the command that a sandbox's image must contain. It is empty for the builtin harness.
	Program string
	// Protocols are the protocols that the harness speaks.
	Protocols []string
	// Temperature says that the harness can set a temperature.
	Temperature bool
	// AdaptiveThinkingOnly says that the harness sends a reasoning effort to Claude only as adaptive thinking, which older models
	// refuse.
	AdaptiveThinkingOnly bool
	// ClaudeOnly says that the harness works only with Anthropic's models, even at a provider that serves many makers' models.
	ClaudeOnly bool
	// Subscriptions says that the harness may use a Claude subscription's token in place of an API key.
	Subscriptions bool
	// InFirstRelease says that Holdco's first release knows this harness. Any other harness is refused until every node is upgraded.
	InFirstRelease bool
}

// Harnesses lists every harness. To add one, add a row here, and a file in office/guest/harness that registers its adapter.
var Harnesses = []Harness{
	{Name: Builtin, Title: "Builtin", Protocols: []string{Messages, Chat, Responses}, Temperature: true, AdaptiveThinkingOnly: true, InFirstRelease: true},
	{Name: ClaudeCode, Title: "Claude Code", Program: "claude", Protocols: []string{Messages}, ClaudeOnly: true, Subscriptions: true, InFirstRelease: true},
	{Name: Codex, Title: "Codex", Program: "codex", Protocols: []string{Responses}},
	{Name: Pi, Title: "Pi", Program: "pi", Protocols: []string{Messages, Chat, Responses}, Temperature: true, InFirstRelease: true},
}

// FindHarness returns the harness with this name, or the zero Harness if there is none.
func FindHarness(name string) Harness {
	if i := slices.IndexFunc(Harnesses, func(h Harness) bool { return h.Name == name }); i >= 0 {
		return Harnesses[i]
	}
	return Harness{}
}

// HarnessNames lists the harnesses for which keep returns true, or all of them if keep is nil.
func HarnessNames(keep func(Harness) bool) (names []string) {
	for _, h := range Harnesses {
		if keep == nil || keep(h) {
			names = append(names, h.Name)
		}
	}
	return names
}

// Programs lists the commands of all harnesses but the builtin one.
func Programs() (programs []string) {
	for _, h := range Harnesses {
		if h.Program != "" {
			programs = append(programs, h.Program)
		}
	}
	return programs
}
