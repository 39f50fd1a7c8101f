// Package playbook is a scripted stand-in for a model: an HTTP handler that speaks all of models.Protocols, and answers from the
// rules in a YAML file. The handler runs on a host, in the agent. Servers and the holdco command only parse and check playbooks.
//
// The handler knows only the conversation in the request, which comes from an untrusted sandbox. It keeps nothing between
// requests, runs no command itself, and has no access to the office.
package playbook

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"holdco/internal/yamlfile"
)

// MaxSize is the most bytes that a playbook may have.
const MaxSize = 256 << 10

// maxWeight limits a playbook's size, roughly in bytes, once its YAML aliases are expanded.
const maxWeight = 8 * MaxSize

// Playbook is a checked playbook file. It is safe to share.
type Playbook struct {
	name string
	file
	weight int
}

// Weight estimates the cost of parsing the playbook: its size with YAML aliases expanded, plus the size of its regular expressions.
func (p *Playbook) Weight() int { return p.weight }

type file struct {
	// Extends names a shipped playbook whose rules are appended to these. Vars and Files override that playbook's.
	Extends string `yaml:"extends"`
	// Vars are the variables that each worker starts with.
	Vars  map[string]string `yaml:"vars,verbatim"`
	Rules []*rule           `yaml:"rules"`
	Files map[string]string `yaml:"files,verbatim"`
	// Judge lists the answers that the playbook gives when it stands in for a scorer's model.
	Judge []*verdict `yaml:"judge"`
}

// rule lists steps to take when a mail or a tool's result matches. A rule with neither trigger fires once, when If holds and the
// worker has nothing else to do.
type rule struct {
	Role   []string               `yaml:"role"`
	Mail   *mailTrigger           `yaml:"mail"`
	Result *resultTrigger         `yaml:"result"`
	If     map[string]*expression `yaml:"if"`
	Do     []*step                `yaml:"do"`
}

type mailTrigger struct {
	// From is the sender's id or role.
	From    string      `yaml:"from"`
	Subject *expression `yaml:"subject"`
	Body    *expression `yaml:"body"`
}

type resultTrigger struct {
	// Of selects the step whose result triggers the rule, by the step's id or by the tool that the step called.
	Of     string      `yaml:"of"`
	Failed *bool       `yaml:"failed"`
	Text   *expression `yaml:"text"`
}

// step has exactly one of Call, Run, Write and Set.
type step struct {
	ID    string            `yaml:"id"`
	Call  string            `yaml:"call"`
	With  map[string]any    `yaml:"with,verbatim"`
	Run   string            `yaml:"run,verbatim"`
	Write []string          `yaml:"write"`
	Set   map[string]string `yaml:"set,verbatim"`
	// Seconds is the time limit that Run asks for.
	Seconds int `yaml:"seconds"`
	// Keep is matched against the step's result, and its named groups set variables.
	Keep *expression `yaml:"keep"`
}

// Parse reads and checks a playbook. name is the model name by which requests select it, and also appears in errors. Every error
// is a *yamlfile.Error.
func Parse(name string, data []byte) (*Playbook, error) {
	p, _, err := parse(name, data)
	return p, err
}

func parse(name string, data []byte) (*Playbook, *yamlfile.File, error) {
	if len(data) > MaxSize {
		return nil, nil, &yamlfile.Error{File: name, Msg: fmt.Sprintf("a playbook has at most %d KiB; shorten its files", MaxSize>>10)}
	}
	p := &Playbook{name: name}
	source, err := yamlfile.Parse(name, data, &p.file)
	if err != nil {
		return nil, nil, err
	}
	p.weight = source.Weight()
	if p.weight > maxWeight {
		return nil, nil, &yamlfile.Error{File: name, Msg: fmt.Sprintf("with its aliases written out, the playbook is over the limit of %d MiB; use fewer of them", maxWeight>>20)}
	}
	p.foldCase()
	for _, step := range []func() error{p.parseExpressions, p.checkVerdicts, p.extend, p.check} {
		if err := step(); err != nil {
			return nil, nil, source.Locate(err)
		}
	}
	return p, source, nil
}

// foldCase makes roles and ids lowercase, as the office does.
func (p *Playbook) foldCase() {
	word := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	for _, r := range p.Rules {
		for i, role := range r.Role {
			r.Role[i] = word(role)
		}
		if r.Mail != nil {
			r.Mail.From = word(r.Mail.From)
		}
	}
}

func (p *Playbook) extend() error {
	if p.Extends == "" {
		return nil
	}
	base, err := Shipped(p.Extends)
	if err != nil {
		return yamlfile.Under("extends", err)
	}
	p.Rules, p.Vars, p.Files = append(p.Rules, base.Rules...), merged(base.Vars, p.Vars), merged(base.Files, p.Files)
	return nil
}

// merged returns a new map with the entries of base, overridden by those of own.
func merged(base, own map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, own)
	return all
}

//go:embed shipped/*.yaml
var shippedFiles embed.FS

// Names lists the shipped playbooks.
func Names() (names []string) {
	entries, _ := shippedFiles.ReadDir("shipped") // The folder is embedded.
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".yaml"))
	}
	return names
}

// Source returns the text of a shipped playbook. For any other name it returns a *yamlfile.FieldError.
func Source(name string) ([]byte, error) {
	if err := yamlfile.OneOf("", name, Names()...); err != nil {
		return nil, err
	}
	return shippedFiles.ReadFile("shipped/" + name + ".yaml")
}

// ForTeam returns the name of the shipped playbook that stands in for another in a firm whose workers or access are given. That is
// NAME-team, if there is one, and otherwise the name itself.
func ForTeam(name string) string { return standIn(name, "-team") }

// ForReview returns the name of the shipped playbook that stands in for another in a firm with review. That is NAME-review, if there
// is one, and otherwise the name itself.
func ForReview(name string) string { return standIn(name, "-review") }

func standIn(name, suffix string) string {
	if slices.Contains(Names(), name+suffix) {
		return name + suffix
	}
	return name
}

// shipped caches the parsed shipped playbooks, by name.
var shipped sync.Map

// Shipped returns a playbook that comes with Holdco. For any other name it returns a
// *yamlfile.FieldError.
func Shipped(name string) (*Playbook, error) {
	if p, ok := shipped.Load(name); ok {
		return p.(*Playbook), nil
	}
	data, err := Source(name)
	if err != nil {
		return nil, err
	}
	p, err := Parse(name, data)
	if err == nil {
		shipped.Store(name, p)
	}
	return p, err
}
