package specfile

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// This file turns the values of a sweep's factors into overrides of the firm file.

const ownName = "a sweep names its firms itself; to change what workers see, vary company"

var firmKeys = sync.OnceValue(yamlfile.KeysOf[firmFile])

func firstKey(path string) string {
	first, _, _ := strings.Cut(path, ".")
	return first
}

// isFirmPath reports whether a dotted path starts with a key of the firm file, or with `from`, which a factor may set too.
func isFirmPath(path string) bool {
	return firstKey(path) == "from" || slices.Contains(firmKeys(), firstKey(path))
}

// overridesOf returns what each of a factor's values sets. A factor that is a path in the firm file sets that key. Under any other
// name, each value is a label with the keys that it sets.
func overridesOf(factor yamlfile.Entry) (all [][]yamlfile.Override, err error) {
	if factor.Key == "from" && factor.Value.Keyed() && !slices.ContainsFunc(factor.Value.Entries(), func(e yamlfile.Entry) bool { return e.Value.Keyed() }) {
		return nil, factor.Value.Errorf("under vary, from takes labels, as in `early: {firm: shop, at: C1}`; or vary one of its keys, as in `from.at: [C1, C2]`")
	}
	if isFirmPath(factor.Key) {
		return lists.Map(factor.Value.Entries(), func(value yamlfile.Entry) []yamlfile.Override {
			return []yamlfile.Override{{Key: factor.Key, Value: value.Value}}
		}), nil
	}
	// A misspelt key comes here too, so any error first suggests the key that was probably meant.
	refuse := func(at yamlfile.Value, format string, a ...any) error {
		if meant, ok := yamlfile.Nearest(firstKey(factor.Key), firmKeys()); ok {
			return factor.Value.Errorf("unknown key %s; did you mean %q? If it is a factor that sets several keys: %s",
				yamlfile.Quote(firstKey(factor.Key)), meant, fmt.Sprintf(format, a...))
		}
		return at.Errorf(format, a...)
	}
	for _, label := range factor.Value.Entries() {
		if !factor.Value.Keyed() || !label.Value.Keyed() {
			return nil, refuse(label.Value, "%s is not a key of the firm file, so each of its values is a label with the keys that it sets, "+
				"as in `shop: {task: ..., repo: ./shop}`, or `same: {}` for none", yamlfile.Quote(factor.Key))
		}
		for _, set := range label.Value.Entries() {
			if set.Key == "name" {
				return nil, refuse(set.Value, ownName)
			}
			if !isFirmPath(set.Key) {
				return nil, refuse(set.Value, "under %s, %v", yamlfile.Quote(label.Key), yamlfile.OneOf("", firstKey(set.Key), firmKeys()...))
			}
		}
		all = append(all, label.Value.Entries())
	}
	return all, nil
}

// teamFirst puts an override of the whole team before those of its members, which it would otherwise undo.
func teamFirst(overrides []yamlfile.Override) []yamlfile.Override {
	return slices.Concat(
		lists.Filter(overrides, func(o yamlfile.Override) bool { return o.Key == "team" }),
		lists.Filter(overrides, func(o yamlfile.Override) bool { return o.Key != "team" }))
}
