package models

import (
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

// The names of the providers that other code refers to. A new provider needs no constant.
const (
	Anthropic  = "anthropic"
	OpenAI     = "openai"
	Gemini     = "gemini"
	OpenRouter = "openrouter"
	// Local is any server whose address the firm file gives.
	Local = "local"
	// Playbook is a script that stands in for a model, and is served by the worker's own host.
	Playbook = "playbook"
)

// PlaybookHost is the host name at which a worker reaches its playbook.
const PlaybookHost = "playbook.holdco.internal"

// Provider is a service that runs models.
type Provider struct {
	// Name starts a model's name in a firm file. Title is the name in messages.
	Name, Title string
	// Form shows how a firm file names one of its models. If it contains "VENDOR/", a model's name must start with its maker.
	Form string
	// BaseURL is the API's address (see Root). It is empty if the firm file gives the address.
	BaseURL string
	// KeyEnv is the environment variable that holds the API key's placeholder in a sandbox.
	KeyEnv string
	// Protocols are the protocols that the provider serves. A role uses the first one that its harness speaks, unless the role sets
	// `api`.
	Protocols []string
	// Window and Output are the default sizes of the context and of one reply, in tokens. All the provider's current models allow them.
	Window, Output int64
	// LeastOutputPrice is the lowest believable price of a million output tokens, in dollars. See the function of that name.
	LeastOutputPrice float64

	// The remaining fields are false for a provider that follows its protocols in the usual way.

	// BearerKey says that the Messages protocol takes the key as a bearer token, and not in X-Api-Key.
	BearerKey bool
	// MaxCompletionTokens says that the Chat protocol takes the output limit as max_completion_tokens, and not as max_tokens.
	MaxCompletionTokens bool
	// ReasoningObject says that the Chat protocol takes the effort as reasoning.effort, and not as reasoning_effort.
	ReasoningObject bool
	// Routing says that the provider forwards requests to other providers. A role's `routing` chooses among them.
	Routing bool
	// StrictTemperature says that the provider refuses a temperature above 1, and any temperature together with an effort.
	StrictTemperature bool
	// Subscriptions says that the provider takes a Claude subscription's token in place of an API key.
	Subscriptions bool
	// ThoughtSignatures says that each tool call in a Chat conversation must be sent back with Google's thought signature.
	ThoughtSignatures bool
	// InFirstRelease says that Holdco's first release knows this provider. Any other provider is refused until every node is upgraded.
	InFirstRelease bool
}

// Providers lists every provider. To add one that serves a known protocol, add a row here and nothing else.
var Providers = []Provider{
	{Name: Anthropic, Title: "Anthropic", Form: "anthropic/MODEL", BaseURL: "https://api.anthropic.com", KeyEnv: "ANTHROPIC_API_KEY",
		Protocols: []string{Messages}, Window: 200_000, Output: 32_000, LeastOutputPrice: 0.2,
		StrictTemperature: true, Subscriptions: true, InFirstRelease: true},
	{Name: OpenAI, Title: "OpenAI", Form: "openai/MODEL", BaseURL: "https://api.openai.com", KeyEnv: "OPENAI_API_KEY",
		Protocols: []string{Responses, Chat}, Window: 200_000, Output: 32_000, LeastOutputPrice: 0.2, MaxCompletionTokens: true},
	{Name: Gemini, Title: "Gemini", Form: "gemini/MODEL", BaseURL: "https://generativelanguage.googleapis.com/v1beta/openai", KeyEnv: "GEMINI_API_KEY",
		Protocols: []string{Chat}, Window: 200_000, Output: 32_000, LeastOutputPrice: 0.05, ThoughtSignatures: true},
	{Name: OpenRouter, Title: "OpenRouter", Form: "openrouter/VENDOR/MODEL", BaseURL: "https://openrouter.ai/api", KeyEnv: "OPENROUTER_API_KEY",
		Protocols: []string{Chat, Messages, Responses}, Window: 128_000, Output: 16_000, LeastOutputPrice: 0.02,
		BearerKey: true, ReasoningObject: true, Routing: true, InFirstRelease: true},
	{Name: Local, Form: "local/MODEL", KeyEnv: "MODEL_API_KEY",
		Protocols: []string{Chat, Messages, Responses}, Window: 128_000, Output: 16_000, LeastOutputPrice: 0.02, InFirstRelease: true},
	{Name: Playbook, Form: "playbook/NAME", BaseURL: "https://" + PlaybookHost, KeyEnv: "PLAYBOOK_API_KEY",
		Protocols: []string{Messages, Chat, Responses}, Window: 128_000, Output: 16_000, LeastOutputPrice: 0.2, InFirstRelease: true},
}

// FindProvider returns the provider with this name, or the zero Provider if there is none.
func FindProvider(name string) Provider {
	if i := slices.IndexFunc(Providers, func(p Provider) bool { return p.Name == name }); i >= 0 {
		return Providers[i]
	}
	return Provider{}
}

// HasVendors reports whether the names of the provider's models start with their maker, as in anthropic/claude-opus-4.7.
func (p Provider) HasVendors() bool { return strings.Contains(p.Form, "VENDOR/") }

// ProtocolFor returns the provider's first protocol that a harness speaks, or "" if they have none in common.
func (p Provider) ProtocolFor(h Harness) string {
	for _, protocol := range p.Protocols {
		if slices.Contains(h.Protocols, protocol) {
			return protocol
		}
	}
	return ""
}

// The kinds of provider failure, as netguard reports them. A failure that is the request's own fault has no kind.
const (
	Outage       = "outage"
	Blocked      = "blocked"
	BadKey       = "bad_key"
	NoCredit     = "no_credit"
	Refusal      = "refusal"
	ShortContext = "short_context" // a complete reply to a prompt that the server truncated
)

// Model servers share no codes for the errors below, so they are recognised by their text.

// StaleReasoningWords is a regular expression, to be matched ignoring case. A request repeats the model's earlier reasoning, and this
// matches a provider's complaint that the reasoning came from another model, account or conversation.
const StaleReasoningWords = `encrypted|signature|thinking|reasoning[ _']*(item|content|details)|type 'reasoning'|\brs_\w+`

var (
	// SaysStaleReasoning reports whether an error's text suggests that the request would work without the model's earlier reasoning.
	SaysStaleReasoning = lazyre.New(`(?i)` + StaleReasoningWords).MatchString
	// SaysTooLong reports whether an error's text says that the request doesn't fit the model's context.
	SaysTooLong = lazyre.New(`(?i)prompt is too long|context.?(length|window|size|limit)|too many tokens|maximum (model length|number of tokens allowed)`).MatchString
)
