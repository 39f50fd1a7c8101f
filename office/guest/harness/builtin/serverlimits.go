package builtin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
	"holdco/office/internal/harnessrpc"
)

// This file learns a server's limits from the errors with which it rejects requests. Servers share no codes for these errors, so
// it matches their text.

var (
	// statedWindow matches the context size in the errors of vLLM, OpenRouter, Anthropic, llama.cpp and Gemini.
	statedWindow = lazyre.New(`(?i)(?:maximum context length is|tokens >|available context size \(|n_ctx\W+|number of tokens allowed \() ?(\d{4,8})\b`)
	// statedOutput matches a model's output limit in the errors of Anthropic and OpenAI.
	statedOutput = lazyre.New(`(?i)(?:max_tokens: \d+ >|supports at most) (\d{3,7})\b`)
)

// The parameters that the harness sends by default, and can do without.
const (
	// If a server rejects plainMaxTokens, the harness sends max_completion_tokens instead.
	plainMaxTokens     = "max_tokens"
	reasoningSummary   = "reasoning.summary"
	encryptedReasoning = "include"
)

var refusedParameter = map[string]lazyre.Regexp{
	plainMaxTokens:     lazyre.New(`(?i)use \W*max_completion_tokens`),
	reasoningSummary:   lazyre.New(`(?i)reasoning.summar|(unsupported|unknown) parameter\W+reasoning`),
	encryptedReasoning: lazyre.New(`(?i)encrypted content is not supported|param\w*\W+include\b`),
}

// serverLimits is what a server's errors have revealed: its context size and output limit, in tokens.
type serverLimits struct {
	Window int64 `json:"window,omitempty"`
	Output int64 `json:"output,omitempty"`
	// Without lists the parameters that the server rejects.
	Without []string `json:"without,omitempty"`
}

func (m *model) sends(parameter string) bool { return !slices.Contains(m.learned.Without, parameter) }

// effectiveTurn returns the turn's settings, with the server's context size if that is smaller than the turn's.
func (m *model) effectiveTurn() harnessrpc.Turn {
	t := m.turn
	if window := m.learned.Window; window > 0 && window < t.Window() {
		t.ContextWindow, t.MaxOutput = window, min(t.MaxOutput, window/2)
	}
	return t
}

func (m *model) outputLimit() int64 {
	limit := m.effectiveTurn().OutputLimit()
	return min(limit, cmp.Or(m.learned.Output, limit))
}

// learnFrom updates the server's limits from an error's text, and reports whether the request has changed and is worth sending
// again. If the firm file sets an output limit for the worker's role, an output limit in the error is ignored.
func (m *model) learnFrom(words string) bool {
	for parameter, pattern := range refusedParameter {
		if m.sends(parameter) && pattern.MatchString(words) {
			m.learned.Without = append(m.learned.Without, parameter)
			return true
		}
	}
	before := m.outputLimit()
	if window := stated(statedWindow, words); window > 0 && window < m.effectiveTurn().Window() {
		m.learned.Window = window
	}
	if output := stated(statedOutput, words); output > 0 && output < before && m.turn.MaxOutput == 0 {
		m.learned.Output = output
	}
	return m.outputLimit() < before
}

func stated(pattern lazyre.Regexp, words string) int64 {
	match := pattern().FindStringSubmatch(strings.ReplaceAll(words, `\u003e`, ">"))
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseInt(match[1], 10, 64) // The pattern matches only digits here.
	return n
}
