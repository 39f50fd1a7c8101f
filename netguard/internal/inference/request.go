// Package inference parses model requests and replies for netguard, on a host. For each protocol of package models it finds what
// a request asks of the provider, what the reply cost, and what was said. It makes no decisions and sends nothing.
package inference

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"holdco/internal/lazyre"
	"holdco/internal/models"
)

// Request is a parsed request to a model.
type Request struct {
	API    string
	Model  string
	Stream bool
	// Body is the body to forward. It is the original, unless a key had to be added, such as the option that makes a stream
	// report usage.
	Body []byte
	// Features names what the request asks the provider to do besides run the model, such as "web_search". Each needs a rule.
	Features []string
	// Estimate is a guess at the tokens of the request and its reply together.
	Estimate int64
	// OutputLimit is the most tokens that the reply can have.
	OutputLimit int64

	fields     object
	addedUsage bool
	read       sync.Once
	messages   []Message
}

// decisiveKeys are the keys, besides those in featureKeys, that affect how a request is checked. A spelling such as "Tools" is
// refused, because the checks would miss it and a provider that ignores case would obey it.
var decisiveKeys = strings.Fields(`model models messages system input instructions stream stream_options tools background prompt thread`)

// ParseRequest parses a request's body in the protocol api. It refuses a body that a provider might read differently.
func ParseRequest(api string, body []byte) (*Request, error) {
	o, err := parseObject(body)
	if err != nil {
		return nil, fmt.Errorf("the body is not plain JSON: %w", err)
	}
	for key := range o {
		plain := foldCase(key)
		if plain != key && (slices.Contains(decisiveKeys, plain) || featureKeys[plain] != "") {
			return nil, fmt.Errorf("the key %q must be spelled %q", key, plain)
		}
	}
	stream, ok := o["stream"].(bool)
	if !ok && o["stream"] != nil {
		return nil, fmt.Errorf("stream must be true or false, not %.40s", compact(o["stream"]))
	}
	r := &Request{API: api, Model: text(o["model"]), Stream: stream, Body: body, Features: features(api, o), fields: o}
	const longestOutput = 128_000
	r.OutputLimit = cmp.Or(max(count(o["max_tokens"]), count(o["max_completion_tokens"]), count(o["max_output_tokens"])), longestOutput)
	r.Estimate = roughBytes(o)/bytesPerToken + min(r.OutputLimit, models.EstimatedOutput)
	if api == models.Chat && stream && at(o, "stream_options", "include_usage") != true {
		options, ok := o["stream_options"].(object)
		if !ok {
			options = object{}
		}
		options["include_usage"], r.addedUsage = true, true
		return r, r.set("stream_options", options)
	}
	return r, nil
}

// Messages returns all of the request's messages, starting with the tools and the system prompt. They are built on the first
// call, so that sending the request need not wait for them.
func (r *Request) Messages() []Message {
	r.read.Do(func() { r.messages = readContext(r.fields) })
	return r.messages
}

// set sets a top-level key in the body. It keeps the order of nested keys, because the model sees the order in a tool's schema.
func (r *Request) set(key string, value any) error {
	if _, present := r.fields[key]; !present && len(r.fields) > 0 {
		end := bytes.LastIndexByte(r.Body, '}')
		r.Body = slices.Concat(r.Body[:end], []byte(","+compact(key)+":"+compact(value)+"}"))
	} else {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(r.Body, &fields); err != nil {
			return err
		}
		fields[key] = json.RawMessage(compact(value))
		r.Body = []byte(compact(fields))
	}
	r.fields[key] = value
	return nil
}

// roughBytes adds up the text in a value. Encoded data, such as an image, counts as no more than one attachment.
func roughBytes(v any) (n int64) {
	switch v := v.(type) {
	case string:
		return int64(len(v))
	case quoted:
		return int64(len(v))
	case []any:
		for _, item := range v {
			n += roughBytes(item)
		}
	case object:
		for key, item := range v {
			switch size := roughBytes(item); key {
			case "data", "file_data", "image_url", "signature", "encrypted_content":
				n += min(size, tokensPerAttachment*bytesPerToken)
			default:
				n += size
			}
		}
	}
	return n
}

// Endpoint describes a path of a model API that netguard knows.
type Endpoint struct {
	// Root is the part of the path that comes before the protocol's own suffix.
	Root string
	// API is a protocol of package models, or "" for a request that has no body.
	API string
	// Free is set if the request costs no tokens.
	Free bool
	// Extra is set for a path that runs a model but is not the protocol's standard one, such as /embeddings or an odd spelling. Its
	// tokens are counted in the format of API, but it needs a rule of its own.
	Extra bool
}

// extraPaths are other paths that run a model, each with the protocol in whose format it reports its tokens.
var extraPaths = []models.Protocol{
	{Name: models.Chat, Path: "/completions"}, {Name: models.Chat, Path: "/embeddings"}, {Name: models.Responses, Path: "/responses/compact"},
}

// EndpointOf identifies an endpoint by the end of its path, since a gateway may serve any protocol under any root. It also
// recognizes the other spellings that a lenient server accepts for the same path.
func EndpointOf(method, path string) (e Endpoint, ok bool) {
	if root, ok := strings.CutSuffix(path, "/models"); ok && method == http.MethodGet {
		return Endpoint{Root: root, Free: true}, true
	}
	if method != http.MethodPost {
		return e, false
	}
	lenient, _ := url.PathUnescape(path) // This can't fail, since the path is canonical.
	lenient = strings.ToLower(strings.TrimRight(lenient, "/"))
	for i, p := range slices.Concat(models.Protocols, extraPaths) {
		for _, end := range []string{p.Path, p.CountPath} {
			if end != "" && strings.HasSuffix(lenient, end) {
				root, exact := strings.CutSuffix(path, end)
				return Endpoint{Root: root, API: p.Name, Free: exact && end == p.CountPath, Extra: !exact || i >= len(models.Protocols)}, true
			}
		}
	}
	return e, false
}

var usualRoot = lazyre.New(`^(/api|/openai|/anthropic|/v1|/v1beta){0,3}$`)

// Usual reports whether e is a standard endpoint under a root that providers commonly use, such as /v1. Netguard relies on this
// for a model API whose base URL it has not been told.
func (e Endpoint) Usual() bool {
	return !e.Extra && (usualRoot.MatchString(e.Root) || slices.ContainsFunc(models.Providers, func(p models.Provider) bool {
		root, err := url.Parse(models.Root(p.BaseURL, e.API))
		return err == nil && root.Path == e.Root && (e.API == "" || slices.Contains(p.Protocols, e.API))
	}))
}

var storagePath = lazyre.New(`^(/[\w-]+)*/(files|tokenize|detokenize|api/show)$`)

// RunsNoModel reports whether a request that EndpointOf doesn't recognize is sure to cost no tokens.
func RunsNoModel(method, path string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodDelete || storagePath.MatchString(path)
}

// AddedUsage reports whether it was netguard, and not the client, that asked for a stream's token counts.
func (r *Request) AddedUsage() bool { return r.addedUsage }
