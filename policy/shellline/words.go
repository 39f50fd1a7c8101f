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
	// maxValue is the length of the longest value that is remembered. A longer value counts as Unknown.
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

// scope supplies variables' values while words are expanded. The line is not run, so a variable could hold any value that was
// assigned to it so far. Words are therefore expanded in several rounds: round n uses each variable's nth newest value, or else its oldest.
type scope struct {
	reader *reader
	round  int
	// more says that another round of expansion is needed, because some variable has values that have not been tried yet.
	more bool
	// unset is the value to use for a variable that has none.
	unset string
}

func (s *scope) Get(name string) expand.Variable {
	values := s.reader.values[name]
	if user, ok := strings.CutPrefix(name, "HOME "); ok { // This is how package expand asks for ~user.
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

// expand runs an expansion. If that fails, as ${NAME:?} does, it runs it again with Unknown for every unset variable.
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

// expansions returns each list of fields that words may expand to. Globs are left as they are written.
func (r *reader) expansions(words []*syntax.Word) (all [][]string) {
	for round := 0; r.err == nil; round++ {
		s := &scope{reader: r, round: round}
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
		all = append(all, fields)
		if !s.more || round == maxValues {
			break
		}
	}
	return all
}

// text expands a word, or the body of a here-document, without splitting it into fields.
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
