package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/keeper"
	"holdco/guest"
	"holdco/internal/vmboot"
)

// These commands are process 1 inside a sandbox. Each returns only if it fails.

func namespaceInit(args []string) int {
	var rootCaps []uintptr
	if slices.Contains(args, namespace.RootArg) {
		rootCaps = keeper.RootCaps
	}
	err := guest.ServeJailed(keeper.ChannelFD, keeper.RootFD, rootCaps, slices.Contains(args, namespace.ContainersArg))
	fmt.Fprintln(os.Stderr, "init:", err)
	return 1
}

func gvisorInit(args []string) int {
	var o gvisor.Options
	if os.Getpid() != 1 || json.Unmarshal([]byte(strings.Join(args, "")), &o) != nil {
		fmt.Fprintln(os.Stderr, "this command runs only as the init of a sandbox")
		return 2
	}
	fmt.Fprintln(os.Stderr, "init:", guest.ServeGVisor(guest.Scratch{Folders: o.Folders, Size: o.Disk, Exec: o.Exec}, o.Pids, o.Root))
	return 1
}

func vmInit(args []string) int {
	options, err := vmboot.ParseOptions(args)
	if err == nil {
		err = guest.ServeVM(options)
	}
	fmt.Fprintln(os.Stderr, "init:", err)
	vmboot.Halt()
	return 1
}
