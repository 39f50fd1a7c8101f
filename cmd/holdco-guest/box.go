package main

import (
	"fmt"
	"os"
	"slices"

	"holdco/agent/driver/namespace"
	"holdco/agent/keeper"
	"holdco/guest"
	"holdco/internal/channel"
)

func init() {
	commands[keeper.Command] = keeper.Main
	commands[keeper.JailCommand] = keeper.JailMain
	commands[channel.ReadCommand] = guest.ReadMain
	commands[channel.WriteCommand] = guest.WriteMain
	commands[channel.PackCommand] = guest.PackMain
	commands[channel.UnpackCommand] = guest.UnpackMain
	commands[namespace.InitCommand] = func(args []string) int {
		var rootCaps []uintptr
		if slices.Contains(args, namespace.RootArg) {
			rootCaps = keeper.RootCaps
		}
		fmt.Fprintln(os.Stderr, "init:", guest.ServeJailed(keeper.ChannelFD, keeper.RootFD, rootCaps, slices.Contains(args, namespace.ContainersArg)))
		return 1
	}
}
