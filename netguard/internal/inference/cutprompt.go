package inference

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// minContext is below any context that a server runs with. A smaller count is that of a server that doesn't count.
const minContext = 1024

// CutPrompt says what shows that the server read only a part of the prompt, or returns "". Ollama cuts a prompt
// that is longer than its context, and the count in its usage is the only sign.
//
// Bytes make a poor measure, since a token may hold one or dozens. So the count must be below the number of
// words, which no tokenizer joins, or be a context's usual size while far below the guess. Thinking and tools are
// left out of the words, because a chat template may drop them.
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

// nearPowerOfTwo allows for the few tokens that Ollama adds to what it keeps, which is a context or half of one.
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
