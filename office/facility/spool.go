package facility

import (
	"errors"
	"io"
	"os"
)

var errTooLarge = errors.New("the limit on its size is passed")

// spool holds bytes that are too many for memory, in a file with no name.
type spool struct {
	*io.SectionReader
	io.Closer
}

// fill returns what write wrote, or errTooLarge.
func fill(limit int64, write func(io.Writer) error) (*spool, error) {
	file, err := os.CreateTemp("", "holdco-git-")
	if err != nil {
		return nil, err
	}
	out := &limited{w: file, left: limit}
	if err = os.Remove(file.Name()); err == nil {
		err = write(out)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &spool{io.NewSectionReader(file, 0, limit-out.left), file}, nil
}

// limited fails a write that would pass its limit.
type limited struct {
	w    io.Writer
	left int64
}

func (l *limited) Write(p []byte) (int, error) {
	if int64(len(p)) > l.left {
		return 0, errTooLarge
	}
	l.left -= int64(len(p))
	return l.w.Write(p)
}

// head keeps the start of what it is given.
type head struct {
	data  []byte
	limit int
}

func (h *head) Write(p []byte) (int, error) {
	h.data = append(h.data, p[:min(len(p), h.limit-len(h.data))]...)
	return len(p), nil
}

func copyOf(r io.Reader, limit int64) (*spool, error) {
	return fill(limit, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}
