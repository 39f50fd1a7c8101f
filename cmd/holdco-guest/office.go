package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"holdco/internal/channel"
	"holdco/office/guest/homesync"
	"holdco/office/guest/installed"
	"holdco/office/guest/toolclient"
	"holdco/office/guestcmd"
)

var hostOffice = toolclient.Client{Socket: channel.HostSocket}

func init() {
	commands["office"] = func(args []string) int {
		return toolclient.RunCommand(context.Background(), hostOffice, args, os.Stdout, os.Stderr)
	}
	commands[guestcmd.SavedFiles] = func(args []string) int { return homesync.Main(args, os.Stdin, os.Stdout, os.Stderr) }
	commands[guestcmd.Installed] = func(args []string) int { return installed.Main(channel.Home, args, os.Stdout) }
	commands["mcp"] = untilSignalled("mcp", func(ctx context.Context) error {
		return toolclient.ServeMCP(ctx, hostOffice, os.Stdin, os.Stdout)
	})
	commands[guestcmd.Harness] = untilSignalled(guestcmd.Harness, serveHarness)
}

// untilSignalled makes a command that has no arguments and says on standard error why it failed.
func untilSignalled(name string, run func(context.Context) error) func([]string) int {
	return func(args []string) int {
		if len(args) > 0 {
			fmt.Fprintf(os.Stderr, "holdco-guest %s takes no arguments; it reads standard input\n", name)
			return 2
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := run(ctx); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}
}
