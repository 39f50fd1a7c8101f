// Package inference reads the Anthropic Messages and OpenAI chat protocols: what a request asks of
// the provider, what a reply cost, and what was said. It decides nothing and sends nothing.
package inference

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

// API names a protocol.
type API string

// The protocols.
const (
	Anthropic API = "anthropic"
	OpenAI    API = "openai"
)

var endpointPattern = lazyre.New(`^(?:/api|/openai|/anthropic){0,2}(?:/v1)?/(messages|messages/count_tokens|chat/completions|models)$`)

// Endpoint is a kind of request that is part of using a model.
type Endpoint struct {
	API  API  // "" for one that has no body
	Free bool // it costs no tokens
}

// EndpointOf goes by the path and not the host, because one host may speak both protocols.
func EndpointOf(method, path string) (e Endpoint, ok bool) {
	match := endpointPattern().FindStringSubmatch(path)
	if match == nil {
		return e, false
	}
	e, ok = map[string]Endpoint{
		"POST messages": {API: Anthropic}, "POST messages/count_tokens": {API: Anthropic, Free: true},
		"POST chat/completions": {API: OpenAI}, "GET models": {Free: true},
	}[method+" "+match[1]]
	return e, ok
}

// Request is a request for a completion.
type Request struct {
	API    API
	Model  string
	Stream bool
	// Body is what to send: the original, unless a stream had to be made to report its usage.
	Body []byte
	// Features names what the request has the provider do besides run the model, like "web_search".
	Features []string
	// Messages is the whole context, starting with the tools and the system prompt.
	Messages []Message
	// Input and Output are guesses at the tokens.
	Input, Output int64

	addedUsage bool
}

// watched are the keys that decide how a request is treated.
var watched = strings.Fields(`model models messages system stream stream_options tools mcp_servers container
	plugins preset web_search_options search_parameters`)

// ParseRequest refuses a body that a provider might read otherwise than it does.
func ParseRequest(api API, body []byte) (*Request, error) {
	o, err := parseObject(body)
	if err != nil {
		return nil, fmt.Errorf("the body is not plain JSON: %w", err)
	}
	for key := range o {
		if i := slices.IndexFunc(watched, func(w string) bool { return w != key && strings.EqualFold(w, key) }); i >= 0 {
			return nil, fmt.Errorf("the key %q must be spelled %q", key, watched[i])
		}
	}
	stream, ok := o["stream"].(bool)
	if !ok && o["stream"] != nil {
		return nil, fmt.Errorf("stream must be true or false, not %.40s", compact(o["stream"]))
	}
	r := &Request{API: api, Model: text(o["model"]), Stream: stream, Body: body, Features: features(o), Messages: context(o)}
	for _, m := range r.Messages {
		r.Input += m.tokens()
	}
	const usualOutput = 4096
	r.Output = min(cmp.Or(count(o["max_tokens"]), count(o["max_completion_tokens"]), usualOutput), usualOutput)
	if api == OpenAI && stream && at(o, "stream_options", "include_usage") != true {
		return r, r.askForUsage()
	}
	return r, nil
}

// askForUsage leaves the order of nested keys alone, since a model sees that of a tool's schema.
func (r *Request) askForUsage() error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(r.Body, &fields); err != nil {
		return err
	}
	options, err := parseObject(fields["stream_options"])
	if err != nil {
		options = object{}
	}
	options["include_usage"] = true
	fields["stream_options"] = json.RawMessage(compact(options))
	r.Body, r.addedUsage = []byte(compact(fields)), true
	return nil
}
