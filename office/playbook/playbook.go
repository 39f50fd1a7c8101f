// Package playbook is a stand-in for a model: a server that speaks Anthropic's Messages and OpenAI's Chat
// and Responses protocols, and answers from the rules in a file. It knows only the conversation that a request
// holds, keeps nothing between requests, runs nothing itself, and has no way into the office.
package playbook

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"sync"

	"holdco/internal/yamlfile"
)

// MaxSize is the most bytes that a playbook may have.
const MaxSize = 256 << 10

// maxWeight is the most that its aliases may make of it.
const maxWeight = 8 * MaxSize

// Playbook is a checked playbook file. It is safe to share.
type Playbook struct {
	name string
	file
	weight int
}

// Weight is what reading the playbook costs, as for a yamlfile.File.
func (p *Playbook) Weight() int { return p.weight }

type file struct {
	// Extends names a shipped playbook, whose rules follow this one's. Its variables and files give way to this one's.
	Extends string `yaml:"extends"`
	// Vars are the variables that each worker starts with.
	Vars  map[string]string `yaml:"vars,verbatim"`
	Rules []*rule           `yaml:"rules"`
	Files map[string]string `yaml:"files,verbatim"`
}

// rule fires on a mail or on a result. With neither, it fires once, when If holds and the worker has
// nothing else to do.
type rule struct {
	Role   []string               `yaml:"role"`
	Mail   *mailTrigger           `yaml:"mail"`
	Result *resultTrigger         `yaml:"result"`
	If     map[string]*expression `yaml:"if"`
	Do     []*step                `yaml:"do"`
}

type mailTrigger struct {
	// From is an id or a role.
	From    string      `yaml:"from"`
	Subject *expression `yaml:"subject"`
	Body    *expression `yaml:"body"`
}

type resultTrigger struct {
	// Of is a step's id, or the tool that it called.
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
	// Keep takes variables from the result.
	Keep *expression `yaml:"keep"`
}

// Parse reads and checks a playbook. Requests ask for it by name, which errors show too. Every
// failure is a *yamlfile.Error.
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
	if p.weight = source.Weight(); p.weight > maxWeight {
		return nil, nil, &yamlfile.Error{File: name, Msg: fmt.Sprintf("with its aliases written out, the playbook is over the limit of %d MiB; use fewer of them", maxWeight>>20)}
	}
	p.foldCase()
	for _, step := range []func() error{p.parseExpressions, p.extend, p.check} {
		if err := step(); err != nil {
			return nil, nil, source.Locate(err)
		}
	}
	return p, source, nil
}

// foldCase spells roles and ids as the office does.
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

func merged(base, own map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, own)
	return all
}

//go:embed shipped/*.yaml
var shippedFiles embed.FS

// Names lists the shipped playbooks.
func Names() []string {
	entries, _ := fs.ReadDir(shippedFiles, "shipped") // It is built in.
	var names []string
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

// shipped holds a *Playbook for the name of each that has been parsed.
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
