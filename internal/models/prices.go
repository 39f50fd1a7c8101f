package models

import (
	"strings"

	"holdco/internal/lazyre"
)

// families are those whose makers set their prices, whoever serves them. Each pattern is searched in a model's name.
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
	// openWeights is OpenAI's family that anyone may serve, and many do for very little.
	openWeights = lazyre.New(`gpt-?oss`)
	// topTier marks a family's dearest models. A thousand of their tokens may cost more than a million of its cheapest.
	topTier = lazyre.New(`\b(pro|opus|ultra)\b`)
)

const leastTopTierOutputPrice = 1

// LeastOutputPrice is in dollars for a million tokens, by a model's provider and by what its name tells of its family.
// A lower price is more likely that of a thousand.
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
