package models

import (
	"cmp"
	"strconv"

	"holdco/internal/lazyre"
)

// Claude holds the restrictions on one of Anthropic's models, as far as its name shows them.
type Claude struct {
	// NoTemperature says that the model rejects a temperature other than the default of 1.
	NoTemperature bool
	// NoAdaptiveThinking says that the model takes only a budget of tokens for thinking, and not an effort.
	NoAdaptiveThinking bool
	// ThinksUnasked says that the model thinks, and bills for it, even if a request has no `thinking` field.
	ThinksUnasked bool
}

// claudeVersion matches claude-opus-4-7, claude-haiku-4-5-20251001, claude-3-7-sonnet and OpenRouter's claude-opus-4.7.
var claudeVersion = lazyre.New(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d))?(?:\D|$)`)

// ClaudeRules returns the restrictions on the named model. It returns the zero Claude if the name has no known form.
func ClaudeRules(name string) Claude {
	match := claudeVersion().FindStringSubmatch(name)
	if match == nil {
		return Claude{}
	}
	version, _ := strconv.Atoi(match[1] + cmp.Or(match[2], "0")) // The pattern matches only digits here.
	return Claude{NoTemperature: version >= 47, NoAdaptiveThinking: version < 46, ThinksUnasked: version >= 50}
}
