package inference

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// minContext is smaller than any real context window. A server that reports fewer input tokens may not be counting at all.
const minContext = 1024

// CutPrompt returns a description of the evidence that the server read only part of the prompt, or "". Ollama silently truncates
// a prompt that is longer than its context window, and its count of input tokens is the only sign.
//
// Bytes are a poor measure, since a token may hold one byte or dozens. So the count must either be below the number of words,
// since no tokenizer joins words, or be a usual size for a context window and far below the estimate. Thinking and tools are left
// out of the number of words, because a chat template may drop them.
func (r *Reply) CutPrompt() string {
	counted := r.tokens.Input + r.tokens.CacheWrite + r.tokens.CacheRead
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

// nearPowerOfTwo reports whether n is within a few tokens of a power of two. Ollama keeps a whole context window or half of one,
// and adds a few tokens.
func nearPowerOfTwo(n int64) bool {
	const margin = 4
	return n-int64(1)<<(bits.Len64(uint64(n+margin))-1) <= margin
}

func (r *Request) asksToDropContext() bool {
	edits := list(r.fields, "context_management")
	if nested := list(r.fields, "context_management", "edits"); nested != nil {
		edits = nested
	}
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
