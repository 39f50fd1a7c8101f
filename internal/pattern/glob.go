package pattern

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"holdco/internal/lazyre"
)

// Glob is a valid pattern for a path, with *, **, ?, [a-z] and {a,b}.
type Glob struct {
	// Size is its length, once for each way to choose among its alternatives. The matcher tries every one.
	Size int
	text string
}

// ParseGlob reports false for a pattern with a bracket that is not closed.
func ParseGlob(text string) (Glob, bool) {
	return Glob{Size: choices(text) * len(text), text: text}, doublestar.ValidatePattern(text)
}

var braceInClass = lazyre.New(`\[[^\]]*[{,}\\]`)

// choices counts the ways to choose among the alternatives in braces, up to a number that no Work allows.
func choices(text string) int {
	if braceInClass.MatchString(text) { // Which braces pair up is then hard to tell, but no comma does more than double them.
		return min(1<<min(strings.Count(text, ","), 32), MaxWork)
	}
	// Each open brace has the choices of its finished alternatives, and those of the one under way.
	type group struct{ finished, current int }
	open := []group{{current: 1}}
	for i := 0; i < len(text); i++ {
		switch top := &open[len(open)-1]; {
		case text[i] == '\\':
			i++
		case text[i] == '{':
			open = append(open, group{current: 1})
		case text[i] == ',' && len(open) > 1:
			*top = group{min(top.finished+top.current, MaxWork), 1}
		case text[i] == '}' && len(open) > 1:
			open = open[:len(open)-1]
			outer := &open[len(open)-1]
			outer.current = min(outer.current*(top.finished+top.current), MaxWork)
		}
	}
	return open[0].current
}

// Match reports whether the whole of name fits.
func (g Glob) Match(name string, work *Work) (bool, error) {
	if !strings.ContainsAny(g.text, `*?[{\`) {
		return name == g.text, nil
	}
	if err := work.Add(g.Size, name); err != nil {
		return false, err
	}
	return doublestar.MatchUnvalidated(g.text, name), nil
}
