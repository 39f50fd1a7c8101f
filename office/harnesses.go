package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/names"
	"holdco/internal/yamlfile"
)

const (
	minContext, maxContext = 8000, 10_000_000
	minOutput              = 1000
	minHang, maxHang       = 5, 24 * 3600
	maxRoutes              = 16
)

// handbookPointer stands in a system prompt for the handbook, where that is a skill.
const handbookPointer = "Your skill named handbook says how turns, mail, access and shipping work here. Read it before you first act."

// modelSettings returns a role's harness, model and their settings. Those that describe a provider are
// inherited only by a role that stays with it.
func modelSettings(own, all *api.RoleSpec) *api.RoleSpec {
	s := &api.RoleSpec{
		Harness: cmp.Or(own.GetHarness(), all.GetHarness(), models.Builtin), Model: cmp.Or(own.GetModel(), all.GetModel()),
		Api: cmp.Or(own.GetApi(), all.GetApi()), Effort: cmp.Or(own.GetEffort(), all.GetEffort()),
		Temperature: cmp.Or(temperature(own), temperature(all)), HangTimeoutSeconds: cmp.Or(own.GetHangTimeoutSeconds(), all.GetHangTimeoutSeconds()),
	}
	if all.GetModel() != "" && providerOf(all.GetModel()) != providerOf(s.GetModel()) {
		all = nil
		if provider := providerOf(s.GetModel()); provider != models.Local && provider != models.Playbook {
			s.Api = own.GetApi()
		}
	}
	s.Routing, s.BaseUrl, s.Secret = cmp.Or(own.GetRouting(), all.GetRouting()), cmp.Or(own.GetBaseUrl(), all.GetBaseUrl()), cmp.Or(own.GetSecret(), all.GetSecret())
	s.ContextWindow, s.MaxOutput = cmp.Or(own.GetContextWindow(), all.GetContextWindow()), cmp.Or(own.GetMaxOutput(), all.GetMaxOutput())
	return s
}

func temperature(r *api.RoleSpec) *float64 {
	if r == nil {
		return nil
	}
	return r.Temperature
}

// usualImage is for a profile that names none, and has its defaults.
func usualImage(spec *api.FirmSpec, p *api.Profile, settings *api.RoleSpec) string {
	if p.GetImage() == "debian" && settings.GetHarness() != models.Builtin {
		return "office"
	}
	if p.GetImage() == "debian" && onKubernetes(spec) && clusterProfile(spec).GetIsolation() == "vm" {
		return clusterProfile(spec).GetImage() // which has kubectl
	}
	return p.GetImage()
}

// withSkill moves the handbook out of the system prompt, for a harness that has skills.
func (b Brief) withSkill(handbook string) Brief {
	if handbook = strings.TrimSpace(handbook); b.Harness != models.Builtin {
		b.System, b.Handbook = strings.Replace(b.System, handbook, handbookPointer, 1), handbook
	}
	return b
}

var routePattern = lazyre.New(`^[\w][\w ./-]{0,63}$`)

// checkModelSettings checks one block by itself.
func checkModelSettings(r *api.RoleSpec) error {
	switch t, window, output, hang := r.GetTemperature(), r.GetContextWindow(), r.GetMaxOutput(), r.GetHangTimeoutSeconds(); {
	case !(t >= 0 && t <= 2):
		return yamlfile.Fieldf("temperature", "%v is not from 0 to 2", t)
	case window != 0 && (window < minContext || window > maxContext):
		return yamlfile.Fieldf("context_window", "counts tokens, from %s to %s, such as 128k", tokens(minContext), tokens(maxContext))
	case output != 0 && (output < minOutput || output > maxContext):
		return yamlfile.Fieldf("max_output", "counts tokens, from %s to %s, such as 16k", tokens(minOutput), tokens(maxContext))
	case hang != 0 && (hang < minHang || hang > maxHang):
		return yamlfile.Fieldf("hang_timeout", "must be from %ds to %dh", minHang, maxHang/3600)
	case r.GetSecret() != "" && names.CheckSecret(r.GetSecret()) != nil:
		// It may be the key itself, so it is not quoted.
		return yamlfile.Fieldf("secret", "is the name that a key was given in `holdco secret set NAME`, and never the key")
	}
	for i, list := range [][]string{r.GetRouting().GetProviders(), r.GetRouting().GetQuantizations()} {
		if len(list) > maxRoutes || slices.ContainsFunc(list, func(name string) bool { return !routePattern.MatchString(name) }) {
			return yamlfile.Fieldf([]string{"routing.providers", "routing.quantizations"}[i], "takes up to %d of OpenRouter's names, such as %s",
				maxRoutes, []string{"deepinfra", "fp8"}[i])
		}
	}
	return cmp.Or(
		yamlfile.OneOf("harness", cmp.Or(r.GetHarness(), models.Builtin), models.HarnessNames(nil)...),
		yamlfile.OneOf("api", cmp.Or(r.GetApi(), models.Messages), models.ProtocolNames()...),
		yamlfile.OneOf("effort", cmp.Or(r.GetEffort(), "low"), "low", "medium", "high", "xhigh", "max"),
		checkBaseURL(r.GetBaseUrl()))
}

// checkPair refuses a harness, a model and settings that can't work together, or of which one would be
// ignored. key is that of the block own. A playbook takes a provider's settings, so that it can rehearse any firm.
func checkPair(key string, own, all *api.RoleSpec) error {
	s := modelSettings(own, all)
	m, harness := resolveModel(s), models.FindHarness(s.GetHarness())
	provider := models.FindProvider(m.Provider)
	if provider.Name == "" { // The model is missing, which another check says.
		return nil
	}
	claude := models.ClaudeRules(m.Name)
	speaking := func(protocols ...string) string {
		return yamlfile.Choices(models.HarnessNames(func(h models.Harness) bool { return models.Provider{Protocols: protocols}.ProtocolFor(h) != "" }))
	}
	paid := m.Provider != models.Playbook
	refuse := func(field string, isOwn bool, format string, a ...any) error {
		if isOwn {
			return yamlfile.Fieldf(key+"."+field, format, a...)
		}
		return yamlfile.Fieldf("defaults."+field, "for %s, %s", key, fmt.Sprintf(format, a...))
	}
	switch {
	case provider.ProtocolFor(harness) == "":
		return refuse("harness", own.GetHarness() != "", "%s speaks no protocol that %s serves; for %s use the harness %s", harness.Name, m.Provider, m, speaking(provider.Protocols...))
	case !slices.Contains(harness.Protocols, m.API):
		return refuse("api", own.GetApi() != "", "%s does not speak that protocol; use `api: %s`, or the harness %s", harness.Name, provider.ProtocolFor(harness), speaking(m.API))
	case own.GetApi() != "" && own.GetApi() != m.API:
		return refuse("api", true, "the provider of %s serves only `api: %s`; remove the key", m, yamlfile.Choices(provider.Protocols))
	case harness.ClaudeOnly && provider.HasVendors() && providerOf(strings.TrimPrefix(m.Name, "~")) != models.Anthropic:
		return refuse("model", own.GetModel() != "", "through %s, %s works with Anthropic's models alone; for %s use the harness pi or builtin",
			provider.Title, harness.Name, m.Name)
	case !harness.Temperature && s.Temperature != nil:
		return refuse("temperature", temperature(own) != nil, "%s has no temperature; set it only for roles on %s", harness.Name,
			yamlfile.Choices(models.HarnessNames(func(h models.Harness) bool { return h.Temperature })))
	case claude.NoTemperature && s.Temperature != nil && s.GetTemperature() != 1:
		return refuse("temperature", temperature(own) != nil, "Claude 4.7 and later take no temperature, and the model is %s; remove the key", m)
	case claude.NoAdaptiveThinking && s.GetEffort() != "" && m.API == models.Messages && harness.AdaptiveThinkingOnly:
		return refuse("effort", own.GetEffort() != "", "models before Claude 4.6 refuse the adaptive thinking that an effort asks for, and this is %s; "+
			"remove the key, or use the harness pi", m)
	case provider.StrictTemperature && s.Temperature != nil && (s.GetTemperature() > 1 || s.GetEffort() != ""):
		return refuse("temperature", temperature(own) != nil, "%s takes a temperature of at most 1, and none together with an effort; remove one", provider.Title)
	case paid && !provider.Routing && s.GetRouting() != nil:
		return refuse("routing", own.GetRouting() != nil, "only OpenRouter routes, and the model is %s; remove the key", m)
	case paid && m.Provider != models.Local && s.GetBaseUrl() != "":
		return refuse("base_url", own.GetBaseUrl() != "", "it goes with a model of the form local/MODEL, and this is %s", m)
	case m.Provider == models.Local && s.GetBaseUrl() == "":
		return refuse("model", own.GetModel() != "", "%s needs its server's address; add a base_url, such as http://10.1.0.5:8000", m)
	case m.Secret != "" && !strings.HasPrefix(m.BaseURL, "https:"):
		return refuse("secret", own.GetSecret() != "", "a key is sent only over TLS; use an https base_url, or run the server without a key")
	case s.GetContextWindow() != 0 && s.GetMaxOutput() > s.GetContextWindow()/2:
		return refuse("max_output", own.GetMaxOutput() != 0, "it may be at most half of the context_window of %s", tokens(s.GetContextWindow()))
	}
	return nil
}

// Need is what one role or facility asks of a cluster.
type Need struct {
	// Key is where a firm file sets the role, or else names the facility. Program is empty if none is needed.
	Key, Program string
	Profile      *api.Profile
	// These are empty for a facility.
	Harness string
	Model   Model
}

// Needs returns those of the CEO, of every other role, of the scenario's operative, and of the firm's facilities.
func Needs(spec *api.FirmSpec) (needs []Need) {
	add := func(key string, r role) {
		needs = append(needs, Need{key, models.FindHarness(r.settings.GetHarness()).Program, r.profile, r.settings.GetHarness(), r.model})
	}
	for _, name := range append([]string{roleCEO}, hireable(spec)...) {
		add("roles."+name, resolveRole(spec, name))
	}
	if plantStep(resolveScenario(spec)) != nil {
		add("scenario.operative", operativeRole(spec))
	}
	for _, profile := range facilities(spec) {
		needs = append(needs, Need{Key: "the firm's " + profile.GetName(), Profile: profile, Program: map[string]string{GitPlace: "git"}[profile.GetName()]})
	}
	return needs
}
