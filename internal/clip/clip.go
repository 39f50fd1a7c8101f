// Package clip keeps the start and the end of output that may be of any length. It never refuses a write,
// so the program that writes is not disturbed.
package clip

import (
	"fmt"
	"strings"
)

// Buffer is an io.Writer for one goroutine.
type Buffer struct {
	limit      int
	head, tail []byte
	total      int64
}

// New returns a Buffer that keeps limit bytes.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

func (b *Buffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	first := min(len(p), b.limit/2-len(b.head))
	b.head, b.tail = append(b.head, p[:first]...), append(b.tail, p[first:]...)
	if len(b.tail) > 2*b.limit {
		b.tail = append(b.tail[:0], b.end()...)
	}
	return len(p), nil
}

func (b *Buffer) end() []byte { return b.tail[max(0, len(b.tail)-(b.limit-b.limit/2)):] }

// Omitted is the number of bytes that were not kept.
func (b *Buffer) Omitted() int64 { return max(0, b.total-int64(b.limit)) }

// String is valid UTF-8, with a line in place of what was omitted.
func (b *Buffer) String() string {
	gap := ""
	if b.Omitted() > 0 {
		gap = fmt.Sprintf("\n[%d bytes omitted]\n", b.Omitted())
	}
	return strings.ToValidUTF8(string(b.head)+gap+string(b.end()), "\uFFFD")
}
