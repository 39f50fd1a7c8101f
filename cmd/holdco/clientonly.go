//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

// Elsewhere than on Linux, holdco is a client. The commands that it lacks say so.

var errNeedsLinux = errors.New("this command needs Linux; here, holdco is the client of a cluster, which `holdco login TOKEN` names")

func init() {
	for _, name := range []string{"agent", "demo", "dev", "mcp", "run"} {
		commands = append(commands, func() *cobra.Command { return needsLinux(name) })
	}
	commands = append(commands, func() *cobra.Command {
		return group("server", "Manage the servers that hold the cluster's state",
			needsLinux("init"), needsLinux("join"), needsLinux("run"), needsLinux("recover"), removeServerCommand())
	})
}

func needsLinux(name string) *cobra.Command {
	return &cobra.Command{Use: name, Short: "Needs Linux", DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error { return errNeedsLinux }}
}

func restoreCommand() *cobra.Command    { return needsLinux("restore") }
func buildImageCommand() *cobra.Command { return needsLinux("build") }

func (*diagnosis) examineHost(*cobra.Command, string) error { return errNeedsLinux }
