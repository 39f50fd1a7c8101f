// Package spool runs on a host, and buffers large data such as git packs in a temporary file that has no name, so nothing is left
// when the process ends. While the temporary folder is short of space, it falls back to memory.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"holdco/internal/channel"
	"holdco/internal/diskroom"
)

const (
	// diskFloor is the disk space that spools leave free for other users of the same disk, such as the agent's data folder.
	diskFloor = 128 << 20
	// maxInMemory limits the memory of all of a process's spools together.
	maxInMemory = 512 << 20
)

var inMemory atomic.Int64

// ErrTooLarge means that more was written than the limit.
var ErrTooLarge = errors.New("the limit on its size is passed")

// File reads the spooled data. Closing it frees the data.
type File struct {
	*io.SectionReader
	io.Closer
}

// Fill spools the data that write writes. It returns ErrTooLarge if that is more than limit bytes.
func Fill(limit int64, write func(io.Writer) error) (*File, error) {
	return fill(&diskroom.Guard{Dir: os.TempDir(), Floor: diskFloor}, limit, write)
}

func fill(guard io.Writer, limit int64, write func(io.Writer) error) (*File, error) {
	s := &store{guard: guard}
	var err error
	if s.file, err = os.CreateTemp("", "holdco-spool-"); err == nil {
		err = os.Remove(s.file.Name())
	}
	if err == nil || diskroom.Full(err) {
		err = write(Limit(s, limit))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if s.file == nil {
		return &File{io.NewSectionReader(bytes.NewReader(s.memory), 0, s.size), s}, nil
	}
	return &File{io.NewSectionReader(s.file, 0, s.size), s}, nil
}

// store holds one spool's data: all of it in file or, if file is nil, all of it in memory.
type store struct {
	guard  io.Writer
	file   *os.File
	memory []byte
	size   int64
}

func (s *store) Write(p []byte) (int, error) {
	var err error
	if s.file != nil {
		if _, err = io.MultiWriter(s.guard, s.file).Write(p); diskroom.Full(err) {
			err = s.leaveDisk()
		}
	}
	if s.file == nil && err == nil {
		err = s.grow(int64(len(p)))
		copy(s.memory[s.size:], p)
	}
	if err != nil {
		return 0, err
	}
	s.size += int64(len(p))
	return len(p), nil
}

func (s *store) leaveDisk() error {
	if err := s.grow(s.size); err != nil {
		return err
	}
	_, err := s.file.ReadAt(s.memory, 0)
	s.file.Close()
	s.file = nil
	return err
}

func (s *store) grow(by int64) error {
	if inMemory.Add(by) > maxInMemory {
		inMemory.Add(-by)
		return fmt.Errorf("the host's temporary folder is full, and so is the memory that stands in for it; free some room in %s", os.TempDir())
	}
	s.memory = append(s.memory, make([]byte, by)...)
	return nil
}

func (s *store) Close() error {
	inMemory.Add(-int64(len(s.memory)))
	s.memory = nil
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// Copy spools the data from a reader, like Fill.
func Copy(r io.Reader, limit int64) (*File, error) {
	return Fill(limit, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Limit passes at most limit bytes to w. A write that would exceed that fails with ErrTooLarge.
func Limit(w io.Writer, limit int64) *channel.LimitedWriter {
	return &channel.LimitedWriter{W: w, Left: limit, Full: ErrTooLarge}
}
