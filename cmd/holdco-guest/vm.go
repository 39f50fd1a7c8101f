package main

import (
	"fmt"
	"os"

	"holdco/guest"
	"holdco/internal/vmboot"
)

func init() {
	commands[vmboot.Command] = func(args []string) int {
		options, err := vmboot.ParseOptions(args)
		if err == nil {
			err = guest.ServeVM(options)
		}
		fmt.Fprintln(os.Stderr, "init:", err)
		vmboot.Halt()
		return 1
	}
}
