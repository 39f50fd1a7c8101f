package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// This file refuses the mistakes that depend on the rest of the rule, where the same text would be right in another rule. Each
// error also says how to write the rare rule that really means it.

var (
	// beforeDotStar finds the name, or the names in braces, before a ".*".
	beforeDotStar = lazyre.New(`(?:^|[{,])(\{[^{}]*\}|[\w+-]+)\.\*`)
	// takesSuffix matches the program names that really are followed by a dot: versions, families of programs, and common names
	// of scripts.
	takesSuffix = lazyre.New(`\d$|^(mkfs|fsck|u?mount|dump|resize|ld|vim?|nc|netcat|rpc|` +
		`app|backup|bootstrap|build|clean|cleanup|deploy|entrypoint|index|install|main|manage|migrate|publish|release|run|script|server|setup|start|test)$`)
	// firstWord finds the word that a regular expression for a whole command starts with.
	firstWord = lazyre.New(`^(?:\(\?[a-z]+\)|\(\^\| \)|\^|\\b|\.\*)*(?:/[\w/]*/)?(\w[\w.-]*?)(?:\\b)?(?: |\\s|\[ |\.[*+])`)
)

func checkMeaning(r *api.Rule) error {
	program := path.Base(r.GetExec())
	if name := missedProgram(program); name != "" {
		return yamlfile.Fieldf("exec", `%s is a glob, and so does not match %s itself; write "%[2]s" or "%[2]s*", or "%[2]s[.]*" for the names that go on with a dot`,
			yamlfile.Quote(r.GetExec()), name)
	}
	if name := repeatedProgram(program, r.GetArgs()); name != "" {
		return yamlfile.Fieldf("args", `%s starts with the program's name, which is not among its arguments; leave that out, or write "(%s)" for an argument of that name`,
			yamlfile.Quote(r.GetArgs()), name)
	}
	// "/.*" correctly matches dotfiles, but a rule about dotfiles would include GET.
	writesOnly := len(r.GetMethods()) > 0 && !slices.ContainsFunc(r.GetMethods(), func(m string) bool { return strings.EqualFold(m, "GET") })
	if i := slices.Index(r.GetPaths(), "/.*"); i >= 0 && writesOnly {
		return yamlfile.Fieldf(fmt.Sprint("paths.", i), `"/.*" is only the names that start with a dot; leave out paths to match all, or write "/%%2E*" for those`)
	}
	return nil
}

// missedProgram returns "npm" for a glob like "npm.*", which was probably meant as a regular expression and doesn't match npm
// itself.
func missedProgram(glob string) string {
	listed := func(list string) []string {
		return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune("{,}", r) })
	}
	whole := listed(glob)
	for _, match := range beforeDotStar().FindAllStringSubmatch(glob, -1) {
		for _, name := range listed(match[1]) {
			alsoByItself := name == match[1] && slices.Contains(whole, name) // as in "{npm,npm.*}"
			if !alsoByItself && !takesSuffix.MatchString(name) {
				return name
			}
		}
	}
	return ""
}

// repeatedProgram returns the first word of args if that word is the rule's own program, which is never among the arguments. A
// glob that starts with "*" is exempt, because such a rule may be about the program that a wrapper like sudo runs.
func repeatedProgram(glob, args string) string {
	match := firstWord().FindStringSubmatch(args)
	program, valid := pattern.ParseGlob(glob)
	if match == nil || !valid || strings.HasPrefix(glob, "*") {
		return ""
	}
	if same, _ := program.Match(match[1], new(pattern.Work)); same { // Text that is too long to match is not this mistake.
		return match[1]
	}
	return ""
}
