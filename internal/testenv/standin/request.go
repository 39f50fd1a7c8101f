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
	// Provider and Protocol are names from internal/models. Model is the name that the request gives.
	Provider, Protocol, Model string
	Host, Path                string
	Header                    http.Header
	Body                      []byte
	JSON                      map[string]any
	// Tokens is the size of the prompt.
	Tokens int
	// Signed counts the pieces of signed thinking that the client sent back in this request, and that passed their checks.
	Signed int
	// Dropped lists the paths of the thinking blocks that failed their checks, if the request asked for such blocks to be dropped.
	Dropped []string

	model      Model
	onlyCounts bool
	parts      []part
	// prefix and lastSignature are digests of the prompt and of its last thinking signature. They go into the signature of the
	// reply's thinking, so that a later request with an edited conversation can be detected.
	prefix, lastSignature string
}

// part is a piece of the prompt, such as a tool or a content block. A cached prefix can end after any part.
type part struct {
	// text is the part's content, without cache_control marks, which may change without invalidating the cache.
	text   string
	tokens int
	// cacheFor is the lifetime that the part's cache_control mark asks for, or 0.
	cacheFor time.Duration
	// signature is set for a block of Claude's thinking. path then locates the block in the request.
	signature, path string
}

// providerRoots gives, for each real provider's host, the root of its API's paths and its protocols. They are repeated here, and
// not read from internal/models, so that a mistake there fails a test.
var providerRoots = map[string]struct {
	provider, path string
	protocols      []string
}{
	"api.anthropic.com":                 {models.Anthropic, "/v1", []string{models.Messages}},
	"api.openai.com":                    {models.OpenAI, "/v1", []string{models.Chat, models.Responses}},
	"generativelanguage.googleapis.com": {models.Gemini, "/v1beta/openai", []string{models.Chat}},
	"openrouter.ai":                     {models.OpenRouter, "/api/v1", []string{models.Messages, models.Chat, models.Responses}},
}

// Hosts are the real providers' host names. At any other host the stand-in acts as a local server.
var Hosts = slices.Sorted(maps.Keys(providerRoots))

var protocolAt = map[string]string{"/messages": models.Messages, "/messages/count_tokens": models.Messages,
	"/chat/completions": models.Chat, "/responses": models.Responses, "/responses/input_tokens": models.Responses}

// route finds a request's provider and protocol. Protocol is empty for a path that the provider doesn't serve.
func route(raw *http.Request) *Request {
	r := &Request{Host: cmp.Or(raw.Host, raw.URL.Host), Path: raw.URL.Path, Header: raw.Header.Clone()}
	name, _, _ := net.SplitHostPort(r.Host)
	root, isKnown := providerRoots[cmp.Or(name, r.Host)]
	r.Provider = cmp.Or(root.provider, models.Local)
	path, ok := strings.CutPrefix(r.Path, cmp.Or(root.path, "/v1"))
	if ok && (!isKnown || slices.Contains(root.protocols, protocolAt[path])) {
		r.Protocol, r.onlyCounts = protocolAt[path], strings.HasSuffix(path, "_tokens")
	}
	return r
}

// add appends a piece of the prompt that role wrote.
func (r *Request) add(role string, value any) {
	p := part{}
	bare, _ := json.Marshal(withoutMarks(value, &p.cacheFor)) // Values that came from JSON always encode.
	p.text, p.tokens = role+string(bare), len(bare)/bytesPerToken+1
	r.parts = append(r.parts, p)
}

// withoutMarks copies a value without its cache_control marks. If it finds a mark, it sets cacheFor to the mark's lifetime.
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

// The helpers below read decoded JSON. They return the zero value for anything that is missing or has another type.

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

// blocks returns a message's content as a list of blocks. A plain string becomes one text block.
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
