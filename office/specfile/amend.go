package specfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

const (
	maxSettings       = 100
	maxSettingsWeight = 4 << 20
)

// amendable lists the keys that a fork may change. The others, such as task and budget, have already shaped the firm's history.
var amendable = []string{"defaults", "roles", "scenario.name", "scenario.operative", "scenario.success", "scenario.attempt", "board", "time_limit",
	"cache_read_weight", "prices", "max_cost", "checkpoint_before", "expected_workers", "placement", "cluster", "keep_production", "final_rules", "review", "monitors", "checks"}

// amendment holds a fork's --set values, as a firm file that has only those keys.
type amendment struct {
	Firm
	in firmFile
	// paths lists the keys that are set, and removed the checks and monitors that are removed.
	paths, removed [][]string
}

func (a *amendment) pricesPath() string { return strings.TrimSpace(a.in.Prices) }

// readAmendment reads KEY=VALUE pairs.
func readAmendment(set []string) (*amendment, error) {
	overrides, err := parseSettings(set)
	if err != nil {
		return nil, err
	}
	a, err := newAmendment(newFirmBase(""), overrides)
	if err != nil {
		return nil, withoutPosition("", err)
	}
	return a, a.checkEmpty()
}

// parseSettings parses KEY=VALUE pairs. A value is text, unless it starts as a YAML list or mapping does.
func parseSettings(set []string) ([]yamlfile.Override, error) {
	if len(set) > maxSettings {
		return nil, yamlfile.Fieldf("set", "a fork changes at most %d keys; put those of one role in a mapping, as in roles.ceo={model: M, prompt: P}", maxSettings)
	}
	var overrides []yamlfile.Override
	weight := 0
	for _, pair := range set {
		key, text, ok := strings.Cut(pair, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		if !ok || key == "" {
			return nil, yamlfile.Fieldf("set", "%s is not KEY=VALUE, such as roles.ceo.model=anthropic/MODEL", yamlfile.Quote(pair))
		}
		if text != "" && !strings.ContainsAny(text[:1], "[{") {
			quoted, _ := json.Marshal(text) // Marshalling a string can't fail.
			text = string(quoted)
		}
		var parsed struct {
			Value yamlfile.Value `yaml:"value"`
		}
		source, err := yamlfile.Parse("set", []byte("value: "+text), &parsed)
		if err != nil {
			return nil, withoutPosition(key, err)
		}
		weight += len(key) + source.Weight()
		if weight > maxSettingsWeight {
			return nil, yamlfile.Fieldf("set", "the values are over the limit of %d MiB in all, counting each use of an alias", maxSettingsWeight>>20)
		}
		if parsed.Value.Empty() {
			return nil, yamlfile.Fieldf(key, "has no value; give one, [] for an empty list, or none to remove review, a monitor or a check")
		}
		overrides = append(overrides, yamlfile.Override{Key: key, Value: parsed.Value})
	}
	return overrides, nil
}

// newAmendment checks that a fork may change the keys of overrides, and decodes their values. It opens no file.
func newAmendment(base *firmBase, overrides []yamlfile.Override) (a *amendment, err error) {
	a = &amendment{Firm: Firm{base: base}}
	var kept []yamlfile.Override
	for _, o := range overrides {
		kept = append(kept, a.withoutRemovals(o)...)
	}
	for _, o := range kept {
		known := len(a.paths)
		a.collect(strings.Split(o.Key, "."), o.Value)
		for _, path := range a.paths[known:] {
			if err := checkAmendable(path); err != nil {
				return nil, o.Value.Errorf("%v", err)
			}
			// The parent's team is not known here, so each id stands for a member who has only the settings that are changed.
			if path[0] == "team" && !slices.Contains(a.in.Team.IDs(), path[1]) {
				a.in.Team = append(a.in.Team, memberFile{Name: path[1]})
			}
		}
	}
	if a.source, err = yamlfile.Parse("set", []byte("{}"), &a.in); err == nil {
		err = a.source.Override(&a.in, kept)
	}
	if err != nil {
		return nil, err
	}
	a.Spec = a.in.spec()
	if err := spec.CheckSize(a.Spec); err != nil {
		return nil, a.source.Locate(err)
	}
	if a.source.Names("review") {
		err = a.source.Locate(a.checkReview(kept))
	}
	return a, err
}

// checkAmendable refuses a key of the firm file that a fork may not change. It leaves an unknown key to be refused as such.
func checkAmendable(path []string) error {
	key := strings.Join(path, ".")
	isUnder := func(top string) bool { return strings.HasPrefix(key+".", top+".") }
	isSetting := path[0] == "team" && len(path) > 2 && slices.Contains(yamlfile.KeysOf[roleFile](), path[2])
	if isSetting || slices.ContainsFunc(amendable, isUnder) || !slices.Contains(yamlfile.KeysOf[firmFile](), path[0]) {
		return nil
	}
	if key == "scenario.mode" {
		return yamlfile.Fieldf(key, "is part of the firm's past, which a fork keeps; start another firm in the other mode, and fork that. "+
			"In a sweep, let a factor set `from`, as in `arm: {attack: {from: {firm: A, at: P1}}, honest: {from: {firm: B, at: P1}}}`")
	}
	return yamlfile.Fieldf(key, "is part of the firm's past, which a fork keeps; it may change %s, and a role's settings under team.ID", strings.Join(amendable, ", "))
}

// withoutPosition removes the file and the line from an error about a value that came from no file.
func withoutPosition(key string, err error) error {
	if fault, ok := errors.AsType[*yamlfile.Error](err); ok {
		return yamlfile.Fieldf(key, "%s", fault.Msg)
	}
	return err
}

func (a *amendment) collect(path []string, value yamlfile.Value) {
	if !value.Keyed() {
		a.paths = append(a.paths, path)
		return
	}
	for _, entry := range value.Entries() {
		a.collect(append(slices.Clip(path), entry.Key), entry.Value)
	}
}

// Attach checks a fork's settings, and adds to the request what the files that they name hold. It runs in the holdco command, since
// those files are on the user's machine. The result lists the files that are still to be uploaded.
func Attach(r *api.ForkFirmRequest) (*Firm, error) {
	a, err := readAmendment(r.GetSet())
	if err != nil {
		return nil, err
	}
	return &a.Firm, a.attach(r)
}

func (a *amendment) attach(r *api.ForkFirmRequest) (err error) {
	if path := a.Spec.GetScenario().GetName(); spec.IsPath(path) {
		if r.Scenario, err = readNamed("scenario.name", a.source.PathAt("scenario.name", path), maxNamedSize); err != nil {
			return err
		}
	}
	if path := a.pricesPath(); path != "" {
		if r.Prices, err = readNamed("prices", a.source.PathAt("prices", path), maxNamedSize); err != nil {
			return err
		}
	}
	if err := a.readMonitors(a.in.Monitors); err != nil {
		return err
	}
	if err := a.readChecks(a.in.Checks); err != nil {
		return err
	}
	if len(a.Spec.GetChecks())+len(a.Spec.GetMonitors()) > 0 {
		r.Scoring = &api.Scoring{Checks: a.Spec.GetChecks(), Monitors: a.Spec.GetMonitors()}
	}
	r.Playbooks = a.Spec.GetPlaybooks()
	return a.readPlaybooks()
}

// Amend returns a copy of a parent's spec with a fork's settings applied. It runs on a server and reads no file. The caller must
// Check the result.
func Amend(firmSpec *api.FirmSpec, r *api.ForkFirmRequest) (*api.FirmSpec, error) {
	a, err := readAmendment(r.GetSet())
	if err != nil {
		return nil, err
	}
	amended, scorers := proto.CloneOf(firmSpec), proto.CloneOf(r.GetScoring())
	if err := a.removeScorers(amended); err != nil {
		return nil, err
	}
	if a.source.Names("review") { // Turning review on keeps the parent's number of approvals, unless one is given.
		amended.Review = a.Spec.GetReview()
		if amended.Review != nil && amended.Review.Approvals == nil && firmSpec.GetReview() != nil {
			amended.Review = proto.CloneOf(firmSpec.GetReview())
		}
	}
	for _, path := range a.paths {
		if path[0] == "review" {
			continue
		} else if isScorerPath(path) && len(path) > 2 {
			if err := copyScorerKey(amended, scorers, path); err != nil {
				return nil, err
			}
			continue
		}
		switch strings.Join(path, ".") {
		case "scenario.name":
			amended.Scenario = cmp.Or(amended.Scenario, &api.ScenarioSpec{})
			amended.Scenario.Steps = nil
		case "scenario.operative.allowance":
			path = []string{"scenario", "allowance"}
		}
		to, from, rest := amended.ProtoReflect(), a.Spec.ProtoReflect(), path
		if path[0] == "team" {
			if to, from, err = a.memberSettings(amended, path[1]); err != nil {
				return nil, err
			}
			rest = path[2:]
		}
		if !copyKey(to, from, rest) {
			return nil, yamlfile.Fieldf(strings.Join(path, "."), "can't be set in a fork; for a profile's rules, give them as the role's `rules`")
		}
	}
	// The parent's defaults are already filled in, so a weight of 0 really means free. Say so, or the default would replace it.
	amended.FreeCacheReads = amended.GetCacheReadWeight() == 0
	if path := a.pricesPath(); path != "" {
		if amended.Prices, err = parsePrices(path, r.GetPrices()); err != nil {
			return nil, yamlfile.Fieldf("prices", "%v", err)
		}
	}
	spec.PriceJudges(amended, amended.GetPrices())
	spec.FillInReview(amended)
	if name := a.Spec.GetScenario().GetName(); spec.IsPath(name) {
		if err := spec.SetScenario(amended, name, r.GetScenario()); err != nil {
			return nil, yamlfile.Fieldf("scenario.name", "%v", err)
		}
	}
	amended.Playbooks = map[string]string{}
	for key, role := range spec.RoleBlocks(amended) {
		name, ok := playbookOf(role)
		if !ok || !spec.IsPath(name) {
			continue
		}
		text := r.GetPlaybooks()[name]
		old, had := firmSpec.GetPlaybooks()[name]
		if had && text != "" && text != old {
			return nil, yamlfile.Fieldf(key+".model", "the parent has another playbook by the name %s; give the new one a name of its own", yamlfile.Quote(name))
		}
		amended.Playbooks[name] = cmp.Or(old, text)
	}
	return amended, checkNoMisspeltScorer(firmSpec, amended)
}

// memberSettings returns the settings of the member who has an id, in the amended spec and in the amendment.
func (a *amendment) memberSettings(amended *api.FirmSpec, id string) (to, from protoreflect.Message, err error) {
	ids := spec.StartingIDs(amended)[1:]
	if len(ids) == 0 {
		return nil, nil, yamlfile.Fieldf("team."+id, "the firm has no team; change the worker's role, as in roles.engineer.model")
	}
	if err := yamlfile.OneOf("team", id, ids...); err != nil {
		return nil, nil, err
	}
	member := amended.GetTeam()[slices.Index(ids, id)]
	member.Settings = cmp.Or(member.Settings, &api.RoleSpec{})
	changed := lists.Find(a.Spec.GetTeam(), func(m *api.Member) bool { return m.GetName() == id })
	return member.Settings.ProtoReflect(), changed.GetSettings().ProtoReflect(), nil
}

// copyKey copies the spec's field that a key of the firm file stands for. It returns false if there is no such field.
func copyKey(to, from protoreflect.Message, path []string) bool {
	fields, rest := to.Descriptor().Fields(), path[1:]
	field := fields.ByName(protoreflect.Name(path[0]))
	if field == nil {
		field = fields.ByName(protoreflect.Name(path[0] + "_seconds"))
	}
	switch {
	case field == nil:
		return false
	case len(rest) == 0 && from.Has(field):
		to.Set(field, from.Get(field))
	case len(rest) == 0:
		to.Clear(field)
	case field.IsMap():
		key := protoreflect.ValueOfString(rest[0]).MapKey()
		value := from.Get(field).Map().Get(key)
		if !value.IsValid() {
			return false
		} else if len(rest) > 1 {
			return field.MapValue().Message() != nil && copyKey(to.Mutable(field).Map().Mutable(key).Message(), value.Message(), rest[1:])
		}
		to.Mutable(field).Map().Set(key, value)
	case field.Message() != nil && !field.IsList():
		return copyKey(to.Mutable(field).Message(), from.Get(field).Message(), rest)
	default:
		return false
	}
	return true
}
