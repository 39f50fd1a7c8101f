package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/install"
)

func versionCommand() *cobra.Command {
	return command("version", "Print this program's version", func(cmd *cobra.Command, _ []string) error {
		about := map[string]string{"version": install.Version(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}
		return show(cmd, about, func(w io.Writer) {
			fmt.Fprintf(w, "holdco %s (%s, %s/%s)\n", about["version"], about["go"], about["os"], about["arch"])
		})
	})
}
