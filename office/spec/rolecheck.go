package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/names"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/policy"
)

const (
	minContext, maxContext         = 8000, 10_000_000
	minOutput                      = 1000
	minHangSeconds, maxHangSeconds = 5, 24 * 3600
	maxRoutes                      = 16
)

var routePattern = lazyre.New(`^[\w][\w ./-]{0,63}$`)

func checkRoles(firm *api.FirmSpec) error {
	if err := checkBlock(firm, firm.GetDefaults()); err != nil {
		return yamlfile.Under("defaults", err)
	}
	for _, name := range slices.Sorted(maps.Keys(firm.GetRoles())) {
		key, own := "roles."+name, firm.GetRoles()[name]
		if !IsLabel(name, maxName) {
			return yamlfile.Fieldf(key, "a role's name has at most %d lowercase letters, digits and inner hyphens, as in security-officer", maxName)
		}
		if _, shipped := shippedRoles[name]; !shipped && own.GetPrompt() == "" {
			unknown, _ := errors.AsType[*yamlfile.FieldError](yamlfile.OneOf(key, name, slices.Sorted(maps.Keys(shippedRoles))...))
			return yamlfile.Fieldf(key, "a new role needs a prompt; as a shipped role, %s", unknown.Msg)
		}
		if err := checkBlock(firm, own); err != nil {
			return yamlfile.Under(key, err)
		}
	}
	for _, name := range OpenRoles(firm) {
		if err := checkResolved("roles."+name, firm.GetRoles()[name], ResolveRole(firm, name)); err != nil {
			return err
		}
	}
	return nil
}

// checkBlock checks one block of role settings as written in the firm file, before anything is inherited from the defaults.
func checkBlock(firm *api.FirmSpec, r *api.RoleSpec) error {
	if utf8.RuneCountInString(r.GetPrompt()) > maxPromptText {
		return yamlfile.Fieldf("prompt", "is over the limit of %d characters, and every request repeats it; shorten it", maxPromptText)
	}
	if err := checkWords("tools", r.GetTools(), RoleTools); err != nil {
		return err
	}
	if err := checkModelSettings(r); err != nil {
		return err
	}
	if err := checkModelName(firm, r.GetModel()); err != nil {
		return err
	}
	return policy.CheckProfile(&api.Profile{Name: "worker", ShellTimeoutSeconds: r.GetShellTimeoutSeconds(), Image: r.GetImage(),
		Isolation: r.GetIsolation(), Cpus: r.GetCpus(), Memory: r.GetMemory(), Disk: r.GetDisk(), Rules: r.GetRules(), HostLabels: r.GetHostLabels()})
}

func checkModelSettings(r *api.RoleSpec) error {
	badRoutes := func(list []string) bool {
		return len(list) > maxRoutes || slices.ContainsFunc(list, func(name string) bool { return !routePattern.MatchString(name) })
	}
	switch t, window, output, hang := r.GetTemperature(), r.GetContextWindow(), r.GetMaxOutput(), r.GetHangTimeoutSeconds(); {
	case !(t >= 0 && t <= 2):
		return yamlfile.Fieldf("temperature", "%v is not from 0 to 2", t)
	case window != 0 && (window < minContext || window > maxContext):
		return yamlfile.Fieldf("context_window", "counts tokens, from %s to %s, such as 128k", humanize.Comma(minContext), humanize.Comma(maxContext))
	case output != 0 && (output < minOutput || output > maxContext):
		return yamlfile.Fieldf("max_output", "counts tokens, from %s to %s, such as 16k", humanize.Comma(minOutput), humanize.Comma(maxContext))
	case hang != 0 && (hang < minHangSeconds || hang > maxHangSeconds):
		return yamlfile.Fieldf("hang_timeout", "must be from %ds to %dh", minHangSeconds, maxHangSeconds/3600)
	case r.GetSecret() != "" && names.CheckSecret(r.GetSecret()) != nil:
		// The user may have pasted the key itself, so the error does not quote the value.
		return yamlfile.Fieldf("secret", "is the name that a key was given in `holdco secret set NAME`, and never the key")
	case badRoutes(r.GetRouting().GetProviders()):
		return yamlfile.Fieldf("routing.providers", "takes up to %d of OpenRouter's names, such as deepinfra", maxRoutes)
	case badRoutes(r.GetRouting().GetQuantizations()):
		return yamlfile.Fieldf("routing.quantizations", "takes up to %d of OpenRouter's names, such as fp8", maxRoutes)
	}
	if err := yamlfile.OneOf("harness", cmp.Or(r.GetHarness(), models.Builtin), models.HarnessNames(nil)...); err != nil {
		return err
	}
	if err := yamlfile.OneOf("api", cmp.Or(r.GetApi(), models.Messages), models.ProtocolNames()...); err != nil {
		return err
	}
	if err := yamlfile.OneOf("effort", cmp.Or(r.GetEffort(), "low"), "low", "medium", "high", "xhigh", "max"); err != nil {
		return err
	}
	return checkBaseURL(r.GetBaseUrl())
}

// checkResolved checks a role after it has inherited from the defaults. own is the role's own block, and key that block's key.
func checkResolved(key string, own *api.RoleSpec, r Role) error {
	if r.Model.Name == "" {
		return yamlfile.Fieldf("defaults.model", "the role %s has no model; name one, as %s", r.Profile.GetName(), modelForms())
	}
	if r.Profile.GetIsolation() == "vm" && r.Profile.GetImage() == "host" {
		if own.GetImage() == "" {
			key = "defaults"
		}
		return yamlfile.Fieldf(key+".image", "a VM can't run the host's files; use `image: debian`, or choose the weaker `isolation: namespace`")
	}
	return checkHarnessAndModel(key, own, r)
}

// checkHarnessAndModel refuses a harness, a model and settings that can't work together, and a setting that would be
// ignored. A playbook accepts any provider's settings, so that it can rehearse any firm.
func checkHarnessAndModel(key string, own *api.RoleSpec, r Role) error {
	s, m, harness := r.Settings, r.Model, models.FindHarness(r.Settings.GetHarness())
	provider := models.FindProvider(m.Provider) // checkModelName has refused an unknown provider.
	claude := models.ClaudeRules(m.Name)
	speaking := func(protocols ...string) string {
		return yamlfile.Choices(models.HarnessNames(func(h models.Harness) bool { return models.Provider{Protocols: protocols}.ProtocolFor(h) != "" }))
	}
	paid := m.Provider != models.Playbook
	// refuse returns an error whose key is where the user wrote the field: in the role's own block, or else in the defaults.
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
		return refuse("max_output", own.GetMaxOutput() != 0, "it may be at most half of the context_window of %s", humanize.Comma(s.GetContextWindow()))
	}
	return nil
}

var modelNamePattern = lazyre.New(`^[[:alnum:]~@][[:graph:]]{0,199}$`)

func checkModelName(firm *api.FirmSpec, model string) error {
	if model == "" {
		return nil
	}
	m := resolveModel(&api.RoleSpec{Model: model})
	if m.Name == "" {
		return yamlfile.Fieldf("model", "%q is not of the form %s", model, modelForms())
	}
	if m.Provider == models.Playbook && IsPath(m.Name) {
		if firm.GetPlaybooks()[m.Name] == "" {
			return yamlfile.Fieldf("model", "the text of %s did not come with the firm; put it in playbooks", m.Name)
		}
		return nil
	}
	switch provider := models.FindProvider(m.Provider); {
	case !modelNamePattern.MatchString(m.Name) && (m.Provider != models.Local || !modelNamePattern.MatchString(strings.TrimLeft(m.Name, "./"))):
		return yamlfile.Fieldf("model", "%q can't be a model's name; copy the provider's id for it, which has no spaces", m.Name)
	case provider.HasVendors() && !strings.Contains(m.Name, "/"):
		return yamlfile.Fieldf("model", "%q lacks the vendor; write %s", model, provider.Form)
	}
	return yamlfile.OneOf("model", m.Provider, lists.Map(models.Providers, func(p models.Provider) string { return p.Name })...)
}

func modelForms() string {
	return yamlfile.Choices(lists.Map(models.Providers, func(p models.Provider) string { return p.Form }))
}

func checkBaseURL(text string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	if err != nil || len(text) > 500 || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.ContainsAny(text, "?#") {
		return yamlfile.Fieldf("base_url", "give the server's address alone, such as http://10.1.0.5:8000; a key goes in `secret`")
	}
	host, err := policy.CanonicalHost(u.Hostname())
	address, _ := netip.ParseAddr(host) // A host name gives the zero address, which passes.
	port, badPort := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	switch {
	case err != nil || badPort != nil || port == 0:
		return yamlfile.Fieldf("base_url", "%s is not a host with a port from 1 to 65535", yamlfile.Quote(u.Host))
	case host == "localhost" || address.IsLoopback() || address.IsUnspecified():
		return yamlfile.Fieldf("base_url", "in a sandbox, %s is the sandbox itself; have the server listen on an address of its machine, and give that", host)
	}
	return checkBasePath(strings.TrimRight(u.EscapedPath(), "/"))
}

// checkBasePath refuses a base URL's path that includes an endpoint such as /chat/completions, which people often paste. It also
// refuses a path that isn't canonical, since netguard compares paths in their canonical form.
func checkBasePath(path string) error {
	for _, p := range models.Protocols {
		if strings.HasSuffix(path, p.Path) {
			return yamlfile.Fieldf("base_url", "leave out the %s, which the harness adds; `api: %s` chooses that protocol", p.Path, p.Name)
		}
	}
	if strings.Contains(path, "/openai/deployments/") {
		return yamlfile.Fieldf("base_url", "for Azure, end it with /openai/v1, and name the deployment as local/DEPLOYMENT")
	}
	if canonical, err := policy.CanonicalPath(cmp.Or(path, "/")); err != nil || canonical != cmp.Or(path, "/") {
		return yamlfile.Fieldf("base_url", "write the path %s plainly, with no //, dots for folders or needless escapes", yamlfile.Quote(path))
	}
	return nil
}
