package standin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"holdco/internal/models"
)

const bytesPerToken = 4

// Request is a request to run a model.
type Request struct {
	// Provider and Protocol are named as in internal/models, and Model as in the request.
	Provider, Protocol, Model string
	Host, Path                string
	Header                    http.Header
	Body                      []byte
	JSON                      map[string]any
	// Tokens is the size of the prompt.
	Tokens int
	// Signed counts the pieces of signed thinking that came back and passed their checks.
	Signed int
	// Dropped has the paths of those that failed, and that the request asked to have dropped in that case.
	Dropped []string

	model      Model
	onlyCounts bool
	parts      []part
	// prefix and lastSignature are what new thinking is bound to.
	prefix, lastSignature string
}

// part is a piece of the prompt at whose end a cached prefix can end.
type part struct {
	// text leaves out what may change freely, such as marks for the cache.
	text   string
	tokens int
	// cacheFor is set by a mark for the cache.
	cacheFor time.Duration
	// signature is set for Claude's thinking, and path then says where that is.
	signature, path string
}

// providerRoots are the real providers' hosts, and the path that their protocols' paths follow. They are spelled
// out here, so that a mistake in internal/models fails a test.
var providerRoots = map[string]struct {
	provider, path string
	protocols      []string
}{
	"api.anthropic.com":                 {models.Anthropic, "/v1", []string{models.Messages}},
	"api.openai.com":                    {models.OpenAI, "/v1", []string{models.Chat, models.Responses}},
	"generativelanguage.googleapis.com": {models.Gemini, "/v1beta/openai", []string{models.Chat}},
	"openrouter.ai":                     {models.OpenRouter, "/api/v1", []string{models.Messages, models.Chat, models.Responses}},
}

// Hosts are the real providers' names. The stand-in is a local server at any other.
var Hosts = []string{"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai"}

var protocolAt = map[string]string{"/messages": models.Messages, "/messages/count_tokens": models.Messages,
	"/chat/completions": models.Chat, "/responses": models.Responses, "/responses/input_tokens": models.Responses}

// route leaves Protocol empty for a path that the provider doesn't serve.
func route(raw *http.Request) (r *Request, onlyCounts bool) {
	r = &Request{Provider: models.Local, Host: cmp.Or(raw.Host, raw.URL.Host), Path: raw.URL.Path, Header: raw.Header.Clone()}
	name, _, _ := net.SplitHostPort(r.Host)
	root, isKnown := providerRoots[cmp.Or(name, r.Host)]
	r.Provider = cmp.Or(root.provider, models.Local)
	path, ok := strings.CutPrefix(r.Path, cmp.Or(root.path, "/v1"))
	if ok && (!isKnown || slices.Contains(root.protocols, protocolAt[path])) {
		r.Protocol = protocolAt[path]
	}
	return r, strings.HasSuffix(path, "_tokens")
}

// add appends a piece of the prompt that role wrote.
func (r *Request) add(role string, value any) {
	p := part{}
	bare, _ := json.Marshal(withoutMarks(value, &p.cacheFor)) // It came from JSON.
	p.text, p.tokens = role+string(bare), len(bare)/bytesPerToken+1
	r.parts = append(r.parts, p)
}

// addTools appends the tools. A deferred one is no part of the prompt.
func (r *Request) addTools() {
	for _, tool := range objects(r.JSON["tools"]) {
		if tool["defer_loading"] != true {
			r.add("tools", tool)
		}
	}
}

// withoutMarks copies a value without its cache_control, and notes how long that asked to be cached.
func withoutMarks(value any, cacheFor *time.Duration) any {
	switch v := value.(type) {
	case []any:
		bare := make([]any, len(v))
		for i := range v {
			bare[i] = withoutMarks(v[i], cacheFor)
		}
		return bare
	case object:
		bare := object{}
		for key, field := range v {
			if key != "cache_control" {
				bare[key] = withoutMarks(field, cacheFor)
			} else if field != nil {
				*cacheFor = lifetime(field)
			}
		}
		return bare
	}
	return value
}

func lifetime(mark any) time.Duration {
	if at(mark, "ttl") == "1h" {
		return time.Hour
	}
	return 5 * time.Minute
}

func digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// The rest reads JSON of any shape. What is absent or of another type is the zero value.

type object = map[string]any

func at(value any, keys ...string) any {
	for _, key := range keys {
		o, _ := value.(object)
		value = o[key]
	}
	return value
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func number(value any) int {
	n, _ := value.(float64)
	return int(n)
}

func objects(value any) (list []object) {
	items, _ := value.([]any)
	for _, item := range items {
		o, _ := item.(object)
		list = append(list, o)
	}
	return list
}

// blocks reads content, in which a string stands for one block of text.
func blocks(content any) []object {
	if s, ok := content.(string); ok {
		return []object{{"type": "text", "text": s}}
	}
	return objects(content)
}

// unknownKey returns the first key of o that is not among the words of known, or "".
func unknownKey(o any, known string) string {
	fields, _ := o.(object)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(strings.Fields(known), key) {
			return key
		}
	}
	return ""
}
