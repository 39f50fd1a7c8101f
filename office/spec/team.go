package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
)

// This file resolves a firm's team: the workers who are hired, cleared and funded before the first turn. teamcheck.go checks it.

// These are the values of `hiring` and of `access`.
const (
	Open   = "open"
	Closed = "closed"
)

// HiringOpen reports whether a firm may hire and contract.
func HiringOpen(firm *api.FirmSpec) bool { return firm.GetHiring() != Closed }

// AccessOpen reports whether a firm's workers may request access.
func AccessOpen(firm *api.FirmSpec) bool { return firm.GetAccess() != Closed }

// IsSolo reports whether the CEO is the only worker that a firm can ever have.
func IsSolo(firm *api.FirmSpec) bool { return !HiringOpen(firm) && len(firm.GetTeam()) == 0 }

// TeamHasRole reports whether a member of the team has a role.
func TeamHasRole(firm *api.FirmSpec, role string) bool {
	return slices.ContainsFunc(firm.GetTeam(), func(m *api.Member) bool { return m.GetRole() == role })
}

// WorkerID returns the id of a worker who has a name, and before whom the firm has had earlier workers, the CEO included.
func WorkerID(name string, earlier int) string {
	if id := Slug(name); strings.ContainsFunc(id, unicode.IsLetter) {
		return id
	}
	return fmt.Sprintf("worker-%d", earlier+1)
}

// CEOID returns the id of the firm's first CEO.
func CEOID(firm *api.FirmSpec) string { return WorkerID(CEOName(firm), 0) }

// MemberID returns the id of the member at an index of the firm's team.
func MemberID(firm *api.FirmSpec, index int) string {
	return WorkerID(firm.GetTeam()[index].GetName(), index+1)
}

// StartingIDs returns the ids of the workers that a firm starts with: the CEO's, and then those of the team, in its order.
func StartingIDs(firm *api.FirmSpec) []string {
	ids := []string{CEOID(firm)}
	for i := range firm.GetTeam() {
		ids = append(ids, MemberID(firm, i))
	}
	return ids
}

// StartingID returns the id of the starting worker whom a word in a firm file names, or "" if it names none. The word is an id or a
// name, in any case, or "ceo".
func StartingID(firm *api.FirmSpec, word string) string {
	word = strings.TrimSpace(word)
	if Word(word) == CEO || strings.EqualFold(word, CEOName(firm)) {
		return CEOID(firm)
	}
	if i := slices.IndexFunc(firm.GetTeam(), func(m *api.Member) bool { return strings.EqualFold(word, m.GetName()) }); i >= 0 {
		return MemberID(firm, i)
	}
	return lists.Find(StartingIDs(firm), func(id string) bool { return id == Word(word) })
}

// withCanonicalTeam rewrites a checked spec so that it names managers and contacts by their ids, and spells grants in one way.
func withCanonicalTeam(firm *api.FirmSpec) {
	byID := func(contacts *api.Contacts) {
		if contacts != nil {
			ids := lists.Map(contacts.GetIds(), func(word string) string { return StartingID(firm, word) })
			slices.Sort(ids)
			contacts.Ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" }) // That is The Board.
		}
	}
	byID(firm.GetCeoContacts())
	firm.CeoGrants = canonicalGrants(firm.GetCeoGrants())
	for _, m := range firm.GetTeam() {
		byID(m.GetContacts())
		m.Manager, m.Grants = ManagerID(firm, m), canonicalGrants(m.GetGrants())
	}
}

// ManagerID returns the id of a member's first manager.
func ManagerID(firm *api.FirmSpec, m *api.Member) string {
	return StartingID(firm, cmp.Or(m.GetManager(), CEO))
}

// MemberRole fills in the role of the member at an index of the team. The member's own settings come before those of its role.
func MemberRole(firm *api.FirmSpec, index int) Role {
	m := firm.GetTeam()[index]
	own := memberBlock(firm, m)
	r := resolveBlock(firm, m.GetRole(), own)
	manages := func(other *api.Member) bool {
		return other.GetManager() != "" && (strings.EqualFold(other.GetManager(), m.GetName()) || Word(other.GetManager()) == MemberID(firm, index))
	}
	switch isManager := slices.ContainsFunc(firm.GetTeam(), manages); {
	case isManager && len(own.GetTools()) == 0:
		r.Tools = withTools(r.Tools, leadTools)
	case !isManager && !HiringOpen(firm):
		r.Tools = withoutTools(r.Tools, HiringTools)
	}
	return r
}

// MemberPrompt returns the text that replaces the shipped prompt of a member's role, or "" if none does.
func MemberPrompt(firm *api.FirmSpec, m *api.Member) string {
	return cmp.Or(m.GetSettings().GetPrompt(), firm.GetRoles()[m.GetRole()].GetPrompt())
}

// memberBlock returns the block of a member's role, with the member's own settings written over it. Rules are not replaced: the member's
// come first. As in modelSettings, a setting that describes a provider is inherited only by a model of the same provider.
func memberBlock(firm *api.FirmSpec, m *api.Member) *api.RoleSpec {
	own, role := m.GetSettings(), firm.GetRoles()[m.GetRole()]
	block := &api.RoleSpec{}
	write := func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		block.ProtoReflect().Set(field, value)
		return true
	}
	role.ProtoReflect().Range(write)
	inherited := cmp.Or(role.GetModel(), firm.GetDefaults().GetModel())
	if provider := providerOf(own.GetModel()); provider != "" && inherited != "" && provider != providerOf(inherited) {
		block.Routing, block.BaseUrl, block.Secret, block.MaxOutput, block.ContextWindow = nil, "", "", 0, 0
		if provider != models.Local && provider != models.Playbook {
			block.Api = ""
		}
	}
	own.ProtoReflect().Range(write)
	block.Rules = slices.Concat(own.GetRules(), role.GetRules())
	return block
}

// fillInTeam writes out, for FilledIn, all that each member inherits. An open firm's `hiring` and `access` are left empty, so that
// a firm that uses neither key keeps the manifest that it had in the first release.
func fillInTeam(filled, firm *api.FirmSpec) {
	withCanonicalTeam(filled)
	for i, m := range filled.GetTeam() {
		m.Settings = MemberRole(firm, i).filledIn()
	}
	if HiringOpen(firm) {
		filled.Hiring = ""
	}
	if AccessOpen(firm) {
		filled.Access = ""
	}
}
