package spec

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/policy"
)

// Model says how a worker's harness reaches its model. To get the URL that the API's paths follow, pass BaseURL to models.Root.
type Model struct {
	Provider, Name, API, Host, BaseURL string
	// Endpoint is HOST:PORT.
	Endpoint string
	// KeyEnv is the variable that holds the API key, and is empty for a server that takes no key.
	// Secret is the name of the key's secret, and is empty unless the firm file gives one.
	KeyEnv, Secret string
}

// String spells the model as a firm file does.
func (m Model) String() string { return m.Provider + "/" + m.Name }

// IsPath reports whether the name of a playbook or a scenario is the path of a user's file, and not a shipped one's name.
func IsPath(name string) bool { return strings.ContainsAny(name, "./") }

func providerOf(model string) string {
	provider, _, _ := strings.Cut(model, "/")
	return provider
}

// modelSettings merges a role's harness, model and their settings with the defaults. A setting that describes a provider
// is inherited only if the role uses the same provider as the defaults.
func modelSettings(own, defaults *api.RoleSpec) *api.RoleSpec {
	s := &api.RoleSpec{
		Harness:            cmp.Or(own.GetHarness(), defaults.GetHarness(), models.Builtin),
		Model:              cmp.Or(own.GetModel(), defaults.GetModel()),
		Api:                cmp.Or(own.GetApi(), defaults.GetApi()),
		Effort:             cmp.Or(own.GetEffort(), defaults.GetEffort()),
		Temperature:        cmp.Or(temperature(own), temperature(defaults)),
		HangTimeoutSeconds: cmp.Or(own.GetHangTimeoutSeconds(), defaults.GetHangTimeoutSeconds()),
	}
	if provider := providerOf(s.GetModel()); defaults.GetModel() != "" && providerOf(defaults.GetModel()) != provider {
		defaults = nil
		if provider != models.Local && provider != models.Playbook {
			s.Api = own.GetApi()
		}
	}
	s.Routing, s.BaseUrl = cmp.Or(own.GetRouting(), defaults.GetRouting()), cmp.Or(own.GetBaseUrl(), defaults.GetBaseUrl())
	s.Secret, s.MaxOutput = cmp.Or(own.GetSecret(), defaults.GetSecret()), cmp.Or(own.GetMaxOutput(), defaults.GetMaxOutput())
	s.ContextWindow = cmp.Or(own.GetContextWindow(), defaults.GetContextWindow())
	return s
}

// temperature returns a role's temperature, or nil if it sets none. The generated getter can't tell none from 0.
func temperature(r *api.RoleSpec) *float64 {
	if r == nil {
		return nil
	}
	return r.Temperature
}

// resolveModel turns the result of modelSettings into a Model.
func resolveModel(s *api.RoleSpec) Model {
	m := Model{Secret: s.GetSecret()}
	m.Provider, m.Name, _ = strings.Cut(s.GetModel(), "/")
	provider := models.FindProvider(m.Provider) // Check refuses an unknown provider.
	m.API, m.BaseURL, m.KeyEnv = provider.ProtocolFor(models.FindHarness(s.GetHarness())), provider.BaseURL, provider.KeyEnv
	if slices.Contains(provider.Protocols, s.GetApi()) {
		m.API = s.GetApi()
	}
	switch m.Provider {
	case models.Local:
		m.BaseURL = canonicalBaseURL(s.GetBaseUrl(), m.API)
		if m.Secret == "" {
			m.KeyEnv = ""
		}
	case models.Playbook:
		m.Secret = ""
	}
	if u, err := url.Parse(m.BaseURL); err == nil { // Check refuses a URL that doesn't parse.
		m.Host, _ = policy.CanonicalHost(u.Hostname())
		m.Endpoint = Endpoint(m.Host, cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	return m
}

// Endpoint returns HOST:PORT, with an IPv6 address in brackets. It stands in for net.JoinHostPort, since this package must not
// import net.
func Endpoint(host, port string) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return host + ":" + port
}

// canonicalBaseURL gives the same spelling to all base URLs that lead to the same API. The path keeps its case.
func canonicalBaseURL(text, protocol string) string {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil {
		return text
	}
	u.Host = strings.ToLower(u.Host)
	if short := strings.TrimSuffix(u.String(), "/v1"); models.Root(short, protocol) == models.Root(u.String(), protocol) {
		return short
	}
	return u.String()
}

// Models returns the distinct models that a firm's workers may have.
func Models(firm *api.FirmSpec) (all []Model) {
	for _, need := range Needs(firm) {
		if need.Harness != "" && !slices.Contains(all, need.Model) {
			all = append(all, need.Model)
		}
	}
	return all
}

// ModelHosts returns the hosts of the firm's own models, and those of every provider that has a fixed host.
func ModelHosts(firm *api.FirmSpec) (hosts []string) {
	for _, p := range models.Providers {
		if host := resolveModel(&api.RoleSpec{Model: p.Form}).Host; host != "" {
			hosts = append(hosts, host)
		}
	}
	return append(hosts, lists.Map(Models(firm), func(m Model) string { return m.Host })...)
}

// KeylessServers returns HOST:PORT, sorted, for each of the firm's model servers that answers anyone who can reach it.
func KeylessServers(firm *api.FirmSpec) (servers []string) {
	var blocks []*api.RoleSpec
	for key, own := range RoleBlocks(firm) {
		if !strings.HasPrefix(key, "team.") {
			blocks = append(blocks, own)
		}
	}
	for _, m := range firm.GetTeam() {
		blocks = append(blocks, memberBlock(firm, m))
	}
	for _, own := range blocks {
		if s := modelSettings(own, firm.GetDefaults()); providerOf(s.GetModel()) == models.Local && s.GetSecret() == "" {
			servers = append(servers, resolveModel(s).Endpoint)
		}
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}
