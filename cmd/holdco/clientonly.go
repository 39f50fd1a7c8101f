//go:build !linux

package main

import (
	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/install"
)

// On systems other than Linux, holdco is only a client. This file replaces the other commands with stubs that say so.

func platformCommands() []*cobra.Command {
	return []*cobra.Command{
		needsLinux("agent"), needsLinux("demo"), needsLinux("dev"), needsLinux("mcp"), needsLinux("run"),
		group("server", "Manage the servers that hold the cluster's state",
			needsLinux("init"), needsLinux("join"), needsLinux("run"), needsLinux("recover"), removeServerCommand()),
	}
}

func needsLinux(name string) *cobra.Command {
	return &cobra.Command{Use: name, Short: "Needs Linux", DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error { return install.ErrNeedsLinux }}
}

func restoreCommand() *cobra.Command    { return needsLinux("restore") }
func buildImageCommand() *cobra.Command { return needsLinux("build") }
