package inference

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
)

// Endpoint describes a path of a model API that netguard knows.
type Endpoint struct {
	// Root is the part of the path that comes before the protocol's own suffix.
	Root string
	// API is a protocol of package models, or "" for a request that has no body.
	API string
	// Free is set if the request costs no tokens.
	Free bool
	// Extra is set for a path that is metered like API's, but is not part of that protocol or is spelled in an unusual way.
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
	lenient, _ := url.PathUnescape(path) // The path is canonical.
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

// Usual reports whether e is at a root that providers commonly use. It is the test for a host whose real root is not known.
func (e Endpoint) Usual() bool {
	return !e.Extra && (usualRoot.MatchString(e.Root) || slices.ContainsFunc(models.Providers, func(p models.Provider) bool {
		root, err := url.Parse(models.Root(p.BaseURL, e.API))
		return err == nil && root.Path == e.Root && (e.API == "" || slices.Contains(p.Protocols, e.API))
	}))
}

var storagePath = lazyre.New(`^(/[\w-]+)*/(files|tokenize|detokenize|api/show)$`)

// RunsNoModel reports whether a request that is no Endpoint is sure to cost no tokens.
func RunsNoModel(method, path string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodDelete || storagePath.MatchString(path)
}
