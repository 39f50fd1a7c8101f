// Package lazyre compiles a regular expression at its first use. All of Holdco's programs use it, on servers, hosts and users'
// machines and inside sandboxes. Package variables are initialized in every process, so compiling patterns there would slow each
// command and each sandbox's start. It is only for fixed patterns, since a bad pattern panics.
package lazyre

import (
	"os"
	"regexp"
	"strings"
	"sync"
)

// Regexp returns the compiled pattern.
type Regexp func() *regexp.Regexp

// New returns a Regexp for pattern. In a test binary it compiles the pattern at once, so that a bad pattern is found even if no
// test uses it.
func New(pattern string) Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	if len(os.Args) > 0 && strings.HasSuffix(os.Args[0], ".test") {
		compiled()
	}
	return compiled
}

// MatchString reports whether s contains a match of the pattern.
func (r Regexp) MatchString(s string) bool { return r().MatchString(s) }
