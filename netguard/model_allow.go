package netguard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"holdco/netguard/internal/inference"
	"holdco/policy"
	"holdco/record"
)

// featurePath is the prefix of the pseudo-paths by which a rule grants a provider's feature, such as /provider/web_search.
const featurePath = "/provider/"

// keyHeaders are where model APIs look for a key.
var keyHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// serveModel handles a request to a model API. A rule that allows the API's host allows running its models with the sandbox's own
// key, and nothing else that the provider offers.
func (x *exchange) serveModel() {
	l, r := x.link, x.link.rules.Load()
	endpoint, known := inference.EndpointOf(x.r.Method, x.path)
	otherPath := !known || !r.isOpenEndpoint(x.dest, endpoint)
	if endpoint.API == "" {
		x.unmetered = r.own != nil && !inference.RunsNoModel(x.r.Method, x.path)
		if x.allowModel(otherPath, nil) {
			x.forward()
		}
		return
	}
	if !endpoint.Free {
		x.about.EventKind, x.held = record.KindModel, r.monitored
	}
	if !l.modelRate.Allow() || !l.modelRequests.TryAcquire(1) {
		l.recorder.drop("model_requests", x.authority(), 1)
		tooManyRequests.write(x.w, x.r)
		return
	}
	defer l.modelRequests.Release(1)
	body := &bufferedBody{quota: l.modelBytes}
	defer body.release()
	request, err := x.readModelRequest(endpoint.API, body)
	if err == nil {
		err = x.restrictToOwnModel(r.own, request)
	}
	switch {
	case errors.Is(err, errBufferQuota):
		l.recorder.drop("model_requests", x.authority(), 1)
		tooManyRequests.write(x.w, x.r)
	case errors.Is(err, errTooLarge):
		x.refuse(policy.Refuse("size", "%v", err))
	case err != nil:
		x.refuse(policy.Refuse("malformed", "%v", err))
	case !x.allowModel(otherPath, request.Features):
	case endpoint.Free:
		x.header.Del("Content-Encoding")
		x.r = x.r.Clone(x.r.Context())
		x.r.Body, x.r.ContentLength, x.r.TransferEncoding = io.NopCloser(bytes.NewReader(request.Body)), int64(len(request.Body)), nil
		x.forward()
	default:
		x.sendWithRetries(request)
	}
}

func (x *exchange) readModelRequest(api string, into *bufferedBody) (*inference.Request, error) {
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(idleTimeout))
	defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	// The compressed size is limited too, because a compressed stream can go on for ever without producing any output.
	plain, err := decoded(x.r.Header, io.LimitReader(x.r.Body, 2*maxModelBody))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	into.data = make([]byte, 0, min(max(x.r.ContentLength, 0), 1<<20))
	if _, err := io.Copy(into, plain); err != nil {
		return nil, err
	}
	request, err := inference.ParseRequest(api, into.data)
	if err == nil {
		x.about.API, x.about.RequestedModel, x.about.Stream = api, new(request.Model), new(request.Stream)
	}
	return request, err
}

// allowModel is exchange.allow with the extra checks for a model API. features are what the request asks of the provider besides
// running the model, such as web search, and each needs a rule that names it. If otherPath is set, the request is not for an
// ordinary inference endpoint, and its path needs a rule too.
func (x *exchange) allowModel(otherPath bool, features []string) bool {
	var keys []string
	for _, name := range keyHeaders {
		for _, value := range x.r.Header.Values(name) {
			if scheme, key, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
				value = key
			}
			if value = strings.TrimSpace(value); value != "" {
				keys = append(keys, value)
			}
		}
	}
	if len(features) > 0 {
		x.about.Features = strings.Join(features, ",")
	}
	allowed := x.allow(func(r *ruleset, now time.Time) (policy.Decision, bool) {
		if d, refused := x.refuseIfUnseen(r, otherPath, features); refused {
			return d, true
		}
		if otherPath && !r.grants(x.dest, x.r.Method, x.path, now) {
			return policy.Refuse("model-path", "only %s is open on a model API; this needs a rule for %s with the path %s", r.openPaths(x.dest), x.dest.host, x.path), true
		}
		if x.unmetered {
			return policy.Refuse("model-unmetered", "%s may run a model, and its tokens can't be counted, so no rule opens it to a worker", x.path), true
		}
		for _, name := range features {
			if !r.grants(x.dest, x.r.Method, featurePath+name, now) {
				return r.refuseFeature(x.dest, name), true
			}
		}
		return policy.Refuse("model-key", "%s takes only this sandbox's own key, which is in its environment", x.dest.host), !r.hasOnlyOwnKeys(keys, x.dest)
	})
	if allowed {
		x.dropOtherCredentials(otherPath && x.about.EventKind != record.KindModel)
	}
	return allowed
}

func (r *ruleset) openPaths(dest destination) string {
	if r.own.isAt(dest) {
		return "the protocol " + r.own.Protocol + " under " + r.own.root
	}
	return "inference"
}

func (r *ruleset) refuseFeature(dest destination, name string) policy.Decision {
	what := "the provider's " + name + " would go round the policy or the budget; leave it out"
	if name == inference.OtherModel && r.own != nil {
		what = "this sandbox may run only the model " + r.own.Name + " at " + r.own.at.host + "; use that"
	}
	return policy.Refuse("model-feature", "%s, or get a rule for %s with the path %s", what, dest.host, featurePath+name)
}

func (r *ruleset) grants(dest destination, method, path string, now time.Time) bool {
	return r.decide(dest, func(t policy.Target) policy.Decision { return r.policy.Grant(t, method, path, now) }).Action == policy.Allow
}

// hasOnlyOwnKeys stops a guest from calling a model API under someone else's account. It reports whether the request has an API
// key, and every key is one of the sandbox's placeholders for dest. It is always true if the sandbox has no secret for dest.
func (r *ruleset) hasOnlyOwnKeys(keys []string, dest destination) bool {
	secrets := r.secretsFor(dest)
	foreign := func(key string) bool {
		return !slices.ContainsFunc(secrets, func(s boundSecret) bool { return s.Placeholder == key })
	}
	return len(secrets) == 0 || len(keys) > 0 && !slices.ContainsFunc(keys, foreign)
}

// dropOtherCredentials removes the headers and query parameters with which a request could run under another account. Clients
// send a key even to a server that has no secret bound, such as a local one, and that key is removed too.
func (x *exchange) dropOtherCredentials(otherPath bool) {
	if x.about.Secrets == nil {
		deleteHeaders(x.header, keyHeaders...)
	}
	deleteHeaders(x.header, methodOverrides...)
	deleteHeaders(x.header, "Cookie", "Upgrade")
	query := url.Values{}
	for key, values := range x.r.URL.Query() {
		if key == "beta" || key == "api-version" || otherPath && !strings.Contains(strings.ToLower(key), "key") {
			query[key] = values
		}
	}
	x.query = query.Encode()
}

var (
	errTooLarge    = fmt.Errorf("a model request may be up to %d MiB", maxModelBody>>20)
	errBufferQuota = errors.New("the sandbox's model requests are too large together")
)

// bufferedBody is a request's body in memory, counted against its sandbox's quota.
type bufferedBody struct {
	quota *semaphore.Weighted
	data  []byte
}

func (b *bufferedBody) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxModelBody {
		return 0, errTooLarge
	}
	if !b.quota.TryAcquire(int64(len(p))) {
		return 0, errBufferQuota
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *bufferedBody) release() { b.quota.Release(int64(len(b.data))) }
