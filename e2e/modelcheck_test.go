//go:build full

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
	"holdco/office/client/modelcheck"
)

// truncatingLikeOllama imitates Ollama, which silently truncates a long prompt: the model named "ollama" always reports that it
// read 4,096 tokens.
func truncatingLikeOllama(provider http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		provider.ServeHTTP(answer, r)
		body := answer.Body.String()
		if strings.Contains(body, `"model":"ollama"`) {
			body = regexp.MustCompile(`"prompt_tokens":\d+`).ReplaceAllString(body, `"prompt_tokens":4096`)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		fmt.Fprint(w, body)
	})
}

func TestModelCheckNamesWhatIsWrongWithEachSetting(t *testing.T) {
	t.Parallel()
	provider := standin.New(func(r *standin.Request) standin.Reply {
		switch r.Model {
		case "talker":
			return standin.Reply{Text: "I would call show_firm.\x1b[2J"}
		case "gpt-6-astra":
			return standin.Reply{Fault: &standin.Fault{Status: 429, Body: `{"error": {"code": "insufficient_quota", "message": "You exceeded your current quota."}}`}}
		}
		return standin.Reply{Calls: []replies.Call{{Name: "show_firm"}}}
	}, standInKey)
	provider.SetModel("small", standin.Model{Maker: models.Local, Window: 4096, Output: 4096})
	provider.SetModel("least", standin.Model{Maker: models.Local, Window: 8000, Output: 8000})
	m, server := newNetwork(t).withProviders(truncatingLikeOllama(provider))
	dev := m.withAgentCLIs().dev()
	dev.setProviderKeys()
	dev.holdcoWithInput("made-up-wrong-key", "secret", "set", "wrong", "--host", "api.anthropic.com").ok()

	const claude = "model: anthropic/claude-opus-5-5, secret: api.anthropic.com"
	cases := map[string][3]string{
		"ceo":      {claude, "ok"},
		"cli":      {claude + ", harness: claude-code", "ok"},
		"gemini":   {"model: gemini/gemini-3.8-flash, harness: pi", "ok"},
		"codex":    {"model: openai/gpt-5.5, harness: codex", "ok"},
		"key":      {"model: anthropic/claude-opus-5-5, secret: wrong", "bad_key", "invalid x-api-key"},
		"no-key":   {"model: anthropic/claude-opus-5-5, secret: missing", "cannot_start", "the role no-key"},
		"credit":   {"model: openai/gpt-6-astra", "no_credit", "exceeded your current quota"},
		"setting":  {"model: openai/gpt-5.5, temperature: 0.5", "bad_request", "temperature"},
		"name":     {"model: openrouter/deepseek/no-such", "bad_request", "not a valid model ID"},
		"no-tools": {"model: local/talker, base_url: '" + server + "'", "no_tools", "I would call"},
		"context":  {"model: local/small, base_url: '" + server + "'", "short_context", "4096 tokens"},
		"cut":      {"model: local/ollama, tools: [send_mail], base_url: '" + server + "'", "short_context", "read 4096 tokens"},
		"least":    {"model: local/least, context_window: 8k, base_url: '" + server + "'", "ok"},
		"down":     {"model: local/m, base_url: '" + strings.Replace(server, "8000", "8001", 1) + "'", "outage", "refused"},
	}
	roles := "budget: 1M\nroles:"
	for role, c := range cases {
		roles += fmt.Sprintf("\n  %s: {prompt: Work., %s}", role, c[0])
	}
	results := decode[[]modelcheck.Result](t, dev.holdco("model", "check", firmFile(t, "budget: 1M", roles), "--json").exits(1).stdout)
	answered := 0
	for _, r := range results {
		c := cases[r.Roles[0]]
		if r.Verdict != c[1] || !strings.Contains(r.Cause, c[2]) || (r.Tokens > 0) != (r.Verdict == "ok" || r.Verdict == "no_tools" || r.Roles[0] == "cut") {
			t.Errorf("want %q, got %+v", c, r)
		}
		if r.Tokens > 0 {
			answered++
		}
	}
	for _, e := range provider.Exchanges() {
		if e.Usage.Output > 0 {
			answered--
		}
	}
	if len(results) != len(cases) || answered != 0 {
		t.Errorf("there are %d results, and %d fewer paid requests than that should take", len(results), answered)
	}

	text := dev.holdco("model", "check", firmFile(t, "playbook/news-portal", "local/talker\n  base_url: "+server)).exits(1).stdout
	contains(t, text, "ceo, cto", "no_tools", "--jinja")
	if strings.Contains(text, "\x1b") {
		t.Errorf("a model steered the terminal: %q", text)
	}
	contains(t, dev.holdco("model", "check", firmFile(t, "playbook/news-portal", "openai/gpt-5.5")).ok(), "Verdict:", "ok")
	if firms := dev.holdco("firm", "list", "--json").ok(); strings.Contains(firms, "model-check") {
		t.Errorf("the check left firms: %s", firms)
	}
}
