package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"holdco/internal/lazyre"
)

// Regexp is an RE2 expression, which is compiled when it is first matched. It is safe to share.
type Regexp struct {
	// Size estimates the cost of compiling and matching the expression. MaxSize limits it.
	Size int
	// Names holds the names of the groups, as regexp's SubexpNames returns them.
	Names    []string
	compiled func() *regexp.Regexp
}

// Parse parses a regular expression without applying any limit. Use it for stored expressions: either Check has already passed
// them, or an earlier release that had no limits stored them.
func Parse(text string) (*Regexp, error) {
	re, _, err := parse(text)
	return re, err
}

// Check is Parse for a new expression. It also refuses an expression that is too large or can never match. Its errors are phrased
// to follow the expression, as in `"x(" is not a valid regular expression`.
func Check(text string) (*Regexp, error) {
	errTooLarge := fmt.Errorf("is over the limit of %d in size, counting each repeat; shorten it, or write + for a large count", MaxSize)
	if len(text)+ParseCost(text) > MaxSize {
		return nil, errTooLarge
	}
	re, tree, err := parse(text)
	switch {
	case err != nil:
		return nil, err
	case re.Size > MaxSize:
		return nil, errTooLarge
	case hasDeadAlternative(tree):
		return nil, errors.New(`can never match, in whole or after a "|": it has something before a "^" or after a "$"; ` +
			"remove any stray space, quote or slash, or put a backslash before the sign")
	}
	return re, nil
}

func parse(text string) (*Regexp, *syntax.Regexp, error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, nil, fmt.Errorf("is not a valid regular expression: %s", fault.Code)
	} else if err != nil {
		return nil, nil, err
	}
	// An expression that parses always compiles.
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
	return &Regexp{Size: max(size(tree), len(text)) + ParseCost(text), Names: tree.CapNames(), compiled: compiled}, tree, nil
}

// Match reports whether text has a match.
func (r *Regexp) Match(text string, work *Work) (bool, error) {
	if err := work.Add(r.Size, text); err != nil {
		return false, err
	}
	return r.compiled().MatchString(text), nil
}

// Groups returns the first match in text and then its groups, or nil.
func (r *Regexp) Groups(text string, work *Work) ([]string, error) {
	const groupsPerStep = 16 // Matching copies all groups' positions at each step, so every 16 groups add Size to the cost.
	if err := work.Add(r.Size*(1+len(r.Names)/groupsPerStep), text); err != nil {
		return nil, err
	}
	return r.compiled().FindStringSubmatch(text), nil
}

// size is about the number of instructions that an expression compiles to. A class counts more if it has many ranges.
func size(re *syntax.Regexp) int {
	sum := 1
	for _, sub := range re.Sub {
		sum += size(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass:
		return 1 + len(re.Rune)/32
	case syntax.OpRepeat:
		return sum * max(re.Min, re.Max, 1)
	case syntax.OpAlternate, syntax.OpCapture:
		return sum + len(re.Sub)
	}
	return sum
}

// ParseCost returns the cost of parsing an expression, beyond its length, in the units of Size. The parser copies a table for
// each Unicode class, and if case is ignored it visits each letter of a range.
func ParseCost(text string) int {
	const perClass, lettersPerUnit = 200, 16
	cost := perClass * (strings.Count(text, `\p`) + strings.Count(text, `\P`))
	if !ignoresCase.MatchString(text) {
		return cost
	}
	for _, rest, found := strings.Cut(text, "-"); found; _, rest, found = strings.Cut(rest, "-") {
		last, _ := utf8.DecodeRuneInString(rest)
		if digits, ok := strings.CutPrefix(rest, `\x{`); ok {
			digits = strings.TrimLeft(digits, "0")
			digits, _, _ = strings.Cut(digits[:min(len(digits), len("10FFFF}"))], "}")
			code, _ := strconv.ParseUint(digits, 16, 32) // The parser refuses digits that are not a number.
			last = rune(min(code, unicode.MaxRune))
		}
		cost += int(min(last, lastWithCase)) / lettersPerUnit
	}
	return cost
}

// lastWithCase is about the highest code point that has an upper or lower case form.
const lastWithCase = 0x1e943

var ignoresCase = lazyre.New(`\(\?[a-zA-Z-]*i`)
