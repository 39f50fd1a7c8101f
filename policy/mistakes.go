package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/lazyre"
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

// tidyArgs drops a final line break from args. A space at either end may be intended, so it stays. In a rule that denies or asks,
// such a space is widened to also match the start or the end of the arguments.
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

// mistake is a pattern for values that are almost certainly not what their writer meant, with the advice to give.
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

// checkSpelling refuses the mistakes in a tidied rule. It skips the patterns for args, which checkRule tries before it parses
// args.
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
