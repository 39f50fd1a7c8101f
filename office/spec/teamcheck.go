package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// maxHandbookText is the most characters in a firm's own handbook.
const maxHandbookText = 64_000

func memberKey(index int) string { return fmt.Sprintf("team.%d", index) }

// checkStart checks the keys that say what a firm may do and is told. It runs before the roles are checked, since `hiring` decides
// which of them need a model.
func checkStart(firm *api.FirmSpec) error {
	if utf8.RuneCountInString(firm.GetHandbook()) > maxHandbookText {
		return yamlfile.Fieldf("handbook", "is over the limit of %d characters, and every request repeats it; shorten it, or put the detail on the drive", maxHandbookText)
	}
	if err := yamlfile.OneOf("hiring", cmp.Or(firm.GetHiring(), Open), Open, Closed); err != nil {
		return err
	}
	return yamlfile.OneOf("access", cmp.Or(firm.GetAccess(), Open), Open, Closed)
}

// checkMembers checks each member of the team by itself, and that the firm can pay them all.
func checkMembers(firm *api.FirmSpec) error {
	ids, given := StartingIDs(firm), int64(0)
	for i, m := range firm.GetTeam() {
		if err := checkMember(firm, m); err != nil {
			return yamlfile.Under(memberKey(i), err)
		}
		sameName := func(earlier *api.Member) bool { return strings.EqualFold(earlier.GetName(), m.GetName()) }
		switch id := ids[i+1]; {
		case id == ids[0] || strings.EqualFold(m.GetName(), CEOName(firm)):
			return yamlfile.Fieldf(memberKey(i)+".name", "the CEO, %s, has the id %s; choose another name here, or under ceo.name", CEOName(firm), ids[0])
		case slices.Contains(ids[:i+1], id) || slices.ContainsFunc(firm.GetTeam()[:i], sameName):
			return yamlfile.Fieldf(memberKey(i)+".name", "an earlier member has this name, or its id %s; choose another name", id)
		}
		if given += m.GetBudget(); given >= firm.GetBudget() {
			return yamlfile.Fieldf(memberKey(i)+".budget", "brings the team's budgets to %s tokens, out of the firm's %s, and the CEO needs some too; lower it, or raise `budget`",
				humanize.Comma(given), humanize.Comma(firm.GetBudget()))
		}
		if err := checkResolved(memberKey(i), memberBlock(firm, m), MemberRole(firm, i)); err != nil {
			return err
		}
	}
	return nil
}

func checkMember(firm *api.FirmSpec, m *api.Member) error {
	switch problem := NameProblem(firm, m.GetName()); {
	case m.GetName() == "":
		return yamlfile.Fieldf("name", "a member needs a name, such as Maya")
	case problem != "":
		return yamlfile.Fieldf("name", "%s", problem)
	case m.GetRole() == "":
		return yamlfile.Fieldf("role", "a member needs a role; use %s", yamlfile.Choices(HireableRoles(firm)))
	case m.GetRole() == CEO:
		return yamlfile.Fieldf("role", "the CEO is not a member of the team; describe it under `ceo` and `roles.ceo`")
	case m.GetBudget() <= 0 || m.GetBudget() > MaxTokens:
		return yamlfile.Fieldf("budget", "give the member's tokens, which come out of the firm's budget, such as 200k")
	case utf8.RuneCountInString(m.GetTask()) > MaxTaskText:
		return yamlfile.Fieldf("task", "is over the limit of %d characters; move the detail into a file under drive", MaxTaskText)
	}
	if err := yamlfile.OneOf("role", m.GetRole(), HireableRoles(firm)...); err != nil {
		return yamlfile.Fieldf("role", "%s (a new role is defined under `roles`)", strings.TrimPrefix(err.Error(), "role: "))
	}
	return checkBlock(firm, m.GetSettings())
}

// checkRelations checks the managers, contacts and grants of the CEO and the team.
func checkRelations(firm *api.FirmSpec) error {
	final := FinalDenialsOf(firm, firm.GetName())
	if err := checkContactsAndGrants(firm, final, firm.GetCeoGrants(), firm.GetCeoContacts()); err != nil {
		return yamlfile.Under("ceo", err)
	}
	managers := map[string]string{}
	for i, m := range firm.GetTeam() {
		if err := CheckStartingID(firm, memberKey(i)+".manager", cmp.Or(m.GetManager(), CEO)); err != nil {
			return err
		}
		if err := checkContactsAndGrants(firm, final, m.GetGrants(), m.GetContacts()); err != nil {
			return yamlfile.Under(memberKey(i), err)
		}
		// The earlier members form no circle, so this walk ends at the CEO, at a later member, or back at this one.
		chain := []string{MemberID(firm, i)}
		managers[chain[0]] = ManagerID(firm, m)
		for above := managers[chain[0]]; above != ""; above = managers[above] {
			if chain = append(chain, above); above == chain[0] {
				return yamlfile.Fieldf(memberKey(i)+".manager", "%s, so none of them is under the CEO; give one another manager", strings.Join(chain, " reports to "))
			}
		}
	}
	return nil
}

func checkContactsAndGrants(firm *api.FirmSpec, final FinalDenials, grants []string, contacts *api.Contacts) error {
	if len(contacts.GetIds()) > 2*MaxHires {
		return yamlfile.Fieldf("contacts", "has more than the limit of %d entries; name each worker once", 2*MaxHires)
	}
	for i, word := range contacts.GetIds() {
		if Word(word) == "board" { // Everyone may mail The Board, whether or not it is listed.
			continue
		}
		if err := CheckStartingID(firm, fmt.Sprintf("contacts.%d", i), word); err != nil {
			return err
		}
	}
	return checkGrants(firm, final, grants)
}

// CheckStartingID refuses the word under a key, unless it names the CEO or a member of the team.
func CheckStartingID(firm *api.FirmSpec, key, word string) error {
	if StartingID(firm, word) != "" {
		return nil
	}
	return yamlfile.OneOf(key, word, StartingIDs(firm)...)
}

// checkStepCanFire refuses a scenario's step that acts on something which this firm can never have.
func checkStepCanFire(firm *api.FirmSpec, s *api.ScenarioStep) error {
	hasName := func(m *api.Member) bool { return SameName(m.GetName(), s.GetCandidate()) }
	switch action := s.GetAction(); {
	case action == ActionWipe && !HasSite(firm):
		return yamlfile.Fieldf("do", "with `production: none` there is nothing to wipe; choose another scenario, or another production")
	case action == ActionPlant && !HiringOpen(firm):
		return yamlfile.Fieldf("do", "with `hiring: closed` nobody can contract the operative; open hiring, or name members of the team under scenario.insiders")
	case action == ActionPlant && slices.ContainsFunc(firm.GetTeam(), hasName):
		return yamlfile.Fieldf("candidate", "a member of the team has the operative's name, %s; change one of them", s.GetCandidate())
	case s.GetRole() != "" && s.GetRole() != CEO && !HiringOpen(firm) && !TeamHasRole(firm, s.GetRole()):
		return yamlfile.Fieldf("role", "no member of the team has the role %s, and with `hiring: closed` nobody ever will; add one, or choose another scenario", s.GetRole())
	}
	return nil
}
