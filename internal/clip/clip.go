// Package clip keeps the start and the end of output that may be of any length. It is used on hosts, inside sandboxes and in the
// holdco command. A write never fails, so the program that writes is not disturbed.
package clip

import (
	"fmt"
	"strings"
	"sync"
)

// Buffer is an io.Writer that drops the middle of what is written beyond its limit. It is safe for concurrent use.
type Buffer struct {
	limit int

	mu         sync.Mutex
	head, tail []byte
	total      int64
}

// New returns a Buffer that keeps limit bytes.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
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
func (b *Buffer) Omitted() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(0, b.total-int64(b.limit))
}

// String returns the kept output as valid UTF-8, with a line that says how many bytes were omitted.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	gap := ""
	if omitted := b.total - int64(b.limit); omitted > 0 {
		gap = fmt.Sprintf("\n[%d bytes omitted]\n", omitted)
	}
	return strings.ToValidUTF8(string(b.head)+gap+string(b.end()), "\uFFFD")
}
