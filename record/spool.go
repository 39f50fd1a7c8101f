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

// magic opens the file. Its digit is the format's version.
const magic = "holdco-record 1\n"

// spool is a file of entries, each after its length.
type spool struct {
	path string
	file *os.File
	size int64
}

// openSpool passes each entry to accept, and cuts the file at the first that is torn or refused. It reports whether
// there was one. A file that exists is opened without taking any room on the disk.
func openSpool(path string, accept func([]byte) bool) (_ *spool, cut bool, err error) {
	s := &spool{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, false, s.replace(nil)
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
	s.size = int64(len(data) - len(rest))
	if err := os.Truncate(path, s.size); err != nil {
		return nil, false, err
	}
	s.file, err = os.OpenFile(path, os.O_WRONLY, 0)
	return s, len(rest) > 0, err
}

// replace makes entries the file's whole content, all at once.
func (s *spool) replace(entries [][]byte) error {
	data := []byte(magic)
	for _, entry := range entries {
		data = protowire.AppendBytes(data, entry)
	}
	pending, err := renameio.NewPendingFile(s.path, renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // What it leaves is never read.
	// It is opened before it takes the name, so that any failure leaves the old file in use.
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
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.size = file, int64(len(data))
	return nil
}

// append writes at the end of the last whole entry, and so over what a failed write left.
func (s *spool) append(entry []byte) error {
	n, err := s.file.WriteAt(protowire.AppendBytes(nil, entry), s.size)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = s.path // The file was opened under another name.
	} else if err == nil {
		s.size += int64(n)
	}
	return err
}

func (s *spool) sync() error  { return s.file.Sync() }
func (s *spool) close() error { return s.file.Close() }
