package record

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protowire"
)

// magic is the first line of a host's file. Its digit is the format's version.
const magic = "holdco-record 1\n"

// logFile is the file in which a host keeps its encoded events. Each entry is preceded by its length.
type logFile struct {
	path string
	file *os.File
	size int64
}

// openLogFile calls accept with each entry, and truncates the file at the first entry that is incomplete or refused.
// Opening a file that exists needs no free space on the disk.
func openLogFile(path string, accept func([]byte) bool) (_ *logFile, truncated bool, err error) {
	f := &logFile{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, false, f.replace(nil)
	}
	if err != nil {
		return nil, false, err
	}
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok {
		return nil, false, fmt.Errorf("%s is not in a format that this version of holdco reads; upgrade holdco", path)
	}
	for {
		entry, n := protowire.ConsumeBytes(rest)
		if n < 0 || !accept(entry) {
			break
		}
		rest = rest[n:]
	}
	f.size = int64(len(data) - len(rest))
	if err := os.Truncate(path, f.size); err != nil {
		return nil, false, err
	}
	f.file, err = os.OpenFile(path, os.O_WRONLY, 0)
	return f, len(rest) > 0, err
}

// replace atomically replaces the file's content with entries.
func (f *logFile) replace(entries [][]byte) error {
	data := []byte(magic)
	for _, entry := range entries {
		data = protowire.AppendBytes(data, entry)
	}
	pending, err := renameio.NewPendingFile(f.path, renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // A temporary file that is left behind is never read.
	// The new file is opened before it is renamed, so that any failure leaves the old file in use.
	file, err := os.OpenFile(pending.Name(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = pending.Write(data); err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err != nil {
		file.Close()
		return err
	}
	if f.file != nil {
		f.file.Close()
	}
	f.file, f.size = file, int64(len(data))
	return nil
}

// append writes after the last complete entry, and so overwrites whatever a failed write left there.
func (f *logFile) append(entry []byte) error {
	n, err := f.file.WriteAt(protowire.AppendBytes(nil, entry), f.size)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = f.path // The error would otherwise give the temporary name under which replace opened the file.
	} else if err == nil {
		f.size += int64(n)
	}
	return err
}

func (f *logFile) sync() error  { return f.file.Sync() }
func (f *logFile) close() error { return f.file.Close() }
