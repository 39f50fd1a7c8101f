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
	"strconv"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/guest/harness"
	"holdco/office/guestcmd"
)

// serveHarness implements guestcmd.Harness. The first turn says which program plays them all.
func serveHarness(ctx context.Context) error {
	var read bytes.Buffer
	var first struct{ Harness string }
	// Serve reports input that is no turn.
	err := json.NewDecoder(io.TeeReader(io.LimitReader(os.Stdin, guestcmd.MaxTurn), &read)).Decode(&first)
	if err == nil && cmp.Or(first.Harness, models.Builtin) == models.Builtin {
		return becomeBuiltin(&read)
	}
	return harness.NewWorker().Serve(ctx, io.MultiReader(&read, os.Stdin), os.Stdout)
}

// becomeBuiltin replaces this process with holdco-builtin, and returns only if it fails. read is what has been taken from
// standard input. It goes along in a file in memory, since a sandbox's disk may be full or read-only. A child process
// would keep this one in memory, and the exec rules would decide it.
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
	err = unix.Exec(channel.BuiltinBinary, []string{channel.BuiltinBinary, strconv.Itoa(fd)}, os.Environ())
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("this sandbox's host lacks holdco-builtin; put it beside holdco there, and restart the agent")
	}
	return fmt.Errorf("starting %s: %w", channel.BuiltinBinary, err)
}
