package playbook

import (
	"fmt"
	"maps"
	"strings"

	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// maxExpressions limits the total size of a playbook's own regular expressions, as pattern.Regexp.Size measures it.
const maxExpressions = 100_000

// expression is a regular expression whose named groups set variables. A nil expression matches anything.
type expression struct {
	text string
	re   *pattern.Regexp
}

// UnmarshalText only stores the text. parseExpressions compiles it, and enforces the limit on total size. The final newline of a
// YAML block of several lines is dropped.
func (e *expression) UnmarshalText(text []byte) error {
	e.text = string(text)
	if lines := strings.TrimSuffix(e.text, "\n"); strings.Contains(lines, "\n") {
		e.text = lines
	}
	return nil
}

// expressions returns a rule's regular expressions, by their keys in the file.
func (r *rule) expressions() map[string]*expression {
	all := map[string]*expression{}
	for name, e := range r.If {
		all["if."+name] = e
	}
	if r.Mail != nil {
		all["mail.subject"], all["mail.body"] = r.Mail.Subject, r.Mail.Body
	}
	if r.Result != nil {
		all["result.text"] = r.Result.Text
	}
	for i, s := range r.Do {
		all[fmt.Sprintf("do.%d.keep", i)] = s.Keep
	}
	maps.DeleteFunc(all, func(_ string, e *expression) bool { return e == nil })
	return all
}

func (p *Playbook) parseExpressions() (err error) {
	total := 0
	for i, r := range p.Rules {
		all := r.expressions()
		for _, key := range sortedKeys(all) {
			e := all[key]
			key = fmt.Sprintf("rules.%d.%s", i, key)
			if e.re, err = pattern.Check(e.text); err != nil {
				return yamlfile.Fieldf(key, "%s %v", yamlfile.Quote(e.text), err)
			}
			total += e.re.Size
			if total > maxExpressions {
				return yamlfile.Fieldf(key, "with this one, the regular expressions are over the limit of %d in size; use fewer, or shorter ones", maxExpressions)
			}
		}
	}
	p.weight += total
	return nil
}

// match searches s, and on success stores the named groups in vars.
func (w *workerState) match(e *expression, s string, vars map[string]string) bool {
	if e == nil {
		return true
	}
	if w.aborted() {
		return false
	}
	// Give each match a fresh limit on work, since a long conversation needs many matches. replayTimeout limits their total.
	groups, err := e.re.Groups(s, new(pattern.Work))
	if err != nil {
		w.err = fmt.Errorf("%s can't be tried on %d bytes; shorten the expression, or the text", yamlfile.Quote(e.text), len(s))
	}
	for i, value := range groups {
		if name := e.re.Names[i]; name != "" {
			vars[name] = value
		}
	}
	return groups != nil
}
