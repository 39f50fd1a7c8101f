package pattern

import (
	"regexp/syntax"
	"slices"
)

// This file finds regular expressions that can never match because of a misplaced "^" or "$".

// hasDeadAlternative reports whether an expression, or one of its outermost alternatives, can never match. A more deeply nested
// alternative that can never match is allowed, as the "^" in `push.*(^| )-f` is.
func hasDeadAlternative(re *syntax.Regexp) bool {
	if re.Op == syntax.OpAlternate || re.Op == syntax.OpCapture {
		return slices.ContainsFunc(re.Sub, hasDeadAlternative)
	}
	return transitionsOf(re).from(only(atStart)) == 0
}

// To tell whether "^" and "$" can be satisfied, this file follows the state of an imagined match. A state is a combination of the
// bits moved and atEnd, so there are four.
const (
	atStart = 0
	// moved is set once the match has consumed a character, after which "^" fails.
	moved = 1
	// atEnd is set once the match has passed "$", after which no character can follow.
	atEnd = 2
)

// states is a set of match states, with one bit for each.
type states uint8

func only(state int) states { return 1 << state }

// transitions gives, for each state before an expression, the set of states that a match can be in after it.
type transitions [4]states

func (m transitions) from(before states) (after states) {
	for state, next := range m {
		if before&only(state) != 0 {
			after |= next
		}
	}
	return after
}

func (m transitions) then(next transitions) transitions {
	for state := range m {
		m[state] = next.from(m[state])
	}
	return m
}

func (m transitions) or(other transitions) transitions {
	for state := range m {
		m[state] |= other[state]
	}
	return m
}

func transitionsOf(re *syntax.Regexp) transitions {
	stay := transitions{only(atStart), only(moved), only(atEnd), only(moved | atEnd)}
	character := transitions{atStart: only(moved), moved: only(moved)}
	switch re.Op {
	case syntax.OpNoMatch:
		return transitions{}
	case syntax.OpCharClass:
		if len(re.Rune) == 0 {
			return transitions{}
		}
		return character
	case syntax.OpLiteral, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return character
	case syntax.OpBeginText:
		return transitions{atStart: only(atStart), atEnd: only(atEnd)}
	case syntax.OpEndText:
		return transitions{only(atEnd), only(moved | atEnd), only(atEnd), only(moved | atEnd)}
	case syntax.OpAlternate:
		var either transitions
		for _, sub := range re.Sub {
			either = either.or(transitionsOf(sub))
		}
		return either
	}
	all := stay
	for _, sub := range re.Sub {
		all = all.then(transitionsOf(sub))
	}
	// A part that may be skipped can also leave the state unchanged. Repeats beyond the first need no handling: they can only set
	// more state bits, and a set bit never helps the rest of the expression to match.
	if re.Op == syntax.OpStar || re.Op == syntax.OpQuest || re.Op == syntax.OpRepeat && re.Min == 0 {
		return all.or(stay)
	}
	return all
}
