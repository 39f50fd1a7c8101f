package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/examples/studies"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
)

func studyCommand() *cobra.Command {
	return group("study", "Start a study from an example", &cobra.Command{
		Use:   "init [EXAMPLE] [FOLDER]",
		Short: "Write an example study to a new folder, or list the examples",
		Long: `Write an example study to a new or empty folder, by default EXAMPLE. It runs as it is, with no key:
a script stands in for the model. No file is ever replaced. With no EXAMPLE, list the examples.`,
		RunE: initStudy,
	})
}

func studyNames() []string {
	return textsOf(studies.All, func(s studies.Study) string { return s.Name })
}

func initStudy(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		defer note(cmd, "Start one with: holdco study init EXAMPLE [FOLDER]")
		return showList(cmd, studies.All, "", "NAME QUESTION", func(s studies.Study) []string { return []string{s.Name, s.Question} })
	}
	name, folder := args[0], filepath.Clean(args[len(args)-1])
	index := slices.Index(studyNames(), name)
	if index < 0 {
		return usageerror.Errorf("there is no example study %.80q; choose one of %s", name, strings.Join(studyNames(), ", "))
	}
	if entries, err := os.ReadDir(folder); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return usageerror.Errorf("%s is in the way; name a new or empty folder, as in `holdco study init %s my-study`", folder, name)
	}
	files, err := fs.Sub(studies.Files, name)
	if err != nil {
		return err
	}
	if err := os.CopyFS(folder, files); err != nil { // CopyFS replaces no file.
		return fmt.Errorf("the study can't be written to %s: %w; name a folder that you may write to", folder, err)
	}
	return show(cmd, map[string]any{"name": name, "path": folder}, func(w io.Writer) {
		fmt.Fprintln(w, termtext.Line(fmt.Sprintf("Wrote a scripted study. %s says what it asks.", filepath.Join(folder, "README.md"))))
		fmt.Fprintln(w, "Leave `holdco dev` running in another terminal, and run:")
		for _, parent := range studies.All[index].Parents {
			fmt.Fprintln(w, "  holdco firm start", termtext.Line(shellPath(filepath.Join(folder, parent))), "--wait")
		}
		fmt.Fprintln(w, "  holdco sweep run", termtext.Line(shellPath(filepath.Join(folder, "sweep.yaml"))))
		fmt.Fprintln(w, "  holdco sweep report", name)
	})
}

// shellPath returns a path as it can be pasted into a shell, where it is one word and no flag.
func shellPath(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if strings.Trim(strings.ToLower(path), "abcdefghijklmnopqrstuvwxyz0123456789_-./") == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
