// Package models holds three tables: the protocols that models are reached by, the providers that serve
// them, and the harnesses that drive them. The engine and the office both read it, and it imports neither.
package models

import (
	"strings"

	"holdco/internal/lazyre"
)

// The protocols, as `api` names them in a firm file.
const (
	// Messages is Anthropic's Messages API.
	Messages = "anthropic"
	// Chat is OpenAI's Chat Completions API.
	Chat = "openai"
	// Responses is OpenAI's Responses API.
	Responses = "responses"
)

// EstimatedOutput is the most output that the estimate for a request includes, in tokens.
const EstimatedOutput = 4096

// Protocol is one style of model API. Its paths follow a Root.
type Protocol struct {
	Name string
	// Path runs the model. CountPath only counts a request's tokens, at no cost, and is empty if there is none.
	Path, CountPath string
}

// Protocols lists them all.
var Protocols = []Protocol{
	{Name: Messages, Path: "/messages", CountPath: "/messages/count_tokens"},
	{Name: Chat, Path: "/chat/completions"},
	{Name: Responses, Path: "/responses", CountPath: "/responses/input_tokens"},
}

// ProtocolNames lists what `api` may be.
func ProtocolNames() (names []string) {
	for _, p := range Protocols {
		names = append(names, p.Name)
	}
	return names
}

var versionedURL = lazyre.New(`://[^/]*(/[^/]*)*/v\d+(alpha|beta)?\d*(/|$)`)

// Root returns the URL that a protocol's paths follow, for a server's base URL. That ends in /v1, unless the
// base URL gives OpenAI's protocols a version of its own, as Gemini's /v1beta/openai does. Anthropic's clients
// always add the /v1, so they are given Root without it.
func Root(baseURL, protocol string) string {
	baseURL = strings.TrimRight(baseURL, "/")
	if strings.HasSuffix(baseURL, "/v1") && !strings.HasSuffix(baseURL, "//v1") || protocol != Messages && versionedURL.MatchString(baseURL) {
		return baseURL
	}
	return baseURL + "/v1"
}
