package spec

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

var modelNamePattern = lazyre.New(`^[[:alnum:]~@][[:graph:]]{0,199}$`)

func checkModelName(firm *api.FirmSpec, model string) error {
	if model == "" {
		return nil
	}
	m := resolveModel(&api.RoleSpec{Model: model})
	var names []string
	for _, p := range models.Providers {
		names = append(names, p.Name)
	}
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
	return yamlfile.OneOf("model", m.Provider, names...)
}

func modelForms() string {
	var forms []string
	for _, p := range models.Providers {
		forms = append(forms, p.Form)
	}
	return yamlfile.Choices(forms)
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

// checkBasePath refuses the endpoint paths that people paste in place of a base URL, and any path that netguard would spell
// differently.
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
