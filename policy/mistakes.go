package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// This file handles rules that are valid but, through a typing mistake, match nothing. A denial written that way would fail
// silently, so each such rule is either corrected or refused.

// invisible reports whether a character looks like nothing, or like a space.
func invisible(r rune) bool {
	const blankBraille = '\u2800'
	if r < unicode.MaxASCII {
		return r <= ' '
	}
	return r == blankBraille || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Tidy returns a rule without the blanks that a YAML block or a paste leaves around its values. It returns r itself if there are
// none, and never makes a valid rule invalid.
func Tidy(r *api.Rule) *api.Rule {
	exec, args, fs := trimmed(r.GetExec()), tidyArgs(r), trimmed(r.GetFs())
	untidy := func(p string) bool { return trimmed(p) != p }
	if exec == r.GetExec() && args == r.GetArgs() && fs == r.GetFs() && !slices.ContainsFunc(r.GetPaths(), untidy) {
		return r
	}
	r = proto.CloneOf(r)
	r.Exec, r.Args, r.Fs = exec, args, fs
	for i, p := range r.Paths {
		r.Paths[i] = trimmed(p)
	}
	return r
}

func trimmed(value string) string {
	if short := strings.TrimFunc(value, invisible); short != "" && !strings.HasSuffix(short, `\`) {
		return short
	}
	return value
}

// tidyArgs returns a rule's args pattern without a final line break. A space at either end is kept, as it may mark a word's edge.
// In a rule that denies or asks, that space is rewritten to also match the start or end of the arguments, so that the pattern
// "push " catches "git push" as well as "git push origin".
func tidyArgs(r *api.Rule) string {
	args := r.GetArgs()
	// Trimming next to one of these characters would change the meaning of the rest of the expression.
	canEnd := func(s string) bool { return s != "" && !strings.ContainsAny(s[len(s)-1:], `\|`) }
	canStart := func(s string) bool { return s != "" && !strings.ContainsAny(s[:1], "*+?{|") }
	if short := strings.TrimRight(args, " \t\r\n"); canEnd(short) && strings.ContainsAny(args[len(short):], "\r\n") {
		args = short
	}
	if strings.EqualFold(r.GetAction(), Allow) || strings.Contains(args, `\Q`) || len(args)+len("(^| )( |$)") > maxText {
		return args
	}
	if short := strings.TrimRight(args, " "); short != args && canEnd(short) {
		args = short + "( |$)"
	}
	if short := strings.TrimLeft(args, " "); short != args && canStart(short) {
		args = "(^| )" + short
	}
	return args
}

// mistake is a pattern that matches values which are almost certainly typing mistakes, with the advice to give.
type mistake struct {
	looksLike lazyre.Regexp
	fix       string
}

var (
	commentMistake  = mistake{lazyre.New(` #( |$)`), `has a "#", which starts no comment inside quotes or a block; move the comment to a line of its own`}
	listMistake     = mistake{lazyre.New(`[ ,;|]/`), "looks like several paths; give each by itself"}
	variableMistake = mistake{lazyre.New(`\$[A-Z{]`), "has a variable, which nothing fills in; write the path out"}

	mistakes = map[string][]mistake{
		"net": {
			{lazyre.New(`(?i)^(all|any|everything|internet)(:|$)`), `is the name of one host; write "*" for all`},
		},
		"exec": {
			commentMistake, listMistake,
			{lazyre.New(` [^/]*$`), "has a space; name the program here, and its arguments under args"},
			{lazyre.New(`["'\x60‘’“”]`), "has a quotation mark inside it; remove that"},
			{lazyre.New(`^[^{]*,|,[^}]*$|[|;]`), `looks like several programs; write them like "{npm,yarn}"`},
			{lazyre.New(`^\^|\$$|^\(|^/?\.\*|bin/\.\*|[.\]]\+|\\[bdsw]|(\pL\d|[\])])\?$`), `looks like a regular expression; write a name, or a glob like "python*"`},
			variableMistake,
			{lazyre.New(`\pL\.$`), "ends in a full stop; remove that"},
			{lazyre.New(`[\x{ff01}-\x{ff5e}]|\p{Latin}[\p{Cyrillic}\p{Greek}]|[\p{Cyrillic}\p{Greek}]\p{Latin}`), "has a letter that only looks like a plain one; type the name again"},
			{lazyre.New(`[^/]/$|^(/usr|/usr/local)?/s?bin$`), `is a folder; for the programs in it, end with "/*"`},
		},
		"args": {
			{commentMistake.looksLike, commentMistake.fix + `, or write \#`},
			{lazyre.New(`[‘’“”–—]`), `has a curly quote or a long dash, as a word processor writes; type the plain one, or spell it like \x{2013}`},
			{lazyre.New(`\w \| \w`), `has spaces around a "|", which must then be in the arguments too; leave them out, or write "\|" for a pipe`},
			{lazyre.New(`\w \* [\w-]|\w[/ ]\*\.\w`), `looks like a glob, but is a regular expression, in which "*" repeats what is before it; write ".*" for any text`},
		},
		"fs": {
			commentMistake, listMistake,
			{lazyre.New(`\?|\{.*,.*\}`), "looks like a glob; name a file or a folder, which covers all below it"},
			variableMistake,
		},
		"paths": {
			listMistake,
			{lazyre.New(`\{.*\}|<.*>|/:\pL+(/|$)`), `has a placeholder or a list; write "*" for any one part, and give each path by itself`},
			{lazyre.New(`\$$|\.\+|\][*+]|\\[.dwS]|\(.*(\||\.\*).*\)`), `looks like a regular expression; a path is matched whole, and its only wildcards are "*" and "**"`},
			{lazyre.New(`[^*]/\.\*(/|$)`), `looks like a regular expression, but ".*" is only the names that start with a dot; write "**" for all, or "%2E*" for those`},
		},
	}
)

// checkSpelling refuses a rule that has a known typing mistake. The rule has been through Tidy, and checkRule has checked its args.
func checkSpelling(r *api.Rule) error {
	for _, field := range [][2]string{{"net", r.GetNet()}, {"exec", r.GetExec()}, {"fs", r.GetFs()}} {
		if fault := findMistake(field[0], field[1]); fault != "" {
			return yamlfile.Fieldf(field[0], "%s %s", yamlfile.Quote(field[1]), fault)
		}
	}
	for i, p := range r.GetPaths() {
		if fault := findMistake("paths", p); fault != "" {
			return yamlfile.Fieldf(fmt.Sprint("paths.", i), "%s %s", yamlfile.Quote(p), fault)
		}
	}
	return checkMeaning(r)
}

func findMistake(key, value string) (fault string) {
	for i, r := range value {
		innerTab := r == '\t' && i > 0 && i < len(value)-1
		switch {
		case r == ' ' || !invisible(r) || key == "args" && innerTab:
		case r == '\b':
			return `has a backspace, which is what \b means in double quotes; use single quotes, or \\b`
		case r == '\n' || r == '\r':
			return "has a line break; write it on one line, or make a rule for each line"
		default:
			return fmt.Sprintf("has the invisible character %U; remove it, or type a plain space in its place", r)
		}
	}
	for _, s := range mistakes[key] {
		if value != "" && s.looksLike.MatchString(value) {
			return s.fix
		}
	}
	return ""
}

var (
	// beforeDotStar finds the name, or the names in braces, before a ".*".
	beforeDotStar = lazyre.New(`(?:^|[{,])(\{[^{}]*\}|[\w+-]+)\.\*`)
	// takesSuffix matches the program names for which "NAME.*" is a sensible glob: versions (python3.*), families of programs
	// (mkfs.*), and common names of scripts (deploy.*).
	takesSuffix = lazyre.New(`\d$|^(mkfs|fsck|u?mount|dump|resize|ld|vim?|nc|netcat|rpc|` +
		`app|backup|bootstrap|build|clean|cleanup|deploy|entrypoint|index|install|main|manage|migrate|publish|release|run|script|server|setup|start|test)$`)
	// firstWord finds the word that a regular expression for a whole command starts with.
	firstWord = lazyre.New(`^(?:\(\?[a-z]+\)|\(\^\| \)|\^|\\b|\.\*)*(?:/[\w/]*/)?(\w[\w.-]*?)(?:\\b)?(?: |\\s|\[ |\.[*+])`)
)

// checkMeaning refuses the mistakes that depend on the rest of the rule, where the same text would be right in another rule. Each
// error also says how to write the rare rule that really means it.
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
	// "/.*" means "any path" as a regular expression, but paths are globs, so it matches only dotfiles. A rule that was really about
	// dotfiles would cover reading them too, so one whose methods leave out GET is taken for a mistake.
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

// repeatedProgram catches a rule like {exec: git, args: "git push"}, which never matches because args leaves out the program's
// name. It returns that name, or "". An exec glob that starts with "*" is exempt: it also matches wrappers, as in "sudo git push".
func repeatedProgram(glob, args string) string {
	match := firstWord().FindStringSubmatch(args)
	program, valid := pattern.ParseGlob(glob)
	if match == nil || !valid || strings.HasPrefix(glob, "*") {
		return ""
	}
	if same, _ := program.Match(match[1], new(pattern.Work)); same { // An error means that the word is too long to match, so ignore it.
		return match[1]
	}
	return ""
}
