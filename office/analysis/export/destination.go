package export

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"time"
)

// WriteFolder exports a firm into root, which should be empty.
func WriteFolder(ctx context.Context, source *Source, root *os.Root) (*Index, error) {
	return write(ctx, source, folder{root})
}

// WriteTar exports a firm as a tar archive of regular files. After an error, what it has written is of no use.
func WriteTar(ctx context.Context, source *Source, w io.Writer) error {
	to := &archive{tar: tar.NewWriter(w), time: source.Time.Truncate(time.Second)}
	if _, err := write(ctx, source, to); err != nil {
		return err
	}
	return to.tar.Close()
}

const unknownSize = -1

// destination is where an export's files go.
type destination interface {
	// add creates a file, and calls fill to write its content. size is the content's length, or unknownSize.
	add(name string, size int64, fill func(io.Writer) error) error
}

type folder struct{ root *os.Root }

func (f folder) add(name string, _ int64, fill func(io.Writer) error) error {
	if err := f.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	if err := fill(w); err != nil {
		file.Close()
		return err
	}
	return errors.Join(w.Flush(), file.Close())
}

type archive struct {
	tar  *tar.Writer
	time time.Time
	// spool holds a file of unknown size until it is whole, since a tar header gives the size before the content.
	spool spool
}

func (a *archive) add(name string, size int64, fill func(io.Writer) error) error {
	if size == unknownSize {
		defer a.spool.reset()
		if err := fill(&a.spool); err != nil {
			return err
		}
		size, fill = a.spool.size, a.spool.copyTo
	}
	if err := a.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: a.time}); err != nil {
		return err
	}
	return fill(a.tar)
}

// maxSpoolMemory is how many bytes a spool holds in memory before it moves them to a temporary file.
const maxSpoolMemory = 4 << 20

// spool holds bytes to be copied later. The first of them are in file, if there is one, and the rest in memory.
type spool struct {
	file   *os.File
	memory bytes.Buffer
	size   int64
}

func (s *spool) Write(data []byte) (int, error) {
	if s.memory.Len() >= maxSpoolMemory {
		if err := s.moveToFile(); err != nil {
			return 0, err
		}
	}
	s.size += int64(len(data))
	return s.memory.Write(data)
}

func (s *spool) moveToFile() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "holdco-export-"); err != nil {
			return err
		}
		// The file has no name from here on, so a crash leaves nothing behind.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	_, err = s.memory.WriteTo(s.file)
	return err
}

func (s *spool) copyTo(w io.Writer) error {
	if s.file != nil {
		if _, err := io.Copy(w, io.NewSectionReader(s.file, 0, s.size)); err != nil {
			return err
		}
	}
	_, err := s.memory.WriteTo(w)
	return err
}

func (s *spool) reset() {
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.size = nil, 0
	s.memory.Reset()
}
