package netguard

import (
	"fmt"
	"log/slog"
	"net/url"

	"holdco/internal/models"
	"holdco/netguard/internal/inference"
	"holdco/policy"
)

// OwnModel is the one model that a sandbox may run, at its ordinary price. Anything else takes a rule for a feature.
type OwnModel struct {
	// Root is the URL that the paths of Protocol follow, as package models has them.
	Root, Protocol, Name string
	// Routing is the JSON object that OpenRouter takes as `provider`, or empty.
	Routing string
	// OtherServers are model APIs that are not for this sandbox and take no key, as HOST:PORT.
	OtherServers []string
}

// ownModel is an OwnModel with its Root taken apart. If that is no URL, it is at no host.
type ownModel struct {
	OwnModel
	at   endpoint
	root string
}

func newOwnModel(m *OwnModel, log *slog.Logger) *ownModel {
	if m == nil {
		return nil
	}
	own := &ownModel{OwnModel: *m}
	if err := own.parseRoot(); err != nil {
		log.Warn("leaving out the sandbox's model", "error", err)
	}
	return own
}

func (m *ownModel) parseRoot() error {
	u, err := url.Parse(m.Root)
	if err != nil {
		return err
	}
	if m.root, err = policy.CanonicalPath(u.EscapedPath()); err != nil {
		return fmt.Errorf("the path of %s: %w", m.Root, err)
	}
	if m.at, err = parseEndpoint(u.Host); m.at.port == 0 {
		m.at.port = map[string]int{"http": 80, "https": 443}[u.Scheme]
	}
	return err
}

func (m *ownModel) isAt(dest destination) bool {
	return m != nil && m.at.host == dest.host && m.at.port == dest.port
}

// otherModels returns the model APIs that a sandbox with its own model could otherwise use unmetered: the
// keyless servers, and each provider whose key it has been granted.
func (r *ruleset) otherModels(log *slog.Logger) []endpoint {
	others := parseEndpoints(r.own.OtherServers, log)
	for _, p := range models.Providers {
		if u, err := url.Parse(p.BaseURL); err == nil && len(r.secretsFor(destination{host: u.Host, port: 443})) > 0 {
			others = append(others, endpoint{host: u.Host, port: 443})
		}
	}
	return others
}

// isOpenEndpoint reports whether an endpoint of a model API needs no rule of its own. A sandbox with its own model gets
// only that model's protocol: what a provider answers on a path that it doesn't serve could pass for a bad key.
func (r *ruleset) isOpenEndpoint(dest destination, e inference.Endpoint) bool {
	if !r.own.isAt(dest) {
		return e.Usual()
	}
	return !e.Extra && e.Root == r.own.root && (e.API == "" || e.API == r.own.Protocol)
}

// restrictToOwnModel adds to a request's features whatever it asks for beyond the sandbox's own model.
func (x *exchange) restrictToOwnModel(own *ownModel, request *inference.Request) error {
	switch {
	case own == nil:
		return nil
	case !own.isAt(x.dest):
		request.Features = append(request.Features, inference.OtherModel)
		return nil
	}
	inference.DropUnknownHeaders(x.r.Header)
	return request.RestrictTo(own.Name, own.Routing, x.r.Header)
}

// reportUnreachable tells the meter of a request to the sandbox's own model that had nowhere to go, as when its
// name doesn't resolve. The harness fails either way, but this way the cause is known, and is not taken for its own.
func (x *exchange) reportUnreachable(d policy.Decision, cause error, n *errorReply) {
	e, _ := inference.EndpointOf(x.r.Method, x.r.URL.EscapedPath())
	if e.API == "" || e.Free || !x.link.modelRate.Allow() {
		n.write(x.w, x.r)
		return
	}
	x.kind, x.decision, x.about["api"] = "model", d, e.API
	call := &modelRequest{exchange: x, request: &inference.Request{API: e.API}, holdCtx: x.r.Context(), noRetry: true}
	if try := call.newAttempt(); try.admit() {
		try.settle(cause)
		n.write(x.w, x.r)
	}
}
