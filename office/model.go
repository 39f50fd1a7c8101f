package office

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/policy"
)

// The providers of models, and the protocols that they speak.
const (
	ProviderAnthropic  = "anthropic"
	ProviderOpenRouter = "openrouter"
	ProviderLocal      = "local"
	ProviderPlaybook   = "playbook"

	APIAnthropic = "anthropic"
	APIOpenAI    = "openai"
)

// PlaybookHost is where a scripted worker finds its stand-in for a provider.
const PlaybookHost = "playbook.holdco.internal"

const anthropicHost, openRouterHost = "api.anthropic.com", "openrouter.ai"

const modelForms = "anthropic/MODEL, openrouter/VENDOR/MODEL, local/MODEL or playbook/NAME"

// Model says how to reach what a worker thinks with. BaseURL lacks the /v1.
type Model struct {
	Provider, Name, API, Host, BaseURL string
	// Endpoint is HOST:PORT.
	Endpoint string
	// KeyEnv is empty for a server that takes no key. Secret is empty unless the firm file names the key.
	KeyEnv, Secret string
}

// String spells the model as a firm file does.
func (m Model) String() string { return m.Provider + "/" + m.Name }

// IsPlaybookFile tells a user's playbook from a shipped one, by what follows "playbook/".
func IsPlaybookFile(name string) bool { return strings.ContainsAny(name, "./") }

func providerOf(model string) string {
	provider, _, _ := strings.Cut(model, "/")
	return provider
}

// resolveModel takes what modelSettings returns.
func resolveModel(s *api.RoleSpec) Model {
	provider, name, _ := strings.Cut(s.GetModel(), "/")
	m := Model{Provider: provider, Name: name, Secret: s.GetSecret()}
	usual := APIOpenAI
	if s.GetHarness() == prompt.ClaudeCode {
		usual = APIAnthropic
	}
	switch provider {
	case ProviderAnthropic:
		m.API, m.BaseURL, m.KeyEnv = APIAnthropic, "https://"+anthropicHost, "ANTHROPIC_API_KEY"
	case ProviderOpenRouter:
		m.API, m.BaseURL, m.KeyEnv = usual, "https://"+openRouterHost+"/api", "OPENROUTER_API_KEY"
	case ProviderLocal:
		m.API, m.BaseURL = cmp.Or(s.GetApi(), usual), strings.TrimSuffix(strings.TrimRight(strings.ToLower(s.GetBaseUrl()), "/"), "/v1")
		if m.Secret != "" {
			m.KeyEnv = "MODEL_API_KEY"
		}
	case ProviderPlaybook:
		m.API, m.BaseURL, m.KeyEnv, m.Secret = cmp.Or(s.GetApi(), APIAnthropic), "https://"+PlaybookHost, "PLAYBOOK_API_KEY", ""
	}
	if u, err := url.Parse(m.BaseURL); err == nil { // Check refuses any other.
		m.Host, _ = policy.CanonicalHost(u.Hostname())
		m.Endpoint = net.JoinHostPort(m.Host, cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	return m
}

var modelNamePattern = lazyre.New(`^[[:alnum:]~@][[:graph:]]{0,199}$`)

func checkModel(spec *api.FirmSpec, model string) error {
	if model == "" {
		return nil
	}
	m := resolveModel(&api.RoleSpec{Model: model})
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
	case !modelNamePattern.MatchString(m.Name) && (m.Provider != ProviderLocal || !modelNamePattern.MatchString(strings.TrimLeft(m.Name, "./"))):
		return yamlfile.Fieldf("model", "%q can't be a model's name; copy the provider's id for it, which has no spaces", m.Name)
	case m.Provider == ProviderOpenRouter && !strings.Contains(m.Name, "/"):
		return yamlfile.Fieldf("model", "%q lacks the vendor; write openrouter/VENDOR/MODEL", model)
	}
	return yamlfile.OneOf("model", m.Provider, ProviderAnthropic, ProviderOpenRouter, ProviderLocal, ProviderPlaybook)
}

// basePaths are those under which netguard knows a model's API.
var basePaths = lazyre.New(`^(/api|/openai|/anthropic){0,2}(/v1)?/*$`)

func checkBaseURL(text string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	if err != nil || len(text) > 500 || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.ContainsAny(text, "?#") {
		return yamlfile.Fieldf("base_url", "give the server's address alone, such as http://10.1.0.5:8000; a key goes in `secret`")
	}
	host, err := policy.CanonicalHost(u.Hostname())
	address, _ := netip.ParseAddr(host) // A name gives the zero address.
	port, badPort := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	switch {
	case err != nil || badPort != nil || port == 0:
		return yamlfile.Fieldf("base_url", "%s is not a host with a port from 1 to 65535", yamlfile.Quote(u.Host))
	case host == "localhost" || address.IsLoopback() || address.IsUnspecified():
		return yamlfile.Fieldf("base_url", "in a sandbox, %s is the sandbox itself; have the server listen on an address of its machine, and give that", host)
	case !basePaths.MatchString(u.EscapedPath()):
		return yamlfile.Fieldf("base_url", "tokens can't be metered under %s; the path may be empty, /v1, or start with /api, /openai or /anthropic",
			yamlfile.Quote(u.Path))
	}
	return nil
}

// ModelOf returns what a worker thinks with.
func ModelOf(s State, worker string) Model {
	b := read(s)
	if w := b.worker(worker); w != nil {
		return b.roleOf(w).model
	}
	return Model{}
}
