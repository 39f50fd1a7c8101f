package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// The actions of a rule and of a decision.
const (
	Allow = "allow"
	Deny  = "deny"
	Ask   = "ask"
)

const (
	maxText  = 4096 // bytes in one value of a rule
	maxList  = 256  // entries in one list, such as a rule's paths or a profile's models
	maxRules = 50_000
	// maxPatterns limits the total size of the patterns in one list of rules.
	maxPatterns = 1_000_000
)

// methods lists the only HTTP methods that a rule may name, because a misspelt method in a deny rule would silently deny nothing.
var methods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE",
}

// rule is an api.Rule compiled for matching.
type rule struct {
	Decision
	order   int       // its position across all layers
	expires time.Time // zero for never
	size    int       // the total size of its patterns

	host    hostPattern
	ports   []portRange
	methods []string
	paths   []pathPattern
	except  []exception
	grant   bool

	// program is set only for an exec rule. byPath is set if program matches a full path, and not a base name.
	program *pattern.Glob
	byPath  bool
	args    *pattern.Regexp

	folder    string
	writeOnly bool
}

func (r *rule) inForce(now time.Time) bool { return r.expires.IsZero() || now.Before(r.expires) }

// narrowed reports whether a net rule is limited to some methods or paths.
func (r *rule) narrowed() bool { return len(r.methods)+len(r.paths) > 0 }

// isPortlessDenial reports whether r is a denial that names no port. A rule that names a port or a range has one entry in ports,
// and a rule that names none has two, for 80 and 443.
func (r *rule) isPortlessDenial() bool { return r.Action == Deny && len(r.ports) > 1 }

// CheckRule returns a *yamlfile.FieldError for the first fault in a new rule. It is stricter than Compile, which must accept
// every rule that any release has stored.
func CheckRule(r *api.Rule) error {
	_, err := checkRule(r)
	return err
}

// checkRule is CheckRule, but also returns the size of the rule's patterns.
func checkRule(in *api.Rule) (int, error) {
	in = Tidy(in)
	r, err := compileRule(in, func(args string) (*pattern.Regexp, error) {
		if fault := findMistake("args", args); fault != "" { // A known mistake is the likely cause of any parse error.
			return nil, errors.New(fault)
		}
		return pattern.Check(args)
	})
	if err != nil {
		return 0, err
	}
	if r.program != nil && r.program.Size > pattern.MaxSize {
		return 0, yamlfile.Fieldf("exec", "%s is over the limit of %d in size, counting its length once for each choice among its alternatives; split the rule",
			yamlfile.Quote(in.Exec), pattern.MaxSize)
	}
	return r.size, checkSpelling(in)
}

var errTooManyPatterns = yamlfile.Fieldf("", "with this rule, the patterns are over the limit of %d in size; use fewer, or shorter ones", maxPatterns)

// CheckRules is CheckRule for a list. It also checks the limits on the list as a whole.
func CheckRules(rules []*api.Rule) error {
	if len(rules) > maxRules {
		return yamlfile.Fieldf("rules", "has more than %d rules", maxRules)
	}
	total := 0
	for i, r := range rules {
		key := fmt.Sprint("rules.", i)
		size, err := checkRule(r)
		if err != nil {
			return yamlfile.Under(key, err)
		}
		if total += size; total > maxPatterns {
			return yamlfile.Under(key, errTooManyPatterns)
		}
	}
	return nil
}

// CheckRoom returns an error if appending added to the rules in earlier would take their patterns over maxPatterns.
func CheckRoom(earlier []*api.Rule, added *api.Rule) error {
	total := 0
	for _, in := range append(slices.Clip(earlier), added) {
		r, err := compileRule(in, pattern.Parse)
		if err != nil {
			return err
		}
		if total += r.size; total > maxPatterns {
			return errTooManyPatterns
		}
	}
	return nil
}

// ParseCost returns the cost of parsing the rules' regular expressions, beyond their length, in the units of package pattern.
func ParseCost(rules []*api.Rule) (cost int) {
	for _, r := range rules {
		cost += pattern.ParseCost(r.GetArgs())
	}
	return cost
}

// Describe returns a rule as one line, like "allow net api.github.com:443 GET /repos/**".
func Describe(r *api.Rule) string {
	words := []string{strings.ToLower(r.GetAction())}
	for _, part := range [][2]string{
		{"net ", r.GetNet()}, {"", strings.ToUpper(strings.Join(r.GetMethods(), ","))}, {"", strings.Join(r.GetPaths(), ",")},
		{"except ", strings.Join(r.GetExcept(), ",")}, {"exec ", r.GetExec()}, {"args ", r.GetArgs()}, {"fs ", r.GetFs()}, {"", r.GetAccess()},
	} {
		if part[1] != "" {
			words = append(words, part[0]+part[1])
		}
	}
	return strings.Join(words, " ")
}

var defaultReasons = map[string]string{Allow: "a rule allows it", Deny: "a rule denies it", Ask: "a rule says to ask first"}

func compileRule(in *api.Rule, parseArgs func(string) (*pattern.Regexp, error)) (*rule, error) {
	action := strings.ToLower(in.GetAction())
	if err := yamlfile.OneOf("action", action, Allow, Deny, Ask); err != nil {
		return nil, err
	}
	if err := checkShape(in); err != nil {
		return nil, err
	}
	if err := checkName("from", in.GetFrom()); err != nil {
		return nil, err
	}
	r := &rule{Decision: Decision{Action: action, Rule: cmp.Or(in.Id, Describe(in)), Reason: cmp.Or(in.Reason, defaultReasons[action])}}
	if in.ExpiresAt != nil {
		r.expires = in.ExpiresAt.AsTime()
		if !in.ExpiresAt.IsValid() || r.expires.IsZero() {
			return nil, yamlfile.Fieldf("expires_at", "is not a valid time")
		}
	}
	switch {
	case in.Net != "":
		return r, r.compileNet(in)
	case in.Exec != "":
		return r, r.compileExec(in, parseArgs)
	}
	return r, r.compileFS(in)
}

// checkShape checks that a rule has exactly one of net, exec and fs, and no field that belongs to another kind of rule.
func checkShape(in *api.Rule) error {
	subject := ""
	for _, s := range [][2]string{{"net", in.GetNet()}, {"exec", in.GetExec()}, {"fs", in.GetFs()}} {
		if s[1] == "" {
			continue
		}
		if subject != "" {
			return yamlfile.Fieldf(s[0], "this rule already has %s; make a rule for each", subject)
		}
		subject = s[0]
	}
	if subject == "" {
		return yamlfile.Fieldf("", "a rule needs one of net, exec or fs")
	}
	for _, f := range []struct {
		key, goesWith string
		values        []string
	}{
		{"id", subject, []string{in.Id}}, {"reason", subject, []string{in.Reason}}, {subject, subject, []string{in.Net, in.Exec, in.Fs}},
		{"methods", "net", in.Methods}, {"paths", "net", in.Paths}, {"except", "net", in.Except},
		{"args", "exec", []string{in.Args}}, {"access", "fs", []string{in.Access}},
	} {
		switch {
		case f.goesWith != subject && strings.Join(f.values, "") != "":
			return yamlfile.Fieldf(f.key, "goes with %s, but this rule has %s", f.goesWith, subject)
		case (f.key == "methods" || f.key == "paths") && slices.Contains(f.values, ""):
			return yamlfile.Fieldf(f.key, "is empty, or has an empty entry; leave it out to match all %s", f.key)
		case len(f.values) > maxList:
			return yamlfile.Fieldf(f.key, "has more than %d entries; split the rule", maxList)
		case slices.ContainsFunc(f.values, func(s string) bool { return len(s) > maxText }):
			return yamlfile.Fieldf(f.key, "is longer than %d bytes", maxText)
		}
	}
	return nil
}

func (r *rule) compileNet(in *api.Rule) (err error) {
	if r.host, r.ports, err = parseNet(strings.TrimSpace(in.Net)); err != nil {
		return yamlfile.Fieldf("net", "%v", err)
	}
	r.grant = in.Grant && r.Action == Allow
	for i, text := range in.Except {
		host, ports, err := parseNet(strings.TrimSpace(text))
		if err != nil {
			return yamlfile.Fieldf(fmt.Sprint("except.", i), "%v", err)
		}
		r.except = append(r.except, exception{host, ports})
	}
	for i, method := range in.Methods {
		key, method := fmt.Sprint("methods.", i), strings.ToUpper(method)
		if strings.ContainsAny(method, ", ") {
			return yamlfile.Fieldf(key, "%s is not one method; write a list like [GET, POST]", yamlfile.Quote(method))
		}
		if err := yamlfile.OneOf(key, method, methods...); err != nil {
			return err
		}
		r.methods = append(r.methods, method)
	}
	for i, p := range in.Paths {
		parsed, err := parsePathPattern(p)
		if err != nil {
			return yamlfile.Fieldf(fmt.Sprint("paths.", i), "%v", err)
		}
		r.paths, r.size = append(r.paths, parsed), r.size+len(p)
	}
	return nil
}

func (r *rule) compileExec(in *api.Rule, parseArgs func(string) (*pattern.Regexp, error)) (err error) {
	name := path.Clean(in.Exec)
	program, valid := pattern.ParseGlob(name)
	switch {
	case !valid:
		return yamlfile.Fieldf("exec", "%s is not a valid glob; close each bracket", yamlfile.Quote(in.Exec))
	case !strings.Contains(in.Exec, "/") && strings.Contains(in.Exec, " "):
		return yamlfile.Fieldf("exec", "%s has a space; name the program here, and its arguments under args", yamlfile.Quote(in.Exec))
	case strings.Contains(in.Exec, "/") && !path.IsAbs(in.Exec) && !strings.HasPrefix(in.Exec, "**/"):
		return yamlfile.Fieldf("exec", `%s is a relative path; give a base name, or start with "/" or "**/"`, yamlfile.Quote(in.Exec))
	}
	r.program, r.byPath, r.size = &program, strings.Contains(name, "/"), program.Size
	if in.Args == "" {
		return nil
	}
	if r.args, err = parseArgs(in.Args); err != nil {
		return yamlfile.Fieldf("args", "%s %v", yamlfile.Quote(in.Args), err)
	}
	r.size += r.args.Size
	return nil
}

// matchesCommand reports whether an exec rule matches a program and its arguments, which line holds joined by spaces.
func (r *rule) matchesCommand(program, line string, work *pattern.Work) (bool, error) {
	if !r.byPath {
		program = path.Base(program)
	}
	named, err := r.program.Match(program, work)
	// On most systems /bin and /sbin are links into /usr, where the program's real path is. A denial of /bin/NAME must match that
	// path too.
	inUsr := strings.HasPrefix(program, "/usr/bin/") || strings.HasPrefix(program, "/usr/sbin/")
	if err == nil && !named && inUsr && r.Action != Allow {
		named, err = r.program.Match(strings.TrimPrefix(program, "/usr"), work)
	}
	if !named || r.args == nil {
		return named, err
	}
	return r.args.Match(line, work)
}

func (r *rule) compileFS(in *api.Rule) error {
	if !path.IsAbs(in.Fs) {
		return yamlfile.Fieldf("fs", `%s must be a full path inside the sandbox, starting with "/"`, yamlfile.Quote(in.Fs))
	}
	if strings.Contains(in.Fs, "*") {
		return yamlfile.Fieldf("fs", `%s has a "*"; name a file or a folder, which covers all below it`, yamlfile.Quote(in.Fs))
	}
	r.folder, r.writeOnly = path.Clean(in.Fs), in.Access != ""
	if r.writeOnly {
		return yamlfile.OneOf("access", strings.ToLower(in.Access), "write")
	}
	return nil
}
