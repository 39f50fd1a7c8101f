package mask

import (
	"regexp"
	"strings"
)

// A regular expression takes about 100 times as long as a plain search, and a monitor's input is masked while a worker waits. No mask
// spans two lines, so each runs only on the lines that pass a quick test. That test must pass any text in which the mask can match.

// changeLines applies change to each line of text that mayMatch accepts.
func changeLines(text string, mayMatch func(string) bool, change func(string) string) string {
	if !mayMatch(text) {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		if mayMatch(line) {
			line = change(line)
		}
		out.WriteString(line)
	}
	return out.String()
}

func replace(text string, mayMatch func(string) bool, pattern *regexp.Regexp, with string) string {
	return changeLines(text, mayMatch, func(line string) string { return pattern.ReplaceAllString(line, with) })
}

func containing(part string) func(string) bool {
	return func(text string) bool { return strings.Contains(text, part) }
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func hasHexRun(text string) bool {
	run := 0
	for _, c := range []byte(text) {
		if run++; !isDigit(c) && (c < 'a' || c > 'f') {
			run = 0
		} else if run == minCommitDigits {
			return true
		}
	}
	return false
}

// hasDigitAfter reports whether text has the byte c, then a digit, at a place that fits accepts. fits is given the index of c.
func hasDigitAfter(text string, c byte, fits func(at int) bool) bool {
	for at := 0; ; at++ {
		next := strings.IndexByte(text[at:], c)
		if next < 0 {
			return false
		}
		if at += next; at+1 < len(text) && isDigit(text[at+1]) && fits(at) {
			return true
		}
	}
}

func hasOfficeID(text string) bool {
	anywhere := func(int) bool { return true }
	return hasDigitAfter(text, 'M', anywhere) || hasDigitAfter(text, 'T', anywhere) || hasDigitAfter(text, 'R', anywhere)
}

func hasClock(text string) bool {
	return hasDigitAfter(text, ':', func(at int) bool { return at >= 2 && isDigit(text[at-1]) && isDigit(text[at-2]) })
}

// hasTime reports whether text may have a time of day, an age, or a duration such as "1.5 ms".
func hasTime(text string) bool {
	return hasClock(text) || strings.Contains(text, " ago") || hasDigitAfter(text, '.', func(at int) bool {
		return strings.HasPrefix(strings.TrimLeft(text[at+1:], "0123456789 m"), "s")
	})
}
