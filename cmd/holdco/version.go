package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, versionCommand) }

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			about := map[string]string{"version": version(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}
			return show(cmd, about, func(w io.Writer) {
				fmt.Fprintf(w, "holdco %s (%s, %s/%s)\n", about["version"], about["go"], about["os"], about["arch"])
			})
		},
	}
}

// version is what the Go toolchain read from git: a tag, or a date and a commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
