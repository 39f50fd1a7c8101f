package playbook

import (
	"fmt"
	"iter"
	"strings"

	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// maxExpressions is the sum of the sizes of a playbook's own regular expressions.
const maxExpressions = 100_000

// expression is a regular expression whose named groups set variables. A nil one matches anything.
type expression struct {
	text string
	re   *pattern.Regexp
}

// UnmarshalText leaves the parsing to parseExpressions, which knows when there have been too many. It drops the line
// break that ends a block of several lines.
func (e *expression) UnmarshalText(text []byte) error {
	e.text = string(text)
	if lines := strings.TrimSuffix(e.text, "\n"); strings.Contains(lines, "\n") {
		e.text = lines
	}
	return nil
}

// expressions yields each that a rule has, with its key.
func (r *rule) expressions() iter.Seq2[string, *expression] {
	return func(yield func(string, *expression) bool) {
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
		for _, key := range sortedKeys(all) {
			if all[key] != nil && !yield(key, all[key]) {
				return
			}
		}
	}
}

func (p *Playbook) parseExpressions() (err error) {
	total := 0
	for i, r := range p.Rules {
		for key, e := range r.expressions() {
			key = fmt.Sprintf("rules.%d.%s", i, key)
			if e.re, err = pattern.Check(e.text); err != nil {
				return yamlfile.Fieldf(key, "%s %v", yamlfile.Quote(e.text), err)
			}
			if total += e.re.Size; total > maxExpressions {
				return yamlfile.Fieldf(key, "with this one, the regular expressions are over the limit of %d in size; use fewer, or shorter ones", maxExpressions)
			}
		}
	}
	p.weight += total
	return nil
}

// match searches s, and on success stores the named groups in vars.
func (m *workerState) match(e *expression, s string, vars map[string]string) bool {
	if e == nil {
		return true
	}
	if m.aborted() {
		return false
	}
	// The limit on work is for each match. Together they have a limit on time, which a long conversation needs.
	groups, err := e.re.Groups(s, new(pattern.Work))
	if err != nil {
		m.err = fmt.Errorf("%s can't be tried on %d bytes; shorten the expression, or the text", yamlfile.Quote(e.text), len(s))
	}
	for i, value := range groups {
		if name := e.re.Names[i]; name != "" {
			vars[name] = value
		}
	}
	return groups != nil
}
