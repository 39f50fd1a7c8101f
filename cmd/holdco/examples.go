package main

import (
	_ "embed"
	"strings"

	"github.com/spf13/cobra"
)

// examples holds the examples for --help. Each command's path is on its own line, with its examples indented below.
//
//go:embed examples.txt
var examples string

// showExamples makes --help include a command's examples, which are looked up only then.
func showExamples(root *cobra.Command) {
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.Example = examplesOf(cmd)
		help(cmd, args)
	})
}

func examplesOf(cmd *cobra.Command) string {
	_, rest, _ := strings.Cut("\n"+examples, "\n"+cmd.CommandPath()+"\n")
	var own strings.Builder
	for line := range strings.Lines(rest) {
		if !strings.HasPrefix(line, " ") {
			break
		}
		own.WriteString(line)
	}
	return strings.TrimSuffix(own.String(), "\n")
}
