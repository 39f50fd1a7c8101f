package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
)

// These commands of holdco-guest move files. Init could open a file itself, but a symbolic link that a command had planted
// could then lead anywhere that init may go, such as into init's own memory.
const (
	// ReadCommand takes a path, and writes the file to its output.
	ReadCommand = "read-file"
	// WriteCommand takes a path and an octal mode, and fills the file from its input.
	WriteCommand = "write-file"
	// PackCommand takes a path, and writes that file or folder to its output in the format of package filetree.
	PackCommand = "pack"
	// UnpackCommand takes a path and a name, and unpacks its input there with package filetree.
	UnpackCommand = "unpack"
)

// Exit statuses of ReadCommand and WriteCommand, for the failures that callers tell apart.
const (
	StatusNotExist   = 3
	StatusPermission = 4
	StatusNotRegular = 5
)

var (
	// ErrTooLarge means that a file is larger than the caller's limit.
	ErrTooLarge = errors.New("the file is too large")
	// ErrNotRegular means that a path names a folder, a pipe or a device.
	ErrNotRegular = errors.New("not a regular file")

	fileErrors = map[int]error{StatusNotExist: fs.ErrNotExist, StatusPermission: fs.ErrPermission, StatusNotRegular: ErrNotRegular}
)

// ReadFile copies a regular file to w, with the normal user's rights. A relative path starts at
// Workspace. Its errors match fs.ErrNotExist, fs.ErrPermission, ErrNotRegular or ErrTooLarge where one
// applies; w never gets more than limit bytes.
func (c *Client) ReadFile(ctx context.Context, path string, limit int64, w io.Writer) error {
	out := &LimitedWriter{W: w, Left: limit, Full: fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)}
	return c.fileCommand(ctx, "read", path, Command{Args: []string{GuestBinary, ReadCommand, path}, Stdout: out})
}

// WriteFile creates a file and its parent folders as the normal user. The file appears whole or not at all.
func (c *Client) WriteFile(ctx context.Context, path string, mode fs.FileMode, r io.Reader) error {
	args := []string{GuestBinary, WriteCommand, path, strconv.FormatUint(uint64(mode.Perm()), 8)}
	return c.fileCommand(ctx, "write", path, Command{Args: args, Stdin: r})
}

func (c *Client) fileCommand(ctx context.Context, op, path string, cmd Command) error {
	cmd.Helper, cmd.Stderr = true, &LimitedWriter{W: io.Discard, Left: maxPayload, Full: ErrProtocol}
	err := c.RunChecked(ctx, cmd)
	if err == nil {
		return nil
	}
	if exit, ok := errors.AsType[*ExitError](err); ok && fileErrors[exit.Status] != nil {
		err = fileErrors[exit.Status]
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// LimitedWriter bounds a guest's output. It passes up to Left bytes to W, and fails a write beyond that with the error Full.
type LimitedWriter struct {
	W    io.Writer
	Left int64
	Full error
}

func (l *LimitedWriter) Write(p []byte) (int, error) {
	if int64(len(p)) > l.Left {
		return 0, l.Full
	}
	l.Left -= int64(len(p))
	return l.W.Write(p)
}
