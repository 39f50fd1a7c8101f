// Holdco-guest is the static program that runs in and around each sandbox. On the host it is the keeper. Inside the sandbox,
// where it is untrusted, it is init and the tools that the sandbox's processes use. People never need to run it themselves.
package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/keeper"
	"holdco/guest"
	"holdco/internal/channel"
	"holdco/internal/vmboot"
	"holdco/office/guest/homesync"
	"holdco/office/guest/installed"
	"holdco/office/guest/kubenode"
	"holdco/office/guest/scorer"
	"holdco/office/guestcmd"
)

// commands maps a name to a function that takes the arguments after that name and returns the exit status.
var commands = map[string]func(args []string) int{
	// On the host, around a sandbox.
	keeper.Command:      keeper.Main,
	keeper.JailCommand:  keeper.JailMain,
	keeper.RelayCommand: keeper.RelayMain,

	// Process 1 inside a sandbox, by driver.
	namespace.InitCommand: namespaceInit,
	gvisor.InitCommand:    gvisorInit,
	vmboot.Command:        vmInit,

	// Inside a sandbox, to move files for the agent.
	channel.ReadCommand:   guest.ReadMain,
	channel.WriteCommand:  guest.WriteMain,
	channel.PackCommand:   guest.PackMain,
	channel.UnpackCommand: guest.UnpackMain,

	// Inside a sandbox, for the office.
	guestcmd.Harness:         untilSignalled(guestcmd.Harness, serveHarness),
	guestcmd.SavedFiles:      func(args []string) int { return homesync.Main(args, os.Stdin, os.Stdout, os.Stderr) },
	guestcmd.Installed:       func(args []string) int { return installed.Main(channel.Home, args, os.Stdout) },
	guestcmd.Kubernetes:      kubenode.Main,
	guestcmd.Score:           scorer.Main,
	guestcmd.InstallMonitor:  scorer.InstallMain,
	guestcmd.ServeMonitor:    scorer.MonitorMain,
	guestcmd.Untrusted:       scorer.UntrustedMain,
	guestcmd.UntrustedServer: scorer.ServerMain,
	guestcmd.Judge:           becomeJudge,
	"office":                 runOfficeTool,
	"mcp":                    untilSignalled("mcp", serveMCP),
}

func main() {
	if run, ok := commands[filepath.Base(os.Args[0])]; ok {
		os.Exit(run(os.Args[1:]))
	}
	if len(os.Args) > 1 {
		if run, ok := commands[os.Args[1]]; ok {
			os.Exit(run(os.Args[2:]))
		}
	}
	fmt.Fprintf(os.Stderr, "usage: holdco-guest %s\nHoldco runs this program itself; the one for people is holdco.\n",
		strings.Join(slices.Sorted(maps.Keys(commands)), " | "))
	os.Exit(2)
}

// The commands below are process 1 inside a sandbox. Each returns only if it fails.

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
	var o channel.GVisorOptions
	if os.Getpid() != 1 || json.Unmarshal([]byte(strings.Join(args, "")), &o) != nil {
		fmt.Fprintln(os.Stderr, "this command runs only as the init of a sandbox")
		return 2
	}
	fmt.Fprintln(os.Stderr, "init:", guest.ServeGVisor(o))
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
