//go:build full

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
)

const apiKey, planToken, routerKey = "sk-ant-api03-made-up", "sk-ant-oat01-made-up", "sk-or-made-up"

const openAIKey, geminiKey = "sk-proj-made-up", "AIza-made-up"

// standIn is a provider that answers from a playbook, whatever the model, and keeps the first request.
type standIn struct {
	address string
	book    *playbook.Playbook

	mu     sync.Mutex
	header http.Header
	path   string
	body   map[string]json.RawMessage
	// modify, if it is set, modifies each answer before it is sent.
	modify func(*httptest.ResponseRecorder)
}

// withCache edits a reply to report cache reads and writes. Each kind of token gets a different count, so that a test notices if
// two kinds are mixed up.
var withCache = strings.NewReplacer(`"cache_read_input_tokens":0`, `"cache_read_input_tokens":300`, `"cached_tokens":0`, `"cached_tokens":300`,
	`"cache_creation_input_tokens":0`, `"cache_creation_input_tokens":20`, `"cache_write_tokens":0`, `"cache_write_tokens":20`)

var basePath = regexp.MustCompile(`^.*/v1(beta/openai)?/`)

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body map[string]json.RawMessage
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		http.NotFound(w, r)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.body == nil {
		s.header, s.path, s.body = r.Header.Clone(), r.Host+r.URL.Path, maps.Clone(body)
	}
	body["model"] = json.RawMessage(`"stand-in"`)
	text, _ := json.Marshal(body)
	r.Header, r.Body, r.URL.Path = http.Header{"X-Api-Key": {"any"}}, io.NopCloser(bytes.NewReader(text)), basePath.ReplaceAllString(r.URL.Path, "/v1/")
	answer := httptest.NewRecorder()
	playbook.Handler("any", s.book).ServeHTTP(answer, r)
	if s.modify != nil {
		s.modify(answer)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = withCache.WriteString(w, answer.Body.String())
}

func (s *standIn) set(spoil func(*httptest.ResponseRecorder)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modify = spoil
}

// newProviders starts `holdco dev` with the agent CLIs, and a stand-in that answers at the providers' names and on port 8000.
func newProviders(t *testing.T, ceoSteps string) (*daemon, *standIn) {
	book, err := playbook.Parse("stand-in", []byte(ceoScript(ceoSteps)))
	check(t, err)
	lan := newNetwork(t)
	far := lan.machine()
	provider := &standIn{address: far.address, book: book}
	roots := far.serveTLS(provider, standin.Hosts...)
	plain := &http.Server{Handler: provider}
	go plain.Serve(far.listen(8000)) //nolint:errcheck // It only ends by being closed.
	t.Cleanup(func() { plain.Close() })
	dev := lan.machine().withAgentCLIs().withFile("/etc/hosts", far.address+" "+strings.Join(standin.Hosts, " ")+"\n").with("SSL_CERT_FILE=" + roots).dev()
	dev.holdcoWithInput(apiKey, "secret", "set", "anthropic", "--host", "api.anthropic.com").ok()
	dev.holdcoWithInput(planToken, "secret", "set", "plan", "--host", "api.anthropic.com").ok()
	dev.holdcoWithInput(routerKey, "secret", "set", "openrouter", "--host", "openrouter.ai").ok()
	dev.holdcoWithInput(openAIKey, "secret", "set", "openai", "--host", "api.openai.com").ok()
	dev.holdcoWithInput(geminiKey, "secret", "set", "gemini", "--host", "generativelanguage.googleapis.com").ok()
	return dev, provider
}

func TestEachHarnessBringsItsKeyAndSettingsToItsProvider(t *testing.T) {
	t.Parallel()
	dev, provider := newProviders(t, "  - run: env | grep -c made-up || true\n  - call: show_firm\n")
	const messages, chat = "api.anthropic.com/v1/messages", "openrouter.ai/api/v1/chat/completions"
	const responses = "api.openai.com/v1/responses"
	const pinned, routed = "routing: {providers: deepinfra}", `provider:{"order":["deepinfra"],"allow_fallbacks":false}`
	server := provider.address + ":8000"
	for _, c := range []struct {
		harness, model, settings, path, key string
		body                                []string
	}{
		{"claude-code", "anthropic/claude-opus-5-5", "effort: low", messages, apiKey, []string{`output_config:{"effort":"low"}`}},
		{"claude-code", "anthropic/claude-opus-5-5", "secret: plan", messages, "Bearer " + planToken, nil},
		{"claude-code", "openrouter/anthropic/claude-opus-5.5", pinned, "openrouter.ai/api/v1/messages", "Bearer " + routerKey, []string{routed}},
		{"claude-code", "local/qwen3:8b", "base_url: 'http://" + server + "', max_output: 2k", server + "/v1/messages", "", []string{"max_tokens:2000"}},
		{"pi", "anthropic/claude-opus-5-5", "effort: low", messages, apiKey, []string{`output_config:{"effort":`, "fallbacks:", "thread:"}},
		{"pi", "openrouter/deepseek/deepseek-v4.1-flash", pinned + ", temperature: 0, effort: high", chat, "Bearer " + routerKey,
			[]string{routed, "temperature:0", `reasoning:{"effort":"high"}`}},
		{"pi", "local/qwen3:8b", "base_url: 'http://" + server + "/v1', effort: low", server + "/v1/chat/completions", "", []string{`reasoning_effort:"low"`}},
		{"pi", "local/qwen3:8b", "api: responses, base_url: 'http://" + server + "/team/a/v1', max_output: 2k", server + "/team/a/v1/responses", "",
			[]string{"max_output_tokens:2000"}},
		{"pi", "openai/gpt-6.1-sol", "effort: low", responses, "Bearer " + openAIKey, []string{`reasoning:{"effort":"low","summary":"auto"}`, "service_tier:"}},
		{"pi", "openai/gpt-4.1", "api: openai, max_output: 2k", "api.openai.com/v1/chat/completions", "Bearer " + openAIKey,
			[]string{"max_completion_tokens:2000", "max_tokens:"}},
		{"pi", "gemini/gemini-3.8-flash", "effort: max", "generativelanguage.googleapis.com/v1beta/openai/chat/completions", "Bearer " + geminiKey,
			[]string{`reasoning_effort:"high"`, "store:"}},
		// By default Codex would ask for this model at a more expensive tier, and offer it only a tool that runs scripts.
		{"codex", "openai/gpt-6-sol", "effort: high", responses, "Bearer " + openAIKey,
			[]string{`reasoning:{"effort":"high","summary":"auto"}`, "max_output_tokens:64000", "service_tier:", "client_metadata:", `tools:[{`}},
		{"codex", "openrouter/openai/gpt-6.1-sol", pinned, "openrouter.ai/api/v1/responses", "Bearer " + routerKey, []string{routed}},
		{"codex", "local/qwen3:8b", "base_url: 'http://" + server + "', max_output: 2k", server + "/v1/responses", "", []string{"max_output_tokens:2000"}},
		{"builtin", "local/qwen3:8b", "base_url: 'http://" + server + "', temperature: 0.5", server + "/v1/chat/completions", "", []string{"temperature:0.5"}},
	} {
		dev.holdco("firm", "start", firmFile(t, "budget: 1M",
			fmt.Sprintf("budget: 1M\nroles: {ceo: {harness: %s, model: '%s', %s}}", c.harness, c.model, c.settings))).ok()
		turn := dev.awaitTurn(1)
		if wantSameCounts(t, turn); turn.GetEnding() != "finished" || turn.GetOfficeCalls() != 1 || turn.GetScripted() ||
			turn.GetTokens().GetCacheRead() != 3*300 || turn.GetTokens().GetCacheWrite() != 3*20 {
			t.Errorf("%v: the turn is %v", c, turn)
		}
		contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines").ok(), "grep -c made-up", "| 0\n")
		dev.holdco("firm", "rm", "harbor-light").ok()

		provider.mu.Lock()
		_, name, _ := strings.Cut(c.model, "/")
		if key := provider.header.Get("X-Api-Key") + provider.header.Get("Authorization"); key != c.key || provider.path != c.path {
			t.Errorf("%v: the provider got the key %q at %s", c, key, provider.path)
		}
		if beta := provider.header.Get("Anthropic-Beta"); strings.Contains(beta, "oauth") != strings.Contains(c.key, planToken) {
			t.Errorf("%v: the betas are %s", c, beta)
		}
		for _, field := range append(c.body, fmt.Sprintf("model:%q", name)) {
			key, want, _ := strings.Cut(field, ":")
			if got := string(provider.body[key]); !strings.HasPrefix(got, want) || want == "" && got != "" {
				t.Errorf("%v: %s is %s", c, key, got)
			}
		}
		provider.body = nil
		provider.mu.Unlock()
	}
	dev.holdco("firm", "start", firmFile(t, "playbook/news-portal", "anthropic/claude-opus-5-5\n  secret: plan\n  harness: pi")).
		refused(1, "subscription", "harness: claude-code")
}

func TestAgentCLIsGoOnAfterTrouble(t *testing.T) {
	t.Parallel()
	for harness, command := range agentCommands {
		t.Run(harness, func(t *testing.T) {
			dev, provider := newProviders(t, "  - {call: request_access, with: {resource: git, level: read, reason: To keep the firm from stalling.}}\n"+
				"  - run: echo $((6*7))\n  - run: echo $((6*8))\n")
			provider.set(func(answer *httptest.ResponseRecorder) {
				if strings.Contains(answer.Body.String(), "6*8") {
					answer.Code, answer.Body = 400, bytes.NewBufferString(`{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}`)
					answer.Header().Set("Content-Type", "application/json")
				}
			})
			model := "anthropic/claude-opus-5-5"
			if harness == "codex" {
				model = "openai/gpt-6.1-sol"
			}
			dev.holdco("firm", "start", firmFile(t, "playbook/news-portal", model+"\n  harness: "+harness, "mode: auto, max_budget: 5M", "mode: human")).ok()
			contains(t, dev.awaitTurn(1).GetFailure(), "balance is too low")
			// The first turn also had successful replies, so the firm pauses only after a second turn fails for lack of credit.
			eventually(t, "the firm pauses", func() bool { return dev.firm("harbor-light").State == "paused" })
			contains(t, dev.firm("harbor-light").Reason, "out of credit", "credit balance is too low")
			pid := dev.awaitProcess("ines", command)

			provider.set(nil)
			dev.holdco("firm", "resume", "harbor-light").ok()
			second := dev.awaitTurn(3)
			text := dev.holdco("firm", "transcript", "harbor-light", "ines", "--turn", "3").ok()
			contains(t, text, "| 48")
			if strings.Contains(text, "6*7") || dev.awaitProcess("ines", command) != pid {
				t.Errorf("it was not kept running, or did a step again: %v\n%s", second, text)
			}

			dev.inSandbox("ines", "kill -KILL "+pid+`; for f in $(find ~/.claude/projects ~/.codex/sessions ~/.pi -name '*.jsonl'); do echo damaged > $f; done`).ok()
			had := len(dev.turns("ines"))
			dev.holdco("firm", "mail", "harbor-light", "Go on.").ok()
			if !slices.ContainsFunc([]int{1, 2, 3, 4}, func(n int) bool { return dev.awaitTurn(had+n).GetEnding() == "finished" }) {
				t.Errorf("with its conversation damaged, its turns are %v", dev.turns("ines"))
			}
			contains(t, dev.holdco("firm", "transcript", "harbor-light", "ines").ok(), "earlier conversation could not be loaded")
		})
	}
}
