package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/filetree"
)

// ReadMain implements channel.ReadCommand. Like the other commands in this file, it runs in a process of its own, not in init.
func ReadMain(args []string) int {
	if len(args) != 1 {
		return fileStatus(errors.New("usage: " + channel.ReadCommand + " PATH"))
	}
	return fileStatus(readFile(args[0], os.Stdout))
}

// WriteMain implements channel.WriteCommand.
func WriteMain(args []string) int {
	if len(args) != 2 {
		return fileStatus(errors.New("usage: " + channel.WriteCommand + " PATH MODE"))
	}
	mode, err := strconv.ParseUint(args[1], 8, 9)
	if err != nil {
		return fileStatus(fmt.Errorf("%q is not a mode; give one in octal, like 644", args[1]))
	}
	return fileStatus(writeFile(args[0], fs.FileMode(mode), os.Stdin))
}

func readFile(path string, w io.Writer) error {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return channel.ErrNotRegular
	}
	_, err = io.Copy(w, f)
	return err
}

func writeFile(path string, mode fs.FileMode, r io.Reader) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return channel.ErrNotRegular
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The file has no name while it fills, so a write that is killed leaves nothing.
	f, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return writeNamed(path, mode, r)
	} else if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, r); err != nil {
		return err
	}
	if err := f.Chmod(mode); err != nil {
		return err
	}
	next := filepath.Join(dir, fmt.Sprintf(".holdco-%d", os.Getpid()))
	if err := unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.AT_FDCWD, next, unix.AT_SYMLINK_FOLLOW); err != nil {
		return &fs.PathError{Op: "link", Path: next, Err: err}
	}
	if err := os.Rename(next, path); err != nil {
		return errors.Join(err, os.Remove(next))
	}
	return nil
}

// writeNamed is the fallback of writeFile, for a file system that lacks O_TMPFILE.
func writeNamed(path string, mode fs.FileMode, r io.Reader) error {
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, r); err == nil {
		err = f.CloseAtomicallyReplace()
	}
	return errors.Join(err, f.Cleanup())
}

// fileStatus prints err, and returns the exit status that stands for it.
func fileStatus(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		return channel.StatusNotExist
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS):
		return channel.StatusPermission
	case errors.Is(err, channel.ErrNotRegular), errors.Is(err, unix.ENXIO):
		return channel.StatusNotRegular
	}
	return 1
}

// PackMain implements channel.PackCommand.
func PackMain(args []string) int {
	if len(args) != 1 {
		return fileStatus(errors.New("usage: " + channel.PackCommand + " PATH"))
	}
	out := bufio.NewWriterSize(os.Stdout, 32<<10)
	err := filetree.Pack(out, args[0], func(name, why string) { fmt.Fprintf(os.Stderr, "%.200q is left out: %s\n", name, why) })
	if err == nil {
		err = out.Flush()
	}
	return fileStatus(err)
}

// UnpackMain implements channel.UnpackCommand. Only the size of the sandbox's disk limits it.
func UnpackMain(args []string) int {
	if len(args) != 2 {
		return fileStatus(errors.New("usage: " + channel.UnpackCommand + " PATH NAME"))
	}
	options := filetree.Options{MaxBytes: math.MaxInt64, AnyLinks: true, Replaced: func(path string) { fmt.Fprintf(os.Stderr, "%.200q is replaced\n", path) }}
	return fileStatus(filetree.Unpack(bufio.NewReaderSize(os.Stdin, 32<<10), args[0], args[1], options))
}
