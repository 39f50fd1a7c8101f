package main

import (
	"fmt"
	"os"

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
	commands[namespace.InitCommand] = func([]string) int {
		fmt.Fprintln(os.Stderr, "init:", guest.ServeJailed(keeper.ChannelFD, keeper.RootFD))
		return 1
	}
}
