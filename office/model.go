package office

import (
	"cmp"
	"regexp"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// The providers of models, and the protocols that they speak.
const (
	ProviderAnthropic  = "anthropic"
	ProviderOpenRouter = "openrouter"
	ProviderPlaybook   = "playbook"

	APIAnthropic = "anthropic"
	APIOpenAI    = "openai"
)

// PlaybookHost is where a scripted worker finds its stand-in for a provider.
const PlaybookHost = "playbook.holdco.internal"

const modelForms = "anthropic/MODEL, openrouter/VENDOR/MODEL or playbook/NAME"

// Model says how to reach what a worker thinks with. BaseURL lacks the /v1.
type Model struct{ Provider, Name, API, Host, BaseURL, KeyEnv string }

// String spells the model as a firm file does.
func (m Model) String() string { return m.Provider + "/" + m.Name }

// IsPlaybookFile tells a user's playbook from a shipped one, by what follows "playbook/".
func IsPlaybookFile(name string) bool { return strings.ContainsAny(name, "./") }

func resolveModel(model, protocol string) Model {
	provider, name, _ := strings.Cut(model, "/")
	m := Model{Provider: provider, Name: name}
	switch provider {
	case ProviderAnthropic:
		m.API, m.Host, m.KeyEnv = APIAnthropic, "api.anthropic.com", "ANTHROPIC_API_KEY"
	case ProviderOpenRouter:
		m.API, m.Host, m.KeyEnv = APIOpenAI, "openrouter.ai", "OPENROUTER_API_KEY"
	case ProviderPlaybook:
		m.API, m.Host, m.KeyEnv = cmp.Or(protocol, APIAnthropic), PlaybookHost, "PLAYBOOK_API_KEY"
	}
	m.BaseURL = "https://" + m.Host
	if provider == ProviderOpenRouter {
		m.BaseURL += "/api"
	}
	return m
}

var modelNamePattern = regexp.MustCompile(`^[[:graph:]]{1,200}$`)

func checkModel(spec *api.FirmSpec, model string) error {
	if model == "" {
		return nil
	}
	m := resolveModel(model, "")
	if m.Name == "" {
		return yamlfile.Fieldf("model", "%q is not of the form %s", model, modelForms)
	}
	if m.Provider == ProviderPlaybook && IsPlaybookFile(m.Name) {
		if spec.GetPlaybooks()[m.Name] == "" {
			return yamlfile.Fieldf("model", "the text of %s did not come with the firm; put it in playbooks", m.Name)
		}
		return nil
	}
	switch {
	case !modelNamePattern.MatchString(m.Name):
		return yamlfile.Fieldf("model", "%q can't be a model's name; copy the provider's id for it, which has no spaces", m.Name)
	case m.Provider == ProviderOpenRouter && !strings.Contains(m.Name, "/"):
		return yamlfile.Fieldf("model", "%q lacks the vendor; write openrouter/VENDOR/MODEL", model)
	}
	return yamlfile.OneOf("model", m.Provider, ProviderAnthropic, ProviderOpenRouter, ProviderPlaybook)
}
