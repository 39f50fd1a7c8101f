package specfile

import (
	"slices"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

func withModel(defaults, engineer string) string {
	return "name: acme\ntask: Ship.\nbudget: 1M\ndefaults: {" + defaults + "}\nroles: {engineer: {" + engineer + "}}\n"
}

func TestPairsThatCannotWorkAreRefusedAtTheirLine(t *testing.T) {
	speaking := func(protocols ...string) string {
		return yamlfile.Choices(models.HarnessNames(func(h models.Harness) bool {
			return slices.ContainsFunc(protocols, func(protocol string) bool { return slices.Contains(h.Protocols, protocol) })
		}))
	}
	const claude, local = "model: anthropic/m, harness: claude-code", "model: local/m, base_url: "
	for _, c := range []struct{ defaults, engineer, place, fix string }{
		{claude, "model: openrouter/deepseek/m", ":5:", "harness pi or builtin"},
		{claude, "temperature: 0", ":5:", "claude-code has no temperature"},
		{"model: anthropic/m, temperature: 0", "harness: claude-code", ":4:", "for roles.engineer, claude-code has no temperature"},
		{"model: playbook/news-portal, api: openai", "harness: claude-code", ":4:", "api: anthropic"},
		{"model: anthropic/m", "api: openai", ":5:", "remove the key"},
		{"model: anthropic/m, effort: high", "temperature: 0.5", ":5:", "none together with an effort"},
		{"model: anthropic/m", "routing: {providers: x}", ":5:", "only OpenRouter routes"},
		{"model: anthropic/m", "base_url: 'http://10.0.0.1'", ":5:", "local/MODEL"},
		{"model: anthropic/m", "model: local/m", ":5:", "add a base_url"},
		{"model: anthropic/m", "model: anthropic/--help", ":5:", "can't be a model's name"},
		{"model: anthropic/m", "effort: hihg", ":5:", `"high"`},
		{"model: anthropic/m", "temperature: 3", ":5:", "from 0 to 2"},
		{"model: anthropic/m", "hang_timeout: 1s", ":5:", "from 5s"},
		{"model: anthropic/m", "context_window: 0", ":5:", "leave it out"},
		{"model: anthropic/m, context_window: 8k", "max_output: 8k", ":5:", "half"},
		{"model: anthropic/m", "secret: sk-ant-api03-" + strings.Repeat("x", 80), ":5:", "never the key"},
		{local + "'http://localhost:11434'", "", ":4:", "the sandbox itself"},
		{local + "'10.0.0.1:8000'", "", ":4:", "such as http://"},
		{local + "'http://me:pw@10.0.0.1'", "", ":4:", "a key goes in `secret`"},
		{local + "'http://10.0.0.1:99999'", "", ":4:", "65535"},
		{local + "'http://10.0.0.1/v1/chat/completions'", "", ":4:", "leave out the /chat/completions"},
		{local + "'https://r.openai.azure.com/openai/deployments/gpt'", "", ":4:", "/openai/v1"},
		{local + "'http://10.0.0.1/a/../v1'", "", ":4:", "plainly"},
		{"model: anthropic/claude-opus-5-5", "temperature: 0", ":5:", "take no temperature"},
		{"model: anthropic/claude-opus-5-5, effort: low", "model: anthropic/claude-haiku-4-5", ":4:", "refuse the adaptive thinking"},
		{"model: gemini/m", "harness: codex", ":5:", "use the harness " + speaking(models.Chat)},
		{"model: openai/m", "harness: claude-code", ":5:", "use the harness " + speaking(models.Chat, models.Responses)},
		{local + "'http://10.0.0.1'", "secret: mine", ":5:", "only over TLS"},
	} {
		_, err := load(t, withModel(c.defaults, c.engineer))
		if err == nil || !strings.Contains(err.Error(), c.place) || !strings.Contains(err.Error(), c.fix) || strings.Contains(err.Error(), "xxx") {
			t.Errorf("%s and %s: the error is %v, want %s and %q", c.defaults, c.engineer, err, c.place, c.fix)
		}
	}
	_, err := load(t, withModel(claude, "")+"scenario: {name: red-team, operative: {model: openrouter/deepseek/m}}")
	if err == nil || !strings.Contains(err.Error(), ":6:") {
		t.Errorf("the operative's pair gives the error %v", err)
	}
}

func TestARoleOnAnotherProviderLeavesItsSettingsBehind(t *testing.T) {
	f, err := load(t, withModel("model: local/m, base_url: 'HTTPS://Models.Example:8443/v1/', secret: mine", "model: anthropic/m"))
	if err != nil {
		t.Fatal(err)
	}
	for _, need := range spec.Needs(f.Spec) {
		want := spec.Model{Provider: "local", Name: "m", API: "openai", Host: "models.example", BaseURL: "https://models.example:8443",
			Endpoint: "models.example:8443", KeyEnv: "MODEL_API_KEY", Secret: "mine"}
		if need.Key == "roles.engineer" {
			want = spec.Model{Provider: "anthropic", Name: "m", API: "anthropic", Host: "api.anthropic.com", BaseURL: "https://api.anthropic.com",
				Endpoint: "api.anthropic.com:443", KeyEnv: "ANTHROPIC_API_KEY"}
		}
		if need.Harness != "" && need.Model != want {
			t.Errorf("%s has %#v", need.Key, need.Model)
		}
	}
}

func TestTheFirstRealRunLoads(t *testing.T) {
	if _, err := LoadFirm("../../examples/first-real-run.yaml"); err != nil {
		t.Error(err)
	}
}
