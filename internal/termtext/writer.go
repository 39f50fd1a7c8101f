package termtext

import (
	"io"
	"unicode/utf8"
)

// Writer applies Block to a stream. Its output does not depend on how the stream is cut into writes.
type Writer struct {
	w    io.Writer
	held []byte // held is an incomplete character, or a carriage return that a line feed may follow.
}

// NewWriter returns a Writer that writes to w. Call Flush at the end.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (w *Writer) Write(p []byte) (int, error) {
	text := string(w.held) + string(p)
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if text[i:] == "\r" || !utf8.FullRuneInString(text[i:]) {
			end = i
		}
	}
	w.held = []byte(text[end:])
	if _, err := io.WriteString(w.w, Block(text[:end])); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes what was held back.
func (w *Writer) Flush() error {
	_, err := io.WriteString(w.w, Block(string(w.held)))
	w.held = nil
	return err
}
