// Package lazyre compiles a regular expression at its first use. A package's variables are set in every process, so
// patterns that are compiled there would slow each command and each sandbox's start. It never takes a user's pattern.
package lazyre

import (
	"os"
	"regexp"
	"strings"
	"sync"
)

// Regexp returns the compiled pattern.
type Regexp func() *regexp.Regexp

// New compiles at once in a test, so that a bad pattern is found even if no test uses it.
func New(pattern string) Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	if len(os.Args) > 0 && strings.HasSuffix(os.Args[0], ".test") {
		compiled()
	}
	return compiled
}

// MatchString is that of regexp.Regexp.
func (r Regexp) MatchString(s string) bool { return r().MatchString(s) }
