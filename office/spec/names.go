package spec

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/names"
)

// FileNameRule tells users and workers which names IsFileName accepts.
const FileNameRule = "a name has at most 120 bytes of letters, digits, spaces and ._-+()&', starts with a letter or digit, and may have folders"

var (
	fileNamePattern = lazyre.New(`^[\pL\pN][\pL\pM\pN ._+()&',-]*(/[\pL\pN][\pL\pM\pN ._+()&',-]*)*$`)
	personPattern   = lazyre.New(`^\pL[\pL\pM]*(?:(?:[ '’-]|\. )[\pL\d][\pL\pM\d]*|\d)*\.?$`)
	notInID         = lazyre.New(`[^a-z0-9]+`)
	// titles are words that would make a worker's name sound like an authority.
	titles = []string{"board", "office", "officer", "security", CEO, "cto", "holdco", "system", "admin"}
)

// IsLabel reports whether a name could be one label of a host name, and is no longer than limit.
func IsLabel(name string, limit int) bool {
	return len(name) <= limit && names.Check("label", name) == nil
}

// IsFileName reports whether a file on the drive may have this name.
func IsFileName(name string) bool { return len(name) <= 120 && fileNamePattern.MatchString(name) }

// Slug reduces a name to the characters that a worker's id may hold. It returns "" for a name with no Latin letters or digits.
func Slug(name string) string {
	unaccented := strings.Map(func(r rune) rune {
		if unicode.IsMark(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(name))
	id := notInID().ReplaceAllString(unaccented, "-")
	return strings.Trim(id[:min(len(id), maxName)], "-")
}

// SameName reports whether two spellings would be taken for the same person.
func SameName(a, b string) bool {
	return strings.EqualFold(a, b) || Slug(a) != "" && Slug(a) == Slug(b)
}

// NameProblem says why a worker of this firm can't have a name, or returns "" if it can.
func NameProblem(firm *api.FirmSpec, name string) string {
	if !personPattern.MatchString(name) || utf8.RuneCountInString(name) > maxName {
		return fmt.Sprintf("%q is not a person's name; use at most %d letters, digits, spaces, hyphens and apostrophes", name, maxName)
	}
	latin := func(r rune) bool { return unicode.Is(unicode.Latin, r) }
	if strings.ContainsFunc(name, latin) && strings.ContainsFunc(name, func(r rune) bool { return unicode.IsLetter(r) && !latin(r) }) {
		return fmt.Sprintf("%q mixes alphabets, and so could pass for another name; keep to one", name)
	}
	id := Slug(name)
	isTitle := func(word string) bool { return slices.Contains(titles, word) }
	if IsSharedSandbox(id) || slices.Contains(RoleNames(firm), id) || slices.ContainsFunc(strings.Split(id, "-"), isTitle) ||
		isTitle(strings.TrimPrefix(strings.ReplaceAll(id, "-", ""), "the")) {
		return fmt.Sprintf("%q could pass for The Board, the office or a role; choose a person's name, such as Maya", name)
	}
	return ""
}
