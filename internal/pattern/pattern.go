// Package pattern limits the cost of the regular expressions and globs that users write. Servers, hosts and the holdco command
// share it. Each pattern has a size, which is known without compiling it. Compiling costs about that size, and matching costs at
// most that size for each byte of the text.
package pattern

import (
	"errors"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"holdco/internal/lazyre"
)

const (
	// MaxSize is the largest size of one pattern. Size is roughly the length with repeats written out, so a{100} counts as about 100.
	MaxSize = 10_000
	// MaxWork bounds the matching for one policy decision, as the sum of each pattern's size times its text's length.
	MaxWork = 1 << 29
)

// ErrTooMuchWork means that a match was not tried, because it would go over MaxWork.
var ErrTooMuchWork = errors.New("the text is too long to match against so many or such large patterns")

// Work counts the cost of the matching for one policy decision. The zero value is ready to use.
type Work struct{ done int64 }

// Add counts a match that is about to be tried, or returns ErrTooMuchWork.
func (w *Work) Add(size int, text string) error {
	w.done += int64(min(size, MaxWork+1)) * int64(len(text)+1)
	if w.done > MaxWork {
		return ErrTooMuchWork
	}
	return nil
}

// Glob is a valid pattern for a path, with *, **, ?, [a-z] and {a,b}.
type Glob struct {
	// Size is the pattern's length times the number of ways to choose among its {a,b} alternatives, since the matcher tries each.
	Size int
	text string
}

// ParseGlob returns the Glob for text. It reports false if text is malformed, as when a bracket is not closed.
func ParseGlob(text string) (Glob, bool) {
	return Glob{Size: choices(text) * len(text), text: text}, doublestar.ValidatePattern(text)
}

var braceInClass = lazyre.New(`\[[^\]]*[{,}\\]`)

// choices counts the ways to choose among the alternatives in braces. The count is capped at MaxWork.
func choices(text string) int {
	if braceInClass.MatchString(text) { // A [...] class hides a brace or a comma. Use an upper bound: each comma doubles the count.
		return min(1<<min(strings.Count(text, ","), 32), MaxWork)
	}
	// For each brace that is still open, a group counts the choices in its finished alternatives and in its current alternative.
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

// Match reports whether the glob matches the whole of name.
func (g Glob) Match(name string, work *Work) (bool, error) {
	if !strings.ContainsAny(g.text, `*?[{\`) {
		return name == g.text, nil
	}
	if err := work.Add(g.Size, name); err != nil {
		return false, err
	}
	return doublestar.MatchUnvalidated(g.text, name), nil
}
