package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"holdco/internal/channel"
	"holdco/office/guest/toolclient"
)

var hostOffice = toolclient.Client{Socket: channel.HostSocket}

func runOfficeTool(args []string) int {
	return toolclient.RunCommand(context.Background(), hostOffice, args, os.Stdout, os.Stderr)
}

func serveMCP(ctx context.Context) error {
	return toolclient.ServeMCP(ctx, hostOffice, os.Stdin, os.Stdout)
}

// untilSignalled makes a command that takes no arguments, stops at SIGINT or SIGTERM, and prints its error on standard error.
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
