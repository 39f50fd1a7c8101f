package harness

import "cmp"

const (
	usualWindow = 128_000
	usualOutput = 16_000
)

// Turn is one prompt, and all that it takes to answer it.
type Turn struct {
	Number int    `json:"number"`
	System string `json:"system"`
	Prompt string `json:"prompt"`
	// Harness is builtin if it is empty. Handbook is a skill for any other.
	Harness  string `json:"harness"`
	Handbook string `json:"handbook"`
	// Provider is as in a firm file. API is "anthropic" or "openai". BaseURL lacks the /v1.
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

	// The rest are left to the harness or the provider where they are zero.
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

// extraBody returns the settings that go in a request in the same way under every harness.
func (t Turn) extraBody() object {
	body := object{}
	if t.Temperature != nil {
		body["temperature"] = *t.Temperature
	}
	if t.Provider == "openrouter" {
		body["provider"] = t.Routing
	}
	return body
}

func (t Turn) window() int64 { return cmp.Or(t.ContextWindow, max(usualWindow, 2*t.MaxOutput)) }

func (t Turn) maxOutput() int64 { return cmp.Or(t.MaxOutput, min(usualOutput, t.window()/4)) }

// key returns the placeholder. Programs insist on some key, and netguard removes one that stands for nothing.
func (w Worker) key(t Turn) string {
	if t.KeyEnv == "" {
		return "none"
	}
	return w.getenv(t.KeyEnv)
}
