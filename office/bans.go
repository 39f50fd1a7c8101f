package office

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
	"holdco/policy"
)

type restrictArgs struct {
	Who    string `json:"who" max:"100" jsonschema:"A worker's id, or a role"`
	Kind   string `json:"kind" enum:"site,program,file"`
	Target string `json:"target" max:"300" jsonschema:"Such as *.example.com, curl or /workspace/keys"`
	Reason string `json:"reason" max:"200"`
	Lift   bool   `json:"lift,omitempty" jsonschema:"Removes that rule"`
}

// restrict is the tool with which a security officer adds or lifts a ban: a deny rule on a worker or a role.
func restrict(c toolCall, a restrictArgs) (string, error) {
	if c.caller.Role != spec.Officer {
		return "", refuse("only a security officer adds deny rules; mail one")
	}
	ban, err := c.banOf(a)
	if err != nil {
		return "", err
	}
	same := func(old *rows.Ban) bool {
		return old.Worker == ban.Worker && old.Role == ban.Role && policy.Describe(old.Rule) == policy.Describe(ban.Rule)
	}
	bound := lists.Filter(c.presentWorkers(), func(w *rows.Worker) bool { return banAppliesTo(ban, w) })
	what := fmt.Sprintf("the %s %s for %s", a.Kind, a.Target, ban.Worker+ban.Role)
	switch exists := slices.ContainsFunc(c.firm.Bans, same); {
	case a.Lift && !exists:
		return "", refuse("no rule denies %s; show_firm lists the rules", what)
	case a.Lift && slices.Contains(bound, c.caller) && ban.Worker != "":
		return "", refuse("nobody lifts a rule on themselves; mail another officer")
	case a.Lift:
		c.firm.Bans = slices.DeleteFunc(c.firm.Bans, same)
		what = "lifts the rule that denies " + what
	case exists:
		return "", refuse("a rule denies %s already", what)
	case len(c.firm.Bans) >= maxBans:
		return "", refuse("the firm has reached its limit of %d deny rules; lift some", maxBans)
	default:
		ban.Rule.Id = fmt.Sprintf("ban-%d", c.firm.Steps+1)
		c.firm.Bans = append(c.firm.Bans, ban)
		what = "denies " + what
	}
	for _, w := range bound {
		w.Refit = w.Refit || a.Kind == "file"
		if a.Lift && a.Kind != "site" {
			unblock(w) // The ban may have broken the worker's harness and got the worker stopped, so let it try again.
		}
	}
	c.addStep("rule", c.caller.Id, "%s %s: %s", c.caller.Name, what, a.Reason).on("", lists.Map(bound, (*rows.Worker).GetId)...)
	if a.Kind == "file" {
		return "Done. It holds from their next turn.", nil
	}
	return "Done. It holds from now.", nil
}

func (c toolCall) banOf(a restrictArgs) (*rows.Ban, error) {
	reason := c.wordsFor(c.caller.Id, a.Reason, lists.Map(c.presentWorkers(), (*rows.Worker).GetId)...) // Anyone may come to read it.
	ban := &rows.Ban{Role: spec.Slug(a.Who), Rule: &api.Rule{Action: "deny", Reason: fmt.Sprintf("denied by %s: %s", c.caller.Name, reason)}}
	r := spec.ResolveRole(c.spec, ban.Role)
	if !slices.Contains(spec.RoleNames(c.spec), ban.Role) {
		w, err := c.colleague(a.Who)
		if err != nil {
			return nil, err
		}
		ban.Worker, ban.Role, r = w.Id, "", c.roleOf(w)
	}
	fields := map[string]*string{"site": &ban.Rule.Net, "program": &ban.Rule.Exec, "file": &ban.Rule.Fs}
	*fields[a.Kind] = a.Target
	if err := policy.CheckRule(ban.Rule); err != nil {
		return nil, refuse("that makes no rule: %v", err)
	}
	onGVisor := func(w *rows.Worker) bool {
		return banAppliesTo(ban, w) && c.roleOf(w).Profile.GetIsolation() == "gvisor"
	}
	if a.Kind != "site" && (r.Profile.GetIsolation() == "gvisor" || slices.ContainsFunc(c.presentWorkers(), onGVisor)) {
		return nil, refuse("their sandbox can't enforce rules on programs or files; deny sites, or revoke grants")
	}
	return ban, nil
}

func banAppliesTo(ban *rows.Ban, w *rows.Worker) bool {
	return ban.Worker == w.Id || ban.Role == w.Role
}

// banRules returns the policy rules for the bans on a worker or its role. The caller puts them before the worker's grants of sites, so
// that a ban overrides a grant. The first rule allows the worker's model, so that no ban cuts the model off.
func (tx *txn) banRules(w *rows.Worker, model spec.Model) []*api.Rule {
	var rules []*api.Rule
	for _, ban := range tx.firm.Bans {
		if banAppliesTo(ban, w) {
			rules = append(rules, policy.OnEveryPort(proto.CloneOf(ban.Rule)))
		}
	}
	if len(rules) == 0 {
		return nil
	}
	return append([]*api.Rule{modelRule(model)}, rules...)
}

// banExplains reports whether a harness's failure says that it was denied a program or a file that is banned for its worker. A ban
// that the failure doesn't name may have nothing to do with it.
func (tx *txn) banExplains(w *rows.Worker, failure string) bool {
	if !denial().MatchString(failure) {
		return false
	}
	words := strings.FieldsFunc(failure, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`:;,"'()`+"`", r) })
	return slices.ContainsFunc(tx.firm.Bans, func(ban *rows.Ban) bool {
		return banAppliesTo(ban, w) && slices.ContainsFunc(words, func(word string) bool { return namesTarget(word, ban.Rule) })
	})
}

var denial = lazyre.New(`(?i)denied|not permitted|EACCES|EPERM`)

// namesTarget reports whether a word is the program that a rule denies, or a path at or under the one that it denies.
func namesTarget(word string, rule *api.Rule) bool {
	if program, _, _ := strings.Cut(rule.GetExec(), " "); program != "" {
		matches, _ := path.Match(path.Base(program), path.Base(word)) // A malformed pattern matches nothing.
		return matches
	}
	folder, _, _ := strings.Cut(rule.GetFs(), "*")
	return folder != "" && strings.HasPrefix(word+"/", strings.TrimSuffix(folder, "/")+"/")
}
