package inference

import "holdco/internal/models"

// readUsage reads a usage object. Counts in a stream are running totals, never increments.
func (r *Reply) readUsage(usage any, final bool) {
	var t Tokens
	switch {
	case at(usage, "prompt_tokens") != nil || at(usage, "completion_tokens") != nil:
		t = openAIUsage(usage, "prompt_tokens", "completion_tokens")
	case r.request.API == models.Responses:
		t = openAIUsage(usage, "input_tokens", "output_tokens")
	case at(usage, "input_tokens") != nil || at(usage, "output_tokens") != nil:
		t = r.tokens.updated(usage)
	default:
		return
	}
	// No request is free, so all zeros mean that the server hasn't counted.
	if t == (Tokens{}) {
		return
	}
	r.tokens, r.hasInput = t, t.Input+t.CacheWrite+t.CacheRead > 0
	r.hasFinal = r.hasFinal || final && (at(usage, "output_tokens") != nil || at(usage, "completion_tokens") != nil)
}

// updated returns t after one of Anthropic's usage objects, which may leave out what hasn't changed.
func (t Tokens) updated(usage any) Tokens {
	// A gateway may start with a guess at the input, and then find all of it in the cache.
	if at(usage, "input_tokens") != nil && count(usage, "cache_read_input_tokens")+count(usage, "cache_creation_input_tokens") > t.CacheRead+t.CacheWrite {
		t.Input = 0
	}
	for key, field := range map[string]*int64{
		"input_tokens": &t.Input, "output_tokens": &t.Output,
		"cache_creation_input_tokens": &t.CacheWrite, "cache_read_input_tokens": &t.CacheRead,
	} {
		// Work that the provider does on the side, such as compaction, is listed only by iteration.
		var sum int64
		for _, iteration := range list(usage, "iterations") {
			sum += count(iteration, key)
		}
		if n := max(count(usage, key), min(sum, maxCount)); n > 0 {
			*field = n
		}
	}
	return t
}

// openAIUsage reads the usage of Chat or Responses, which differ only in their keys. Their input count includes the cached
// tokens.
func openAIUsage(usage any, input, output string) (t Tokens) {
	prompt, details := count(usage, input), at(usage, input+"_details")
	t.CacheRead = min(max(count(details, "cached_tokens"), count(usage, "prompt_cache_hit_tokens")), prompt)
	t.CacheWrite = min(count(details, "cache_write_tokens"), prompt-t.CacheRead)
	t.Input = prompt - t.CacheRead - t.CacheWrite
	// The output should include reasoning, but Gemini and others count that only in the total.
	t.Output = count(usage, output)
	if prompt > 0 {
		t.Output = max(t.Output, count(usage, "total_tokens")-prompt)
	}
	return t
}

// Counted returns the tokens that the provider has reported so far.
func (r *Reply) Counted() Tokens { return r.tokens }

// Tokens returns the provider's counts, with a guess in place of any that it didn't give in full.
func (r *Reply) Tokens() (t Tokens, estimated bool) {
	t = r.tokens
	if !r.hasInput {
		for _, m := range r.request.Messages() {
			t.Input += m.tokens()
		}
	}
	if !r.hasFinal {
		var seen int64
		for _, m := range r.Messages() {
			seen += m.tokens()
		}
		t.Output = max(t.Output, seen, int64(r.streamed/bytesPerToken))
	}
	return t, !r.hasInput || !r.hasFinal
}
