// Package shellline finds the programs that a shell command line would start, without running any of it. It runs in the holdco
// command on a user's machine. It returns an error if it can't tell which program runs, and it never reads a file, so it doesn't
// see into scripts.
package shellline

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxLine limits the length of a command line, in bytes.
	maxLine = 1 << 20
	// maxDepth limits how deeply command lines may be nested, as with sh -c.
	maxDepth = 8
	// maxWork limits the total bytes of all the words that expansion produces.
	maxWork = 32 << 20
)

// Unknown replaces any text in an argument that can be known only by running the line.
const Unknown = "\uFFFD"

var errTooComplex = errors.New("it is too complex to check; split it into simpler commands")

// Command is a program, as the line names it, and its arguments.
type Command struct {
	Program string
	Args    []string
}

// Commands lists the commands that the line may start, on any branch. A variable among a command's words is tried with every value
// that the line has assigned to it up to that point, and with its value from getenv. Not every combination of values is tried.
func Commands(line string, getenv func(string) string) ([]Command, error) {
	if len(line) > maxLine {
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxLine>>20)
	}
	r := &reader{getenv: getenv, values: map[string][]string{}}
	r.read(line)
	if r.err != nil {
		return nil, r.err
	}
	return r.found, nil
}

type reader struct {
	getenv func(string) string
	values map[string][]string
	depth  int
	work   int
	found  []Command
	err    error
}

// fail keeps the first error.
func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// countWork counts words toward maxWork, and reports whether reading may go on.
func (r *reader) countWork(words ...string) bool {
	for _, word := range words {
		r.work += len(word) + 16
	}
	if r.work > maxWork {
		r.fail(errTooComplex)
	}
	return r.err == nil
}

// read finds the commands in a line, one level of nesting deeper.
func (r *reader) read(line string) { r.nested(func() { r.parse(line) }) }

func (r *reader) parse(line string) {
	if !r.countWork(line) {
		return
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(line), "")
	if err != nil {
		r.fail(fmt.Errorf("it does not parse as bash: %w", err))
		return
	}
	piped := map[*syntax.Stmt]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Assign:
			r.assign(n)
		case *syntax.WordIter:
			for _, fields := range r.expansions(n.Items) {
				r.addValues(n.Name.Value, fields...)
			}
		case *syntax.BinaryCmd:
			piped[n.Y] = n.Op == syntax.Pipe || n.Op == syntax.PipeAll
		case *syntax.Stmt:
			if call, ok := n.Cmd.(*syntax.CallExpr); ok {
				input := r.input(n, piped[n])
				for _, words := range r.expansions(call.Args) {
					r.call(words, input)
				}
			}
		}
		return r.err == nil
	})
}

// input returns a statement's standard input if the line gives it, Unknown if it comes from another command, and otherwise "".
func (r *reader) input(stmt *syntax.Stmt, piped bool) (text string) {
	if piped {
		text = Unknown
	}
	for _, redirect := range stmt.Redirs {
		switch {
		case redirect.Hdoc != nil:
			text = r.text(redirect.Hdoc, true)
		case redirect.Op == syntax.WordHdoc:
			text = r.text(redirect.Word, false)
		case redirect.Op == syntax.RdrIn && strings.Contains(r.text(redirect.Word, false), Unknown):
			text = Unknown
		}
	}
	return text
}

func (r *reader) call(words []string, input string) {
	if len(words) == 0 {
		return
	}
	if !known(words[0]) {
		r.fail(errors.New("it runs a program whose name is known only when it runs; write that program's name out"))
		return
	}
	r.addCommand(words, input)
	if slices.Contains(wrappers, path.Base(words[0])) {
		r.unwrap(words, input)
	}
}

func known(program string) bool {
	name := path.Base(program)
	return name == "[" || !strings.Contains(name, Unknown) && !strings.ContainsAny(name, "*?[")
}

// addCommand adds one command to the result, and reads any command lines that it would run in turn.
func (r *reader) addCommand(words []string, input string) {
	if !r.countWork(words...) {
		return
	}
	name, args := path.Base(words[0]), words[1:]
	if !slices.Contains(builtins, words[0]) {
		r.found = append(r.found, Command{Program: words[0], Args: args})
	}
	switch {
	case slices.Contains(shells, name):
		r.shell(args, input)
	case name == "eval":
		r.read(strings.Join(args, " "))
	case name == "trap" || name == "alias":
		for _, arg := range args {
			if name == "alias" {
				_, arg, _ = strings.Cut(arg, "=")
			}
			if strings.Contains(arg, " ") {
				r.read(arg)
			}
		}
	case name == "read" || name == "mapfile":
		for _, arg := range args {
			r.addValues(arg, Unknown)
		}
	case name == "find":
		for i, arg := range args {
			if slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, arg) {
				rest := args[i+1:]
				if end := slices.IndexFunc(rest, func(s string) bool { return s == ";" || s == "+" }); end >= 0 {
					rest = rest[:end]
				}
				r.nested(func() { r.call(rest, "") })
			}
		}
	}
}

func (r *reader) nested(work func()) {
	r.depth++
	if r.depth > maxDepth {
		r.fail(errTooComplex)
	} else {
		work()
	}
	r.depth--
}
