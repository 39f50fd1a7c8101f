package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"holdco/agent/driver/gvisor"
	"holdco/agent/keeper"
	"holdco/guest"
)

func init() {
	commands[keeper.RelayCommand] = keeper.RelayMain
	commands[gvisor.InitCommand] = func(args []string) int {
		var o gvisor.Options
		if os.Getpid() != 1 || json.Unmarshal([]byte(strings.Join(args, "")), &o) != nil {
			fmt.Fprintln(os.Stderr, "this command runs only as the init of a sandbox")
			return 2
		}
		fmt.Fprintln(os.Stderr, "init:", guest.ServeGVisor(guest.Scratch{Folders: o.Folders, Size: o.Disk, Exec: o.Exec}, o.Pids, o.Root))
		return 1
	}
}
