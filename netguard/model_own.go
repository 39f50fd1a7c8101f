package netguard

import (
	"fmt"
	"log/slog"
	"net/url"

	"holdco/internal/models"
	"holdco/netguard/internal/inference"
	"holdco/policy"
	"holdco/record"
)

// OwnModel is the one model that a sandbox may run, at its ordinary price. Any other model or price needs a rule that grants it.
type OwnModel struct {
	// Root is the API's base URL, Protocol is a protocol of package models, and Name is the model's name in requests.
	Root, Protocol, Name string
	// Routing is the JSON object that OpenRouter takes as `provider`, or empty.
	Routing string
	// OtherServers lists, as HOST:PORT, the model APIs that take no key and that this sandbox must not use.
	OtherServers []string
}

// ownModel is an OwnModel with Root parsed into a host and a path. If Root is not a valid URL, the model matches no destination.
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
	m.at, err = parseEndpoint(u.Host)
	if m.at.port == 0 {
		m.at.port = map[string]int{"http": 80, "https": 443}[u.Scheme]
	}
	return err
}

func (m *ownModel) isAt(dest destination) bool {
	return m != nil && m.at.host == dest.host && m.at.port == dest.port
}

// otherModels returns the model APIs, besides its own, that the sandbox might reach: the servers that take no key, and each provider
// whose key it has been granted. They must be treated as model APIs too, or the sandbox could run models there with no tokens counted.
func (r *ruleset) otherModels(log *slog.Logger) []endpoint {
	others := parseEndpoints(r.own.OtherServers, log)
	for _, p := range models.Providers {
		if u, err := url.Parse(p.BaseURL); err == nil && len(r.secretsFor(destination{host: u.Host, port: 443})) > 0 {
			others = append(others, endpoint{host: u.Host, port: 443})
		}
	}
	return others
}

// isOpenEndpoint reports whether an endpoint of a model API may be used without a rule for its path. At the sandbox's own model, only
// the configured protocol is open. The provider may answer other protocols with an error that Holdco would mistake for a bad API key.
func (r *ruleset) isOpenEndpoint(dest destination, e inference.Endpoint) bool {
	if !r.own.isAt(dest) {
		return e.Usual()
	}
	return !e.Extra && e.Root == r.own.root && (e.API == "" || e.API == r.own.Protocol)
}

// restrictToOwnModel adds to request.Features whatever the request asks for beyond the sandbox's own model at its ordinary price.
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

// reportUnreachable tells the Meter of a request to the sandbox's own model that could not be sent, as when the model's host name
// doesn't resolve. The harness fails either way, but this way the failure is put down to the provider and not to the harness.
func (x *exchange) reportUnreachable(d policy.Decision, cause error, n *errorReply) {
	e, _ := inference.EndpointOf(x.r.Method, x.r.URL.EscapedPath())
	if e.API == "" || e.Free || !x.link.modelRate.Allow() {
		n.write(x.w, x.r)
		return
	}
	x.decision, x.about.EventKind, x.about.API = d, record.KindModel, e.API
	call := &modelRequest{exchange: x, request: &inference.Request{API: e.API}, holdCtx: x.r.Context(), noRetry: true}
	if a := call.newAttempt(); a.admit() {
		a.settle(cause)
		n.write(x.w, x.r)
	}
}
