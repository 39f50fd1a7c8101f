package shellline

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxValues is how many values one variable may be given.
	maxValues = 1024
	// maxValue is the longest that is remembered. A longer one counts as Unknown.
	maxValue = 4096
)

func (r *reader) addValues(name string, values ...string) {
	for _, value := range values {
		if len(value) > maxValue {
			value = Unknown
		}
		if !slices.Contains(r.values[name], value) && r.countWork(value) {
			r.values[name] = append(r.values[name], value)
		}
		if len(r.values[name]) > maxValues {
			r.fail(errTooComplex)
			return
		}
	}
}

func (r *reader) assign(a *syntax.Assign) {
	switch {
	case a.Name == nil || a.Naked:
	case a.Array != nil:
		var words []string
		for _, element := range a.Array.Elems {
			words = append(words, r.text(element.Value, false))
		}
		r.addValues(a.Name.Value, strings.Join(words, " "))
	case a.Append:
		r.addValues(a.Name.Value, (&scope{reader: r}).Get(a.Name.Value).Str+r.text(a.Value, false))
	default:
		r.addValues(a.Name.Value, r.text(a.Value, false))
	}
}

// scope is the variables in one try: each has its value of that number, counted from the newest, or its oldest.
type scope struct {
	reader *reader
	round  int
	// more says that some variable has a value that a later try would use.
	more bool
	// unset is what a variable holds that has no value.
	unset string
}

func (s *scope) Get(name string) expand.Variable {
	values := s.reader.values[name]
	if user, ok := strings.CutPrefix(name, "HOME "); ok { // how ~user is asked for
		values = []string{"/home/" + user}
	} else if outer := s.reader.getenv(name); outer != "" {
		values = append([]string{outer}, values...)
	} else if len(values) == 0 && s.unset != "" && name != "IFS" {
		values = []string{s.unset}
	}
	if len(values) == 0 {
		return expand.Variable{}
	}
	s.more = s.more || s.round < len(values)-1
	value := values[max(0, len(values)-1-s.round)]
	if !s.reader.countWork(value) {
		value = ""
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

func (s *scope) Each(func(string, expand.Variable) bool) {}

func (s *scope) Set(name string, v expand.Variable) error {
	s.reader.addValues(name, v.String())
	return nil
}

// expand runs an expansion, and again with no variable unset if that fails, as ${NAME:?} does.
func (s *scope) expand(run func(*expand.Config) error) {
	config := func() *expand.Config {
		return &expand.Config{
			Env:       s,
			CmdSubst:  func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, Unknown); return err },
			ProcSubst: func(*syntax.ProcSubst) (string, error) { return Unknown, nil },
		}
	}
	if run(config()) == nil {
		return
	}
	s.unset = Unknown
	if err := run(config()); err != nil {
		s.reader.fail(fmt.Errorf("its words can't be worked out: %w", err))
	}
}

// expansions returns the fields that words may come to. Patterns stay as they are written.
func (r *reader) expansions(words []*syntax.Word) (all [][]string) {
	for try := 0; r.err == nil; try++ {
		s := &scope{reader: r, round: try}
		var fields []string
		s.expand(func(config *expand.Config) error {
			fields = nil
			for field, err := range expand.FieldsSeq(config, words...) {
				if err != nil || !r.countWork(field) {
					return err
				}
				fields = append(fields, field)
			}
			return nil
		})
		if all = append(all, fields); !s.more || try == maxValues {
			break
		}
	}
	return all
}

// text expands a word, or the body of a here-document, that is not split.
func (r *reader) text(word *syntax.Word, document bool) (text string) {
	how := expand.Literal
	if document {
		how = expand.Document
	}
	(&scope{reader: r}).expand(func(config *expand.Config) (err error) {
		text, err = how(config, word)
		return err
	})
	return text
}
