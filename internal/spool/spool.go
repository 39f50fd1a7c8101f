// Package spool holds bytes that are too many for memory, in a file with no name. Nothing of it outlives
// the process.
package spool

import (
	"errors"
	"io"
	"os"
)

// ErrTooLarge means that more was written than the limit.
var ErrTooLarge = errors.New("the limit on its size is passed")

// File is what was written, until it is closed.
type File struct {
	*io.SectionReader
	io.Closer
}

// Fill returns what write wrote, or ErrTooLarge.
func Fill(limit int64, write func(io.Writer) error) (*File, error) {
	file, err := os.CreateTemp("", "holdco-spool-")
	if err != nil {
		return nil, err
	}
	out := &Limited{W: file, Left: limit}
	if err = os.Remove(file.Name()); err == nil {
		err = write(out)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &File{io.NewSectionReader(file, 0, limit-out.Left), file}, nil
}

// Copy is Fill from a reader.
func Copy(r io.Reader, limit int64) (*File, error) {
	return Fill(limit, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Limited fails a write that would pass its limit.
type Limited struct {
	W    io.Writer
	Left int64
}

func (l *Limited) Write(p []byte) (int, error) {
	if int64(len(p)) > l.Left {
		return 0, ErrTooLarge
	}
	l.Left -= int64(len(p))
	return l.W.Write(p)
}
