package specfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
	"holdco/policy"
)

// reachFile holds the keys that the CEO and the members of the team share.
type reachFile struct {
	Grants []string `yaml:"grants"`
	// Contacts is nil if the key is absent, and empty if the key lists nobody.
	Contacts []string `yaml:"contacts"`
}

func (r reachFile) contacts() *api.Contacts {
	if r.Contacts == nil {
		return nil
	}
	return &api.Contacts{Ids: r.Contacts}
}

type memberFile struct {
	Name      string         `yaml:"name"`
	Role      string         `yaml:"role"`
	Budget    yamlfile.Count `yaml:"budget"`
	Manager   string         `yaml:"manager"`
	Task      string         `yaml:"task"`
	reachFile `yaml:",inline"`
	roleFile  `yaml:",inline"`
}

type teamFile []memberFile

// IDs implements yamlfile.Identified, so that a sweep can name a member, as in team.sam.budget.
func (team teamFile) IDs() (ids []string) {
	for i, m := range team {
		ids = append(ids, spec.WorkerID(strings.TrimSpace(m.Name), i+1))
	}
	return ids
}

// addTeam puts in a spec the team, and the keys that say what its workers may do.
func (in *firmFile) addTeam(firmSpec *api.FirmSpec) {
	firmSpec.Hiring, firmSpec.Access = spec.Word(in.Hiring), spec.Word(in.Access)
	firmSpec.CeoGrants, firmSpec.CeoContacts = in.CEO.Grants, in.CEO.contacts()
	firmSpec.FinalRules = lists.Map(in.FinalRules, policy.RuleFile.Rule)
	for _, m := range in.Team {
		firmSpec.Team = append(firmSpec.Team, &api.Member{Name: strings.TrimSpace(m.Name), Role: spec.Word(m.Role), Budget: int64(m.Budget),
			Manager: strings.TrimSpace(m.Manager), Grants: m.Grants, Contacts: m.contacts(), Task: strings.TrimSpace(m.Task), Settings: m.spec()})
	}
}

// noteGrantPlaces remembers where the grants of sites and secrets are written.
func (f *Firm) noteGrantPlaces() {
	f.grantPlaces = map[string]*yamlfile.Error{}
	note := func(owner string, grants []string) {
		for i, text := range grants {
			if g, _ := spec.ParseGrant(text); g.Level == "" {
				key := fmt.Sprintf("%s.grants.%d", owner, i)
				f.grantPlaces[key], _ = errors.AsType[*yamlfile.Error](f.source.Errorf(key, ""))
			}
		}
	}
	note("ceo", f.Spec.GetCeoGrants())
	for i, m := range f.Spec.GetTeam() {
		note(fmt.Sprintf("team.%d", i), m.GetGrants())
	}
}

// Locate adds the file and the line to a server's refusal of one of the firm's grants or monitors, since only a server knows the cluster's
// secrets and final rules, and how a firm ran. It returns any other error unchanged.
func (f *Firm) Locate(err error) error {
	message := status.Convert(err).Message()
	key, _, _ := strings.Cut(message, ": ")
	if place := f.grantPlaces[key]; place != nil {
		return &yamlfile.Error{File: place.File, Line: place.Line, Msg: message}
	}
	if name, ok := strings.CutPrefix(key, "monitors."); ok && f.Spec.GetMonitors()[strings.Split(name, ".")[0]] != nil {
		return f.source.Locate(yamlfile.Fieldf(key, "%s", strings.TrimPrefix(message, key+": ")))
	}
	return err
}

// Locate is Firm.Locate for the cell that a server's refusal names at its end.
func (f *Sweep) Locate(err error) error {
	var firm *Firm
	i := slices.IndexFunc(f.Spec.GetCells(), func(cell *api.CellSpec) bool {
		return strings.HasSuffix(status.Convert(err).Message(), spec.InCell(f.Spec.GetFactors(), cell.GetFactors()))
	})
	if i >= 0 {
		firm = f.Firms[i]
	}
	switch {
	case spec.HasForks(f.Spec):
		return f.locateInForks(firm, err)
	case firm != nil:
		return firm.Locate(err)
	}
	return err
}

// readHandbook puts the firm's own handbook in the spec. The key with no value is an empty handbook.
func (f *Firm) readHandbook(value string) error {
	if !f.source.Names("handbook") {
		return nil
	}
	text, err := f.readText("handbook", value)
	f.Spec.Handbook = &text
	return err
}
