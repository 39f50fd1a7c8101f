package spec_test

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/office/spec"
)

func TestPricesThatWouldCapNothingAreRefused(t *testing.T) {
	price := func(input, output, cacheRead, cacheWrite float64) *api.Price {
		return &api.Price{Input: input, Output: output, CacheRead: cacheRead, CacheWrite: cacheWrite}
	}
	for _, c := range []struct {
		model   string
		price   *api.Price
		refusal string
	}{
		{"anthropic/m", price(3e-6, 15e-6, 3e-6, 3e-6), "for one token"},
		{"local/m", &api.Price{Input: 3e-6, Output: 15e-6, Cheap: true}, "for one token"},
		{"playbook/m", price(0.003, 0.015, 0.003, 0.003), "which would be 3 and 15"},
		{"anthropic/m", price(0.015, 0.075, 0.0015, 0.03), "for a thousand"},
		{"openrouter/anthropic/claude-opus", price(0.015, 0.075, 0.0015, 0.03), "for a thousand"},
		{"openai/m", price(0.015, 0.12, 0.015, 0.015), "for a thousand"},
		{"openrouter/openai/gpt-5-pro", price(0.015, 0.12, 0.015, 0.015), "which would be 15 and 120"},
		{"openrouter/openai/a-later-one", price(0.015, 0.12, 0.015, 0.015), "for a thousand"},
		{"local/GPT_4", price(0.03, 0.06, 0.03, 0.03), "for a thousand"},
		{"local/team/o1", price(0.015, 0.06, 0.0075, 0.015), "for a thousand"},
		{"local/opus4", price(0.015, 0.075, 0.0015, 0.03), "for a thousand"},
		{"openai/o1-pro", price(0.15, 0.6, 0.15, 0.15), "for a thousand"},
		{"openrouter/google/gemini-3-pro", price(0.015, 0.12, 0.015, 0.015), "for a thousand"},
		{"openrouter/x-ai/grok-4", price(0.015, 0.075, 0.015, 0.015), "for a thousand"},
		{"playbook/news-portal", price(0.015, 0.12, 0.015, 0.015), "for a thousand"},
		{"gemini/m", price(2, 0.012, 0.2, 2), "for a thousand"},
		{"anthropic/m", price(3, 15, 0.003, 0.006), "cache_write looks like a price for a thousand"},
		{"anthropic/m", nil, "all of its prices are 0"},
		{"openrouter/vendor/m", price(0, 0, 0, 0), "all of its prices are 0"},
		{"local/m", price(3, 0, 3, 3), "input or output is 0"},
		{"anthropic/m", price(3, 15, 0, 0), "cache_read or cache_write is 0"},

		{"openai/m", price(0.05, 0.40, 0.005, 0.05), ""},
		{"gemini/m", price(0.0375, 0.15, 0.01, 0.0375), ""},
		{"openrouter/vendor/m", price(0.01, 0.02, 0.01, 0.01), ""},
		{"openrouter/vendor/m", &api.Price{Input: 0.005, Output: 0.01, Cheap: true}, ""},
		{"openrouter/openai/gpt-5-nano", price(0.05, 0.40, 0.005, 0.05), ""},
		{"local/gpt-4o-mini", price(0.15, 0.6, 0.075, 0.15), ""},
		{"openrouter/openai/gpt-oss-20b", price(0.03, 0.14, 0.03, 0.03), ""},
		{"openrouter/google/gemma-3-4b-it", price(0.017, 0.068, 0.017, 0.017), ""},
		{"openrouter/sao10k/l3-lunaris-8b", price(0.04, 0.05, 0.04, 0.04), ""},
		{"openrouter/nousresearch/hermes-2-pro-llama-3-8b", price(0.025, 0.08, 0.025, 0.025), ""},
		{"local/qwen-opus-distill", &api.Price{Input: 0.02, Output: 0.05, Cheap: true}, ""},
		{"openrouter/vendor/m:free", price(0, 0, 0, 0), ""},
		{"local/m", price(0, 0, 0, 0), ""},
		{"gemini/m", &api.Price{Cheap: true}, ""},
	} {
		err := spec.CheckPrices(map[string]*api.Price{c.model: c.price})
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s at %v gives %v", c.model, c.price, err)
		}
	}
}
