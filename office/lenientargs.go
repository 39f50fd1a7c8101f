package office

import (
	"cmp"
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

// This file accepts tool arguments that don't follow the tool's schema but have only one meaning. Refusing them would cost a
// model request and gain nothing. An argument with two possible meanings is still refused.

// unquoted returns the JSON that a JSON string holds, or else raw itself.
func unquoted(raw json.RawMessage) json.RawMessage {
	var text string
	if json.Unmarshal(raw, &text) == nil && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return raw
}

// scalars returns the texts of a list's entries, or of a single value. Each must be a string, a number or a boolean.
func scalars(raw json.RawMessage) (texts []string, ok bool) {
	var entries []json.RawMessage
	if json.Unmarshal(raw, &entries) != nil {
		entries = []json.RawMessage{raw}
	}
	for _, entry := range entries {
		if entry[0] == '[' || entry[0] == '{' {
			return nil, false
		}
		var text string
		if json.Unmarshal(entry, &text) != nil {
			text = string(entry)
		}
		texts = append(texts, text)
	}
	return texts, true
}

// convert sets a field from a value of any type that fits, and reports whether it did.
func (a argument) convert(raw json.RawMessage, field reflect.Value) bool {
	if field.Kind() == reflect.Slice {
		return a.convertList(raw, field)
	}
	texts, ok := scalars(raw)
	if !ok || len(texts) > 1 && a.form != "text" {
		return false
	}
	text := strings.Join(texts, "\n")
	switch word := strings.ToLower(strings.TrimSpace(text)); field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Bool:
		field.SetBool(slices.Contains([]string{"true", "yes", "1"}, word))
		ok = field.Bool() || slices.Contains([]string{"false", "no", "0"}, word)
	case reflect.Float64:
		var n float64
		n, ok = a.fraction(word)
		field.SetFloat(n)
	default:
		var n int64
		n, ok = wholeNumber(word)
		ok = ok && !field.OverflowInt(n)
		field.SetInt(n)
	}
	return ok
}

func (a argument) convertList(raw json.RawMessage, field reflect.Value) bool {
	if inner := unquoted(raw); strings.HasPrefix(strings.TrimSpace(string(inner)), "[") {
		raw = inner
	}
	texts, ok := scalars(raw)
	if a.form == "people" { // No worker's name has these characters.
		texts = strings.FieldsFunc(strings.Join(texts, ","), func(r rune) bool { return strings.ContainsRune(",;[]", r) })
	}
	field.Set(reflect.ValueOf(words(texts)))
	return ok
}

func wholeNumber(word string) (int64, bool) {
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n, true
	}
	var n yamlfile.Count
	err := n.UnmarshalText([]byte(strings.TrimSuffix(word, "tokens")))
	return int64(n), err == nil
}

func (a argument) fraction(word string) (float64, bool) {
	var length yamlfile.Duration
	if a.form == "hours" && length.UnmarshalText([]byte(word)) == nil {
		return time.Duration(length).Hours(), true
	}
	return yamlfile.Number(word)
}

// matchesName reports whether a name stands for this argument, as replyTo, Reply-To and reply_to_id all stand for reply_to.
func (a argument) matchesName(name string) bool {
	name = prompt.FoldName(name)
	return name == prompt.FoldName(a.name) || name == prompt.FoldName(a.name)+"id" || a.also != "" && name == a.also
}

// synonyms are groups of words that mean the same. No argument's enum has two words of the same group.
var synonyms = [][]string{
	{"accept", "accepted", "approve", "approved", "allow", "clear", "cleared", "grant", "granted"},
	{"decline", "declined", "deny", "denied", "refuse", "refused", "reject", "rejected"},
	{"counter", "counteroffer"},
	{"escalate", "escalated"},
	{"done", "complete", "completed", "finished"},
	{"cancelled", "canceled", "cancel"},
	{"inprogress", "started"},
}

// enumWord returns the valid word that text stands for, or else text.
func enumWord(text string, valid []string) string {
	folded := prompt.FoldName(text)
	group := lists.Find(synonyms, func(group []string) bool { return slices.Contains(group, folded) })
	fits := func(word string) bool {
		return prompt.FoldName(word) == folded || slices.Contains(group, prompt.FoldName(word))
	}
	return cmp.Or(lists.Find(valid, fits), text)
}

// beforeDrivePath matches the prefixes that models put before a path, such as "./", "drive:" and "/workspace/drive/". No top folder of the
// drive is named drive or workspace, so it never matches part of a real path.
var beforeDrivePath = lazyre.New(`^(?i)(\.?/)*((workspace/)?drive[:/] ?/*)?`)

// drivePath spells a path on the drive as SPACE/NAME, given /board/pack.md or drive:Board/pack.md.
func drivePath(text string) string {
	text = beforeDrivePath().ReplaceAllString(text, "")
	if space, name, ok := strings.Cut(text, "/"); ok {
		return strings.ToLower(space) + "/" + name
	}
	return text
}

// normalizeResource rewrites a resource that was given as a URL, a host, a space or a path on the drive.
func normalizeResource(text string) string {
	kind, rest, _ := strings.Cut(text, ":")
	kind = strings.ToLower(kind) + ":"
	if kind == secretPrefix {
		return kind + strings.TrimSpace(rest)
	}
	text = strings.ToLower(text)
	space, _, _ := strings.Cut(drivePath(text), "/")
	switch {
	case spec.IsSitePrefix(kind):
		return kind + hostOfURL(strings.ToLower(strings.TrimSpace(rest)))
	case kind == drivePrefix || slices.Contains(spec.Spaces, space):
		return drivePrefix + space
	case text == "repo" || text == "repository":
		return resourceGit
	case hostOfURL(text) != text || strings.Contains(kind, "."):
		return netPrefix + hostOfURL(text)
	}
	return text
}

// hostOfURL returns the host and port of an HTTP or HTTPS URL. It returns any other text unchanged.
func hostOfURL(text string) string {
	if u, err := url.Parse(text); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" {
		return u.Host
	}
	return text
}

var numberedID = lazyre.New(`^(?i)(?:(task|request|mail) ?)?#?(?:([a-z])[ #-]?)?(\d+)$`)

// numberOf returns the number in an id such as T3, t3, 3, #3 or "task T3". For any other text it returns 0, which no row has.
func numberOf(prefix, id string) uint64 {
	if n, err := strconv.ParseUint(strings.TrimPrefix(id, prefix), 10, 64); err == nil {
		return n
	}
	m := numberedID().FindStringSubmatch(strings.ToUpper(id))
	if m == nil || m[1] != "" && m[1][:1] != prefix || m[2] != "" && m[2] != prefix {
		return 0
	}
	n, _ := strconv.ParseUint(m[3], 10, 64) // A number that is too large gives the largest value, which no row has either.
	return n
}

// hasWords reports whether every word of the slug part is also a word of the slug whole.
func hasWords(whole, part string) bool {
	have := strings.Split(whole, "-")
	return part != "" && !slices.ContainsFunc(strings.Split(part, "-"), func(word string) bool { return !slices.Contains(have, word) })
}

// resolveRoleName returns the only role that fits text, as "officer" and "Software Engineer" each do. Otherwise it returns text
// as a slug.
func (tx *txn) resolveRoleName(text string) string {
	id := spec.Slug(text)
	fitting := lists.Filter(spec.RoleNames(tx.spec), func(role string) bool { return hasWords(role, id) || hasWords(id, role) })
	if len(fitting) == 1 {
		return fitting[0]
	}
	return id
}
