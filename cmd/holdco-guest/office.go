package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/guest/harness"
	"holdco/office/guest/toolclient"
	"holdco/office/guestcmd"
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

// serveHarness runs a worker's turns inside its sandbox. The first turn says which harness runs all of them.
func serveHarness(ctx context.Context) error {
	var read bytes.Buffer
	var first struct{ Harness string }
	// Read the first turn to learn its harness. If it can't be decoded, Serve below reads the same bytes and reports the error.
	err := json.NewDecoder(io.TeeReader(io.LimitReader(os.Stdin, guestcmd.MaxTurn), &read)).Decode(&first)
	if err == nil && cmp.Or(first.Harness, models.Builtin) == models.Builtin {
		return becomeBuiltin(&read)
	}
	return harness.NewWorker().Serve(ctx, io.MultiReader(&read, os.Stdin), os.Stdout)
}

// becomeBuiltin replaces this process with holdco-builtin, and returns only if it fails. read holds what was already taken
// from standard input, and is passed on in a memory file, since a sandbox's disk may be full or read-only. Starting a child
// instead would keep this process in memory, and would be subject to the exec rules.
func becomeBuiltin(read *bytes.Buffer) error {
	fd, err := unix.MemfdCreate("turn", 0)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "turn")
	defer file.Close()
	if _, err := read.WriteTo(file); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return execBuiltin(strconv.Itoa(fd))
}

// becomeJudge implements guestcmd.Judge, by replacing this process with holdco-builtin.
func becomeJudge([]string) int {
	fmt.Fprintln(os.Stderr, execBuiltin(guestcmd.Judge))
	return 1
}

// execBuiltin returns only if it fails.
func execBuiltin(arg string) error {
	err := unix.Exec(channel.BuiltinBinary, []string{channel.BuiltinBinary, arg}, os.Environ())
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("this sandbox's host lacks holdco-builtin; put it beside holdco there, and restart the agent")
	}
	return fmt.Errorf("starting %s: %w", channel.BuiltinBinary, err)
}
