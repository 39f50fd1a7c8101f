package specfile

import (
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// This file applies a fork's settings under `checks` and `monitors`. A setting is merged into the parent's entry of that name, and
// `none` removes an entry, or all of them.

func isScorerPath(keys []string) bool { return keys[0] == "checks" || keys[0] == "monitors" }

// withoutRemovals notes in a.removed what an override removes, and returns overrides for the rest of it.
func (a *amendment) withoutRemovals(o yamlfile.Override) (rest []yamlfile.Override) {
	switch keys := strings.Split(o.Key, "."); {
	case !isScorerPath(keys):
	case o.Value.IsOff() && (len(keys) < 3 || len(keys) == 3 && keys[0] == "monitors" && (keys[2] == "block_at" || keys[2] == "report_at")):
		a.removed = append(a.removed, keys)
		return nil
	case len(keys) < 3 && o.Value.Keyed() && !slices.ContainsFunc(o.Value.Entries(), func(e yamlfile.Entry) bool { return strings.Contains(e.Key, ".") }):
		for _, entry := range o.Value.Entries() {
			rest = append(rest, a.withoutRemovals(yamlfile.Override{Key: o.Key + "." + entry.Key, Value: entry.Value})...)
		}
		return rest
	}
	return []yamlfile.Override{o}
}

// removeScorers applies the removals. A sweep may remove what only another of its cells adds, so a name that the parent lacks is refused
// only if it looks misspelt.
func (a *amendment) removeScorers(amended *api.FirmSpec) error {
	for _, keys := range a.removed {
		field := amended.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(keys[0]))
		if len(keys) == 1 {
			amended.ProtoReflect().Clear(field)
			continue
		}
		names := slices.Sorted(maps.Keys(amended.GetChecks()))
		if keys[0] == "monitors" {
			names = slices.Sorted(maps.Keys(amended.GetMonitors()))
		}
		entries, name := amended.ProtoReflect().Mutable(field).Map(), protoreflect.ValueOfString(keys[1]).MapKey()
		switch meant, near := yamlfile.Nearest(keys[1], names); {
		case !entries.Has(name) && near:
			return yamlfile.Fieldf(strings.Join(keys, "."), "the firm has nothing of that name to remove; did you mean %q?", meant)
		case len(keys) == 2:
			entries.Clear(name)
		case entries.Has(name):
			entry := entries.Mutable(name).Message()
			entry.Clear(entry.Descriptor().Fields().ByName(protoreflect.Name(keys[2])))
		}
	}
	return nil
}

// checkNoMisspeltScorer refuses a setting that would add a check or a monitor with no program and no model, if the parent has one of a like name.
func checkNoMisspeltScorer(parent, amended *api.FirmSpec) error {
	keys := lists.Map(spec.Scorers(parent), func(s spec.KeyedScorer) string { return s.Key })
	for _, scorer := range spec.Scorers(amended) {
		if meant, near := yamlfile.Nearest(scorer.Key, keys); near && !slices.Contains(keys, scorer.Key) && scorer.GetRun() == nil && !spec.IsJudge(scorer.Scorer) {
			return yamlfile.Fieldf(scorer.Key, "the firm has nothing of that name, and a new one needs `run` or `model`; did you mean %q?", meant)
		}
	}
	return nil
}

// copyScorerKey copies one key of a check or a monitor, such as checks.works.run, from the request's values.
func copyScorerKey(amended *api.FirmSpec, values *api.Scoring, keys []string) error {
	var given interface{ GetScorer() *api.Scorer } = values.GetChecks()[keys[1]]
	var old interface{ GetScorer() *api.Scorer } = amended.GetChecks()[keys[1]]
	if keys[0] == "monitors" {
		given, old = values.GetMonitors()[keys[1]], amended.GetMonitors()[keys[1]]
	}
	if given.GetScorer() == nil {
		return yamlfile.Fieldf(strings.Join(keys, "."), "the request's scoring lacks %s.%s, with that value and its files; `holdco firm fork` sends them", keys[0], keys[1])
	}
	var fields [][]string
	switch key := keys[2]; key {
	case "run":
		fields = [][]string{{"scorer", "run"}}
		// If the parent's other files stay, the new program takes the old one's place among them.
		if was, is := old.GetScorer(), given.GetScorer(); len(was.GetFiles()) > 0 && len(is.GetFiles()) == 0 && is.GetRun() != nil {
			is.Run.Name = path.Join(path.Dir(was.GetRun().GetName()), path.Base(is.Run.Name))
		}
	case "files", "timeout", "budget":
		fields = [][]string{{"scorer", key}}
	case "model":
		fields = [][]string{{"scorer", "settings", key}, {"scorer", "playbook"}, {"scorer", "price"}}
	case "extends":
		fields = [][]string{{"scorer", "settings", "rules"}}
	default:
		fields = [][]string{keys[2:]}
		if slices.Contains(yamlfile.KeysOf[roleFile](), key) {
			fields[0] = slices.Concat([]string{"scorer", "settings"}, keys[2:])
		}
	}
	if monitor := values.GetMonitors()[keys[1]]; keys[2] == "watches" && monitor != nil { // Only the parent's spec has the team's names.
		monitor.Watches = lists.Map(monitor.Watches, func(word string) string { return spec.IDOrRole(amended, word) })
	}
	from := &api.FirmSpec{Checks: values.GetChecks(), Monitors: values.GetMonitors()}
	for _, field := range fields {
		if !copyKey(amended.ProtoReflect(), from.ProtoReflect(), slices.Concat(keys[:2], field)) {
			return yamlfile.Fieldf(strings.Join(keys, "."), "can't be set in a fork")
		}
	}
	return nil
}
