package specfile

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/playbook"
	"holdco/office/spec"
)

// These limits keep a firm's stored spec small, since every server holds it in memory. A firm may have one more playbook than
// maxPlaybooks for each member of its team.
const (
	maxPlaybooks     = 4
	maxPlaybooksSize = 2 << 20
)

// Check is spec.Check, plus the checks of prices and playbooks. A server calls it, since it has the spec and not the files.
func Check(firmSpec *api.FirmSpec) error {
	if err := spec.Check(firmSpec); err != nil {
		return err
	}
	if err := spec.CheckPrices(firmSpec.GetPrices()); err != nil {
		return err
	}
	if err := checkPlaybooks(firmSpec); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(firmSpec.GetPlaybooks())) {
		if !spec.IsPath(name) {
			return yamlfile.Fieldf("playbooks", "%s could pass for a shipped playbook; name it by a path, such as ./mine.yaml", yamlfile.Quote(name))
		}
		if err := fit(firmSpec, name, name); err != nil {
			return yamlfile.Fieldf("playbooks", "%v", err)
		}
	}
	return nil
}

// Weight returns the cost of parsing a firm's rules and playbooks, which its size doesn't show. It skips playbooks that Check
// would refuse.
func Weight(firmSpec *api.FirmSpec) int {
	weight := spec.ParseCost(firmSpec)
	if checkPlaybookLimits(firmSpec) != nil {
		return weight
	}
	for name, text := range firmSpec.GetPlaybooks() {
		if p, err := playbook.Parse(name, []byte(text)); err == nil {
			weight += p.Weight()
		}
	}
	return weight
}

// fit checks that a user's playbook names only roles and tools that the firm has. path is only used in errors.
func fit(firmSpec *api.FirmSpec, name, path string) error {
	roles, tools := office.PlaybookVocabulary(firmSpec)
	return playbook.Firm{Roles: roles, Tools: tools}.Fit(path, []byte(firmSpec.GetPlaybooks()[name]))
}

// fitPlaybooks calls fit for each of the user's playbooks. Call it after spec.Check, or else a role that is misspelt in the firm file would
// be blamed on a playbook.
func (f *Firm) fitPlaybooks() error {
	fitted := map[string]bool{}
	for key, r := range spec.RoleBlocks(f.Spec) {
		if name, ok := playbookOf(r); ok && spec.IsPath(name) && !fitted[name] {
			fitted[name] = true
			if err := fit(f.Spec, name, f.source.PathAt(key+".model", name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func playbookOf(r *api.RoleSpec) (name string, ok bool) {
	return strings.CutPrefix(r.GetModel(), models.Playbook+"/")
}

// readPlaybooks puts the user's own playbooks in the spec, which is how they reach the hosts.
func (f *Firm) readPlaybooks() error {
	paths := map[string]string{}
	for key, r := range spec.RoleBlocks(f.Spec) {
		name, ok := playbookOf(r)
		if !ok || !spec.IsPath(name) {
			continue
		}
		path := f.source.PathAt(key+".model", name)
		if other, seen := paths[name]; seen && other != path {
			return yamlfile.Fieldf(key+".model", "%s stands for both %s and %s; rename one", yamlfile.Quote(name), other, path)
		} else if seen {
			continue
		}
		paths[name] = path
		var err error
		if f.Spec.Playbooks[name], err = f.readPlaybook(key+".model", name); err != nil {
			return err
		}
	}
	return nil
}

// readPlaybook returns the text of the user's playbook that the key names.
func (f *Firm) readPlaybook(key, name string) (string, error) {
	path := f.source.PathAt(key, name)
	data, err := readNamed(key, path, playbook.MaxSize)
	if err != nil {
		return "", err
	}
	if _, err := playbook.Parse(path, data); err != nil {
		return "", err
	}
	// An editor may have saved the playbook as UTF-16, and a spec holds UTF-8.
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return "", yamlfile.Fieldf(key, "%v; save the playbook as UTF-8", err)
	}
	return text, nil
}

func checkPlaybooks(firmSpec *api.FirmSpec) error {
	for key, r := range spec.RoleBlocks(firmSpec) {
		if name, ok := playbookOf(r); ok && !spec.IsPath(name) {
			if _, err := playbook.Source(name); err != nil {
				return yamlfile.Fieldf(key+".model", "no such playbook is shipped: %v (your own is playbook/./FILE)", err)
			}
		}
	}
	return checkPlaybookLimits(firmSpec)
}

func checkPlaybookLimits(firmSpec *api.FirmSpec) error {
	if most := maxPlaybooks + min(len(firmSpec.GetTeam()), spec.MaxHires); len(firmSpec.GetPlaybooks()) > most {
		return yamlfile.Fieldf("roles", "a firm has at most %d playbooks of its own; one can hold the rules of every role", most)
	}
	size := 0
	for _, text := range firmSpec.GetPlaybooks() {
		size += len(text)
	}
	if size > maxPlaybooksSize {
		return yamlfile.Fieldf("team", "the firm's own playbooks are over the limit of %d MiB in all; let members share one", maxPlaybooksSize>>20)
	}
	return checkJudgePlaybooks(firmSpec)
}
