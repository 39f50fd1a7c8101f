package models

import "slices"

// The providers, as they start a model's name in a firm file.
const (
	Anthropic  = "anthropic"
	OpenAI     = "openai"
	Gemini     = "gemini"
	OpenRouter = "openrouter"
	Local      = "local"
	Playbook   = "playbook"
)

// PlaybookHost is where a scripted worker finds its stand-in for a provider.
const PlaybookHost = "playbook.holdco.internal"

// Provider is one source of models.
type Provider struct {
	Name string
	// Form shows how a firm file names one of its models.
	Form string
	// BaseURL is empty where the firm file gives it.
	BaseURL string
	// KeyEnv is the variable that holds the key's placeholder in a sandbox.
	KeyEnv string
	// Protocols are those that it serves. A role gets the first that its harness speaks, unless it sets `api`.
	Protocols []string
	// Window and Output are the tokens of context and of one reply that all of its current models have room for.
	Window, Output int64
	// LeastOutputPrice is in dollars for a million tokens. A lower one is more likely that of a thousand.
	LeastOutputPrice float64
}

// Providers lists them all. A new provider of a known protocol is one more row.
var Providers = []Provider{
	{Anthropic, "anthropic/MODEL", "https://api.anthropic.com", "ANTHROPIC_API_KEY", []string{Messages}, 200_000, 32_000, 0.2},
	{OpenAI, "openai/MODEL", "https://api.openai.com", "OPENAI_API_KEY", []string{Responses, Chat}, 200_000, 32_000, 0.2},
	{Gemini, "gemini/MODEL", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", []string{Chat}, 200_000, 32_000, 0.05},
	{OpenRouter, "openrouter/VENDOR/MODEL", "https://openrouter.ai/api", "OPENROUTER_API_KEY", []string{Chat, Messages, Responses}, 128_000, 16_000, 0.02},
	{Local, "local/MODEL", "", "MODEL_API_KEY", []string{Chat, Messages, Responses}, 128_000, 16_000, 0.02},
	{Playbook, "playbook/NAME", "https://" + PlaybookHost, "PLAYBOOK_API_KEY", []string{Messages, Chat, Responses}, 128_000, 16_000, 0.2},
}

// FindProvider reports false, with the zero Provider, for an unknown name.
func FindProvider(name string) (Provider, bool) {
	i := slices.IndexFunc(Providers, func(p Provider) bool { return p.Name == name })
	if i < 0 {
		return Provider{}, false
	}
	return Providers[i], true
}

// ProtocolFor returns the provider's first protocol that a harness speaks, or "" if they have none in common.
func (p Provider) ProtocolFor(h Harness) string {
	for _, protocol := range p.Protocols {
		if slices.Contains(h.Protocols, protocol) {
			return protocol
		}
	}
	return ""
}
