// Package models holds three tables: the protocols of model APIs, the providers that serve models, and the harnesses that drive
// them. Servers, hosts, sandboxes and the holdco command all use the package.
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

// EstimatedOutput is the most output, in tokens, that is included in the estimate of a request's cost before it is sent.
const EstimatedOutput = 4096

// Protocol is one kind of model API. Its paths are relative to the URL that Root returns.
type Protocol struct {
	Name string
	// Path is the endpoint that runs the model. CountPath only counts a request's tokens, at no cost, and is empty if there is none.
	Path, CountPath string
}

// Protocols lists every protocol.
var Protocols = []Protocol{
	{Name: Messages, Path: "/messages", CountPath: "/messages/count_tokens"},
	{Name: Chat, Path: "/chat/completions"},
	{Name: Responses, Path: "/responses", CountPath: "/responses/input_tokens"},
}

// ProtocolNames lists the valid values of `api` in a firm file.
func ProtocolNames() (names []string) {
	for _, p := range Protocols {
		names = append(names, p.Name)
	}
	return names
}

var versionedURL = lazyre.New(`://[^/]*(/[^/]*)*/v\d+(alpha|beta)?\d*(/|$)`)

// Root returns the URL to which a protocol's paths are appended, given a server's base URL. It adds /v1, unless the base URL
// already ends in /v1, or the protocol is OpenAI's and the URL has a version of its own, such as Gemini's /v1beta/openai.
func Root(baseURL, protocol string) string {
	baseURL = strings.TrimRight(baseURL, "/")
	if strings.HasSuffix(baseURL, "/v1") && !strings.HasSuffix(baseURL, "//v1") || protocol != Messages && versionedURL.MatchString(baseURL) {
		return baseURL
	}
	return baseURL + "/v1"
}
