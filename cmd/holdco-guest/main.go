// Holdco-guest is the static program that Holdco puts in and around each sandbox: its init, its keeper,
// and the tools that its processes use. People never need to run it on a host.
package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// commands maps a name to a function that takes the arguments after that name and returns the exit status.
var commands = map[string]func(args []string) int{}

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
