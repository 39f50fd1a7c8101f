package standin

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"holdco/internal/models"
)

// Model holds one model's limits and prices.
type Model struct {
	// Maker is the provider that serves the model. OpenRouter serves it too.
	Maker string
	// Window is the context size, Output the longest reply, and MinCached the shortest prefix that is cached, all in tokens.
	Window, Output, MinCached int
	// Thinks says that the model thinks by default, and accepts no temperature. If it is false, a Claude model is of the older
	// kind: it thinks only if given budget_tokens, and accepts its earlier thinking back even after the conversation has been
	// edited.
	Thinks bool
	Prices Prices
	// Tiers multiplies the prices, by the request's speed or service_tier.
	Tiers map[string]float64
	// LongPrompt is the prompt size above which input costs twice as much, and output 1.5 times as much.
	LongPrompt int
}

// Prices are dollars for a million tokens. A cache write that lasts an hour costs twice Input.
type Prices struct{ Input, CacheRead, CacheWrite, Output float64 }

var (
	openAITiers = map[string]float64{"flex": 0.5, "priority": 2, "fast": 2, "ultrafast": 6}
	geminiTiers = map[string]float64{"flex": 0.5, "priority": 1.8}
)

// Models are the models that a new stand-in serves, at the list prices of December 2026 from LiteLLM's price table. DeepSeek's
// prices are made up. A local server serves a model of any name for free, with the limits of "local".
var Models = map[string]Model{
	"claude-fable-5-1":       {models.Anthropic, 1_000_000, 128_000, 512, true, Prices{10, 0.25, 12.5, 50}, nil, 0},
	"claude-opus-5-5":        {models.Anthropic, 1_000_000, 128_000, 512, true, Prices{4, 0.2, 5, 20}, map[string]float64{"fast": 2}, 0},
	"claude-sonnet-5-5":      {models.Anthropic, 1_000_000, 128_000, 512, true, Prices{2, 0.1, 2.5, 10}, nil, 0},
	"claude-haiku-4-5":       {models.Anthropic, 200_000, 64_000, 4096, false, Prices{1, 0.1, 1.25, 5}, nil, 0},
	"gpt-6-astra":            {models.OpenAI, 922_000, 128_000, 1024, true, Prices{10, 1, 12.5, 50}, openAITiers, 272_000},
	"gpt-6.1-sol":            {models.OpenAI, 922_000, 128_000, 1024, true, Prices{2, 0.1, 2.5, 10}, openAITiers, 272_000},
	"gpt-5.5":                {models.OpenAI, 1_050_000, 128_000, 1024, true, Prices{5, 0.5, 0, 30}, map[string]float64{"flex": 0.5, "priority": 2.5, "fast": 2.5}, 272_000},
	"gpt-4.1":                {models.OpenAI, 1_047_576, 32_768, 1024, false, Prices{2, 0.5, 0, 8}, map[string]float64{"priority": 1.75, "fast": 1.75}, 0},
	"gemini-3.1-pro-preview": {models.Gemini, 1_048_576, 65_536, 4096, true, Prices{2, 0.2, 0, 12}, geminiTiers, 200_000},
	"gemini-3.8-flash":       {models.Gemini, 1_048_576, 65_536, 4096, true, Prices{0.75, 0.075, 0, 3.75}, geminiTiers, 0},
	"deepseek-v4.1-flash":    {models.OpenRouter, 1_000_000, 128_000, 64, true, Prices{0.2, 0.02, 0, 0.8}, nil, 0},
	"local":                  {models.Local, 131_072, 131_072, 16, true, Prices{}, nil, 0},
}

func (r *Request) findModel(known map[string]Model) *Refusal {
	name := r.Model
	if r.Provider == models.OpenRouter {
		_, name, _ = strings.Cut(name, "/")
		if strings.HasPrefix(name, "claude") {
			name = strings.ReplaceAll(name, ".", "-")
		}
	}
	m, ok := known[name]
	switch {
	case r.Provider == models.Local && m.Maker != models.Local:
		r.model = known["local"]
		return nil
	case ok && (m.Maker == r.Provider || r.Provider == models.OpenRouter):
		r.model = m
		return nil
	case r.Provider == models.OpenRouter:
		return refuse(RuleModel, "%s is not a valid model ID", r.Model)
	}
	words := map[string]string{models.Anthropic: "model: %s", models.Gemini: "models/%s is not found for API version v1main"}
	return &Refusal{Rule: RuleModel, Status: http.StatusNotFound, Code: "model_not_found",
		Message: fmt.Sprintf(cmp.Or(words[r.Provider], "The model `%s` does not exist or you do not have access to it."), r.Model)}
}

// maxOutput returns the request's limit on the reply's tokens, or 0 if it sets none.
func (r *Request) maxOutput() int {
	return cmp.Or(number(r.JSON["max_completion_tokens"]), number(r.JSON["max_output_tokens"]), number(r.JSON["max_tokens"]))
}

func (r *Request) checkLimits() *Refusal {
	for _, p := range r.parts {
		r.Tokens += p.tokens
	}
	window, output := r.model.Window, r.maxOutput()
	switch {
	case r.onlyCounts:
		return nil
	case output > r.model.Output && r.Provider == models.Anthropic:
		return refuse(RuleParameter, "max_tokens: %d > %d, which is the maximum allowed number of output tokens for %s", output, r.model.Output, r.Model)
	case output > r.model.Output && r.Provider == models.OpenAI && r.Protocol == models.Chat:
		return refuse(RuleParameter, "max_tokens is too large: %d. This model supports at most %d completion tokens, whereas you provided %[1]d.", output, r.model.Output)
	case r.Provider == models.Local && r.Tokens+output > window:
		return refuse(RuleContext, "This model's maximum context length is %d tokens. However, you requested %d tokens (%d in the messages, %d in the completion). "+
			"Please reduce the length of the messages or completion.", window, r.Tokens+output, r.Tokens, output)
	case r.Provider == models.OpenRouter && r.Tokens+output > window:
		return refuse(RuleContext, "This endpoint's maximum context length is %d tokens. However, you requested about %d tokens (%d of text input, %d in the output). "+
			"Please reduce the length of either one.", window, r.Tokens+output, r.Tokens, output)
	case r.Tokens <= window:
		return nil
	case r.Provider == models.Anthropic:
		return refuse(RuleContext, "prompt is too long: %d tokens > %d maximum", r.Tokens, window)
	case r.Provider == models.Gemini:
		return refuse(RuleContext, "The input token count (%d) exceeds the maximum number of tokens allowed (%d).", r.Tokens, window)
	case r.Protocol == models.Chat:
		return refuse(RuleContext, "This model's maximum context length is %d tokens. However, your messages resulted in %d tokens. Please reduce the length of the messages.",
			window, r.Tokens).about("messages", "context_length_exceeded")
	}
	return refuse(RuleContext, "Your input exceeds the context window of this model. Please adjust your input and try again.").about("input", "context_length_exceeded")
}
