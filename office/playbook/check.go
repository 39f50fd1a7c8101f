package playbook

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
)

const (
	maxRules     = 500
	maxVariables = 500
)

// variableName allows only lowercase names, so that no variable can override PATH or the like in a command.
var variableName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// checker holds the names that a playbook defines: its variables, and the step ids and tools that a result trigger may name.
type checker struct {
	*Playbook
	variables, sources []string
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// check finds mistakes that would otherwise show up only as a worker who does nothing.
func (p *Playbook) check() error {
	if len(p.Rules) == 0 && len(p.Judge) == 0 || len(p.Rules) > maxRules {
		return yamlfile.Fieldf("rules", "a playbook has from 1 to %d rules", maxRules)
	}
	c := &checker{Playbook: p, variables: slices.Clone(builtinVariables)}
	if err := c.collectNames(); err != nil {
		return err
	}
	for i, r := range p.Rules {
		if err := c.rule(r); err != nil {
			return yamlfile.Under(fmt.Sprintf("rules.%d", i), err)
		}
	}
	for _, name := range sortedKeys(p.Files) {
		if !filepath.IsLocal(name) {
			return yamlfile.Fieldf("files."+name, "a file's name is a path within the workspace, such as site/index.html")
		}
		if err := c.template("files."+name, p.Files[name]); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) collectNames() error {
	if err := c.define("vars", sortedKeys(c.Vars)); err != nil {
		return err
	}
	for i, r := range c.Rules {
		var names []string
		for _, s := range r.Do {
			names = append(names, sortedKeys(s.Set)...)
			c.sources = append(c.sources, s.ID, s.tool())
		}
		for _, e := range r.expressions() {
			names = append(names, e.re.Names...)
		}
		if err := c.define(fmt.Sprintf("rules.%d", i), distinct(names)); err != nil {
			return err
		}
	}
	c.variables, c.sources = distinct(c.variables), distinct(c.sources)
	if len(c.variables) > len(builtinVariables)+maxVariables {
		return yamlfile.Fieldf("vars", "a playbook has at most %d variables; use fewer", maxVariables)
	}
	return nil
}

// distinct sorts words, and drops repeats and empty ones.
func distinct(words []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(words))), func(w string) bool { return w == "" })
}

func (c *checker) define(key string, names []string) error {
	for _, name := range names {
		if !variableName.MatchString(name) {
			return yamlfile.Fieldf(key, "%s can't name a variable; use lowercase letters, digits and _", yamlfile.Quote(name))
		}
		if slices.Contains(builtinVariables, name) {
			return yamlfile.Fieldf(key, "the variable %s is built in; choose another name", name)
		}
	}
	c.variables = append(c.variables, names...)
	return nil
}

func (c *checker) rule(r *rule) error {
	switch {
	case r.Mail != nil && r.Result != nil:
		return yamlfile.Fieldf("result", "a rule fires on mail or on a result; make two rules")
	case r.Mail == nil && r.Result == nil && len(r.If) == 0:
		return yamlfile.Fieldf("", "nothing makes this rule fire; give it mail, result or if (`mail: {}` matches any mail)")
	case r.Do == nil:
		return yamlfile.Fieldf("do", "is missing; list the steps, or write `do: []` to do nothing")
	case r.Result != nil && r.Result.Of != "":
		if err := yamlfile.OneOf("result.of", r.Result.Of, c.sources...); err != nil {
			return err
		}
	}
	for _, name := range sortedKeys(r.If) {
		if err := yamlfile.OneOf("if."+name, name, c.variables...); err != nil {
			return err
		}
	}
	for i, s := range r.Do {
		if err := c.step(s); err != nil {
			return yamlfile.Under(fmt.Sprintf("do.%d", i), err)
		}
	}
	return nil
}

func (c *checker) step(s *step) error {
	kinds := slices.DeleteFunc([]bool{s.Call != "", s.Run != "", len(s.Write) > 0, len(s.Set) > 0}, func(has bool) bool { return !has })
	switch {
	case len(kinds) != 1:
		return yamlfile.Fieldf("", "a step has exactly one of call, run, write and set; start each step with a hyphen")
	case s.With != nil && s.Call == "":
		return yamlfile.Fieldf("with", "only a call has arguments; remove the key")
	case s.Seconds != 0 && (s.Run == "" || s.Seconds < 0 || s.Seconds > 3600):
		return yamlfile.Fieldf("seconds", "is the time limit of a run, from 1 to 3600; correct or remove it")
	case s.tool() == "" && (s.ID != "" || s.Keep != nil):
		return yamlfile.Fieldf("set", "has no result for id or keep to refer to; remove those keys")
	}
	if m := placeholder.FindStringSubmatch(s.Run); m != nil {
		return yamlfile.Fieldf("run", `a command gets variables from the shell, so that none can become code; write "$%s" for %s`, m[1], m[0])
	}
	for i, name := range s.Write {
		if len(c.Files) == 0 {
			return yamlfile.Fieldf("write", "the playbook has no files; put the text of %s under files", yamlfile.Quote(name))
		}
		if _, known := c.Files[name]; !known {
			return yamlfile.OneOf(fmt.Sprintf("write.%d", i), name, sortedKeys(c.Files)...)
		}
	}
	for _, name := range sortedKeys(s.Set) {
		if err := c.template("set."+name, s.Set[name]); err != nil {
			return err
		}
	}
	var err error
	for _, name := range sortedKeys(s.With) {
		mapStrings(s.With[name], func(text string) string {
			err = cmp.Or(err, c.template("with."+name, text))
			return text
		})
	}
	return err
}

func (c *checker) template(key, text string) error {
	for _, m := range placeholder.FindAllStringSubmatch(text, -1) {
		if err := yamlfile.OneOf("", m[1], c.variables...); err != nil {
			return yamlfile.Fieldf(key, "nothing sets the variable: %v", err)
		}
	}
	return nil
}

// Firm lists the roles and tools that a playbook's rules may name.
type Firm struct {
	Roles []string
	// Tools gives the arguments of each office tool.
	Tools map[string][]string
}

// Fit checks a user's playbook as Parse does, and also refuses it if it names a role, a tool or an argument that the firm lacks.
func (f Firm) Fit(name string, data []byte) error {
	p, source, err := parse(name, data)
	if err != nil {
		return err
	}
	if len(p.Rules) == 0 {
		return source.Locate(yamlfile.Fieldf("judge", "this playbook can only judge; give it rules for the workers too"))
	}
	for i, r := range p.Rules {
		if err := f.fitRule(r); err != nil {
			return source.Locate(yamlfile.Under(fmt.Sprintf("rules.%d", i), err))
		}
	}
	return nil
}

func (f Firm) fitRule(r *rule) error {
	for _, role := range r.Role {
		if err := yamlfile.OneOf("role", role, slices.Concat(f.Roles, []string{prompt.Employee, prompt.Contractor, prompt.Operative})...); err != nil {
			return err
		}
	}
	for i, s := range r.Do {
		if s.Call == "" {
			continue
		}
		if err := yamlfile.OneOf(fmt.Sprintf("do.%d.call", i), s.Call, sortedKeys(f.Tools)...); err != nil {
			return err
		}
		for _, name := range sortedKeys(s.With) {
			key, valid := fmt.Sprintf("do.%d.with.%s", i, name), f.Tools[s.Call]
			if len(valid) == 0 {
				return yamlfile.Fieldf(key, "%s takes no arguments; remove them", s.Call)
			}
			if err := yamlfile.OneOf(key, name, valid...); err != nil {
				return err
			}
		}
	}
	return nil
}
