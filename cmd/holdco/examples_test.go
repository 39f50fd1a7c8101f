package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// wholeTree returns the root command, with cobra's own help and completion commands added.
func wholeTree() *cobra.Command {
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	prepare(root, new(bool))
	return root
}

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, everyCommand(sub)...)
	}
	return all
}

// callsIn returns the arguments of each call of holdco in a script.
func callsIn(t *testing.T, script string) (calls [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	config := &expand.Config{Env: expand.FuncEnviron(func(string) string { return "value" })}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		if at := slices.IndexFunc(call.Args, func(w *syntax.Word) bool { return w.Lit() == "holdco" || w.Lit() == "bin/holdco" }); at >= 0 {
			var args []string
			for _, word := range call.Args[at+1:] {
				arg, err := expand.Literal(config, word)
				if err != nil {
					t.Fatalf("%v in:\n%s", err, script)
				}
				args = append(args, arg)
			}
			calls = append(calls, args)
		}
	}
	return calls
}

// parseCall finds the command for args and checks its flags and arguments, without running it. It returns the command's path.
func parseCall(args []string) (string, error) {
	cmd, rest, err := wholeTree().Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err == nil {
		err = cmd.ValidateFlagGroups()
	}
	return cmd.CommandPath(), err
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	var paths []string
	for _, cmd := range everyCommand(wholeTree()) {
		path := cmd.CommandPath()
		paths = append(paths, path)
		shown := false
		for _, args := range callsIn(t, examplesOf(cmd)) {
			called, err := parseCall(args)
			if err != nil {
				t.Errorf("%s: the example %q: %v", path, args, err)
			}
			shown = shown || strings.HasPrefix(called+" ", path+" ")
		}
		if !shown {
			t.Errorf("%s has no example that calls it; add one to examples.txt", path)
		}
		if _, help, _ := callWithoutCluster(t, strings.TrimPrefix(path, "holdco")+" --help", ""); !strings.Contains(help, "Examples:\n"+examplesOf(cmd)) {
			t.Errorf("the help of %s lacks its examples:\n%s", path, help)
		}
	}
	for line := range strings.Lines(examples) {
		if !strings.HasPrefix(line, " ") && !slices.Contains(paths, strings.TrimSpace(line)) {
			t.Errorf("examples.txt names a command that is gone: %s", line)
		}
	}
}

func TestEveryCommandThatAMessageOrTheManualNamesExists(t *testing.T) {
	root, named, source := wholeTree(), regexp.MustCompile("`holdco((?: [a-z][a-z-]*)+)"), os.DirFS("../..")
	seen := 0
	err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if kind := filepath.Ext(path); err != nil || kind != ".go" && kind != ".md" || strings.HasSuffix(path, "_test.go") || path == "CHANGELOG.md" {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range named.FindAllStringSubmatch(string(text), -1) {
			seen++
			if cmd, rest, err := root.Find(strings.Fields(match[1])); err != nil || len(rest) > 0 && cmd.HasSubCommands() {
				t.Errorf("%s names `holdco%s`, which is no command", path, match[1])
			}
		}
		return err
	})
	if err != nil || seen == 0 {
		t.Errorf("found %d commands: %v", seen, err)
	}
}

func TestAWrongExampleIsFound(t *testing.T) {
	for _, script := range []string{"holdco firm begin f.yaml", "true | holdco firm start f.yaml --weight", "holdco firm start", "holdco events --since soon"} {
		if _, err := parseCall(callsIn(t, script)[0]); err == nil {
			t.Errorf("%s passes", script)
		}
	}
}

func TestCompletionWithoutACluster(t *testing.T) {
	for line, want := range map[string]string{
		"firm tra": "transcript\n:4\n", "firm show h": ":4\n", "firm start f": ":0\n",
		"sweep report x --format c": "table\njson\ncsv\nhtml\n:4\n", "rule add a": "allow\ndeny\nask\n:4\n",
	} {
		var out, complaints strings.Builder
		t.Setenv("HOLDCO_DATA_DIR", t.TempDir())
		t.Setenv("HOLDCO_TOKEN", "")
		status := execute(t.Context(), strings.Fields(cobra.ShellCompNoDescRequestCmd+" "+line), nil, &out, &complaints)
		if status != 0 || out.String() != want {
			t.Errorf("%s: status %d and %q, want %q\n%s", line, status, &out, want, &complaints)
		}
	}
}
