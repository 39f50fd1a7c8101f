package models

import (
	"cmp"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
)

// This file infers two things from a model's name: the model's lowest believable price, and which settings it accepts.

// families lists the model families whose prices are set by their makers, at any provider. Each pattern is matched against a model's
// name.
var families = []struct {
	name             lazyre.Regexp
	leastOutputPrice float64
}{
	{lazyre.New(`claude|\b(anthropic|opus|sonnet|haiku)`), 0.2},
	{lazyre.New(`chatgpt|gpt-?([3-9]|\d\d)|\b(openai|azure|codex|o[1-9])\b`), 0.2},
	{lazyre.New(`gemini`), 0.05},
	{lazyre.New(`\b(grok|x-?ai\b|sonar|perplexity|kimi|mistral-(large|medium)|command-(a|r-plus)\b|nova-(pro|premier))`), 0.2},
}

var (
	// openWeights matches OpenAI's open models, which anyone may serve, often very cheaply.
	openWeights = lazyre.New(`gpt-?oss`)
	// topTier matches a family's most expensive models. They get a higher minimum price, since a price for only a thousand of their
	// tokens could exceed the family's minimum for a million, and the mistake would go unnoticed.
	topTier = lazyre.New(`\b(pro|opus|ultra)\b`)
)

const leastTopTierOutputPrice = 1

// LeastOutputPrice returns the lowest believable price, in dollars, of a million output tokens of a model. A user who gives a
// lower price has probably given the price of a thousand tokens.
func LeastOutputPrice(provider, model string) float64 {
	least, name := FindProvider(provider).LeastOutputPrice, strings.ReplaceAll(strings.ToLower(model), "_", "-")
	for _, family := range families {
		if !family.name.MatchString(name) || openWeights.MatchString(name) {
			continue
		}
		least = max(least, family.leastOutputPrice)
		if topTier.MatchString(name) {
			least = max(least, leastTopTierOutputPrice)
		}
	}
	return least
}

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
