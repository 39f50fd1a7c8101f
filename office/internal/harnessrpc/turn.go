package harnessrpc

import (
	"cmp"
	"strings"

	"holdco/internal/models"
)

const (
	defaultShellSeconds = 120
	maxShellSeconds     = 600
)

// Turn tells the harness to run one turn. It holds the prompt, and the settings of the harness and the model.
type Turn struct {
	Number int    `json:"number"`
	System string `json:"system"`
	Prompt string `json:"prompt"`
	// An empty Harness means builtin. Handbook explains how the firm works, and other harnesses load it as a skill.
	Harness  string `json:"harness"`
	Handbook string `json:"handbook"`
	// Provider is a name in models.Providers, and API a name in models.Protocols. models.Root(BaseURL, API) gives the API's URL.
	Provider string `json:"provider"`
	API      string `json:"api"`
	BaseURL  string `json:"base_url"`
	Model    string `json:"model"`
	// KeyEnv names the variable that holds the key's placeholder, if the server takes a key.
	KeyEnv string `json:"key_env"`
	// Subscription says that the placeholder stands for a Claude subscription's token.
	Subscription bool `json:"subscription"`
	// Shell offers the model a shell, besides the office's tools.
	Shell bool `json:"shell"`
	// ShellSeconds is the longest that the model may give one command. Zero asks for the default.
	ShellSeconds float64 `json:"shell_seconds"`

	// For the remaining fields, zero means the default of the harness or the provider.
	Effort        string   `json:"effort"`
	Temperature   *float64 `json:"temperature"`
	Routing       Routing  `json:"routing"`
	ContextWindow int64    `json:"context_window"`
	MaxOutput     int64    `json:"max_output"`
}

// Routing is the provider field of a request to OpenRouter.
type Routing struct {
	Order          []string `json:"order,omitempty"`
	Quantizations  []string `json:"quantizations,omitempty"`
	AllowFallbacks bool     `json:"allow_fallbacks"`
}

// ExtraBody returns the fields that every harness must add to the JSON body of a model request: the temperature and the routing.
func (t Turn) ExtraBody() map[string]any {
	body := map[string]any{}
	if t.Temperature != nil {
		body["temperature"] = *t.Temperature
	}
	if t.ProviderRow().Routing {
		body["provider"] = t.Routing
	}
	return body
}

// Thinking returns the `thinking` field of a request in Anthropic's protocol, or nil if the model should not think. Without the
// `display` key, the provider would bill for the thinking and leave out its text.
func (t Turn) Thinking() map[string]any {
	if t.Effort == "" && !models.ClaudeRules(t.Model).ThinksUnasked {
		return nil
	}
	return map[string]any{"type": "adaptive", "display": "summarized"}
}

// ClientURL returns the base URL in the form that the providers' SDKs expect. Anthropic's SDKs add the /v1 themselves.
func (t Turn) ClientURL() string {
	root := models.Root(t.BaseURL, t.API)
	if t.API == models.Messages {
		return strings.TrimSuffix(root, "/v1")
	}
	return root
}

// ShellLimits returns a shell command's default time limit, and the longest limit that the model may ask for, in seconds.
func (t Turn) ShellLimits() (usual, most float64) {
	most = cmp.Or(t.ShellSeconds, maxShellSeconds)
	return min(defaultShellSeconds, most), most
}

// outputForEffort gives the output tokens that a reply needs at each reasoning effort, thinking included.
var outputForEffort = map[string]int64{"medium": 32_000, "high": 64_000, "xhigh": 64_000, "max": 64_000}

// ProviderRow returns the provider's row in models.Providers.
func (t Turn) ProviderRow() models.Provider {
	return models.FindProvider(cmp.Or(t.Provider, models.Local))
}

// Window returns the size of the model's context, in tokens.
func (t Turn) Window() int64 {
	return cmp.Or(t.ContextWindow, max(t.ProviderRow().Window, 2*t.MaxOutput))
}

// OutputLimit is the most tokens in one reply. Unless the role sets it, it depends on the effort and the context's size.
func (t Turn) OutputLimit() int64 {
	if t.MaxOutput > 0 {
		return t.MaxOutput
	}
	if forEffort, thinks := outputForEffort[t.Effort]; thinks {
		return min(forEffort, t.Window()/2)
	}
	return min(t.ProviderRow().Output, t.Window()/4)
}
