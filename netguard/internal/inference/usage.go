package inference

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"holdco/internal/models"
	"holdco/record"
)

// readUsage reads a usage object. Counts in a stream are running totals, never increments.
func (r *Reply) readUsage(usage any, final bool) {
	var t record.Tokens
	switch {
	case at(usage, "prompt_tokens") != nil || at(usage, "completion_tokens") != nil:
		t = openAIUsage(usage, "prompt_tokens", "completion_tokens")
	case r.request.API == models.Responses:
		t = openAIUsage(usage, "input_tokens", "output_tokens")
	case at(usage, "input_tokens") != nil || at(usage, "output_tokens") != nil:
		t = anthropicUsage(r.Counted, usage)
	default:
		return
	}
	// No request is free, so all zeros mean that the server hasn't counted.
	if t == (record.Tokens{}) {
		return
	}
	r.Counted, r.hasInput = t, t.Input+t.CacheWrite+t.CacheRead > 0
	r.hasFinal = r.hasFinal || final && (at(usage, "output_tokens") != nil || at(usage, "completion_tokens") != nil)
}

// anthropicUsage returns t updated with one of Anthropic's usage objects, which may leave out the counts that haven't changed.
func anthropicUsage(t record.Tokens, usage any) record.Tokens {
	// A gateway may first report an estimated input count, and later report the same tokens as cached. Don't count them twice.
	if at(usage, "input_tokens") != nil && count(usage, "cache_read_input_tokens")+count(usage, "cache_creation_input_tokens") > t.CacheRead+t.CacheWrite {
		t.Input = 0
	}
	for key, field := range map[string]*int64{
		"input_tokens": &t.Input, "output_tokens": &t.Output,
		"cache_creation_input_tokens": &t.CacheWrite, "cache_read_input_tokens": &t.CacheRead,
	} {
		// The tokens of a provider's extra work, such as compaction, appear only in the list "iterations".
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
func openAIUsage(usage any, input, output string) (t record.Tokens) {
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

// Tokens returns the provider's counts, with a guess in place of any that it didn't give in full.
func (r *Reply) Tokens() (t record.Tokens, estimated bool) {
	t = r.Counted
	if !r.hasInput {
		t.Input += estimateTokens(r.request.Messages())
	}
	if !r.hasFinal {
		t.Output = max(t.Output, estimateTokens(r.Messages()), int64(r.streamed/bytesPerToken))
	}
	return t, !r.hasInput || !r.hasFinal
}

// minContext is smaller than any real context window. A server that reports fewer input tokens may not be counting at all.
const minContext = 1024

// CutPrompt returns a description of the evidence that the server read only part of the prompt, or "". Ollama silently truncates
// a prompt that is longer than its context window, and its count of input tokens is the only sign.
//
// The prompt's true number of tokens is unknown, so the count is taken as evidence in only two cases. Either it is clearly below
// the number of words, though every word takes at least one token. Or it is far below an estimate from the prompt's size, and is
// also a typical size for a context window. Thinking and tools don't count as words, because a server may rightly leave them out.
func (r *Reply) CutPrompt() string {
	counted := r.Counted.Input + r.Counted.CacheWrite + r.Counted.CacheRead
	if counted < minContext || r.request.asksToDropContext() {
		return ""
	}
	var spoken, guess int64
	for _, m := range r.request.Messages() {
		n := words(m.Text)
		for _, result := range m.Results {
			n += words(result.Text)
		}
		if m.Role != "tools" {
			spoken += n
		}
		for _, call := range m.Calls {
			n += words(call.Input)
		}
		guess += min(int64(m.Size()-len(m.Thinking))/bytesPerToken, 2*n)
	}
	if counted >= spoken*9/10 && (counted >= guess*3/4 || !nearPowerOfTwo(counted)) {
		return ""
	}
	return fmt.Sprintf("the server read %d tokens of a prompt of about %d, and dropped the rest without an error", counted, max(guess, spoken))
}

// nearPowerOfTwo reports whether n is within a few tokens of a power of two, as the length of a truncated prompt is. Context
// windows are powers of two, and Ollama cuts a prompt to about a whole window or half of one.
func nearPowerOfTwo(n int64) bool {
	const margin = 4
	return n-int64(1)<<(bits.Len64(uint64(n+margin))-1) <= margin
}

func (r *Request) asksToDropContext() bool {
	edits := list(cmp.Or(at(r.fields, "context_management", "edits"), at(r.fields, "context_management")))
	return text(r.fields, "truncation") == "auto" ||
		slices.ContainsFunc(edits, func(edit any) bool { return !strings.HasPrefix(text(edit, "type"), "clear_thinking") })
}

// words counts the runs of ASCII letters that follow white space or a quote.
func words(s string) (n int64) {
	for i := range len(s) {
		if c := s[i] | 0x20; c >= 'a' && c <= 'z' && (i == 0 || s[i-1] <= ' ' || s[i-1] == '"') {
			n++
		}
	}
	return n
}
