// Package backlog buffers the part of a stream that its receiver has not acknowledged, so that a broken connection loses
// and repeats nothing. Both ends of a job use it: init inside a sandbox, and the API client on a user's machine. Bytes are
// addressed by their offset from the stream's start. The package does no I/O.
package backlog

import (
	"context"
	"errors"
	"io"
	"sync"
)

const (
	// Input and Output are how many bytes of a command's input and output may be unacknowledged. Both ends must use the same limits.
	Input, Output = 256 << 10, 1 << 20
	// maxPiece is the most bytes that one call of Next returns.
	maxPiece = 32 << 10
	// maxPieces bounds the number of buffered pieces, and so the memory of a stream whose Tag changes at every write.
	maxPieces = 4096
)

// ErrOutOfStep means that the other end named an offset outside the window, or sent more than the limit allows.
var ErrOutOfStep = errors.New("the two ends of a stream disagree on how much has been sent")

// Tag keeps apart the streams that share a backlog, such as a command's output and its errors.
type Tag byte

type piece struct {
	tag  Tag
	data []byte
}

// Backlog is a sliding window over a stream. It is safe for concurrent use.
type Backlog struct {
	limit uint64

	mu         sync.Mutex
	pieces     []piece
	start, end uint64
	closed     bool
	changed    chan struct{}
}

// New returns a Backlog that holds up to limit bytes.
func New(limit uint64) *Backlog { return &Backlog{limit: limit, changed: make(chan struct{})} }

// await calls ready under the lock until it returns true.
func (b *Backlog) await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		b.mu.Lock()
		done, changed := ready(), b.changed
		b.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (b *Backlog) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// add appends as much of p as fits in one piece of the buffer, and returns the rest of p.
func (b *Backlog) add(tag Tag, p []byte) []byte {
	if n := len(b.pieces); n == 0 || b.pieces[n-1].tag != tag || len(b.pieces[n-1].data) == maxPiece {
		b.pieces = append(b.pieces, piece{tag: tag})
	}
	last := &b.pieces[len(b.pieces)-1]
	n := min(len(p), maxPiece-len(last.data), int(b.limit-(b.end-b.start)))
	last.data = append(last.data, p[:n]...)
	b.end += uint64(n)
	b.wake()
	return p[n:]
}

// Writer returns a writer that appends to a sender's backlog. A write blocks while the backlog is full, until ctx ends.
func (b *Backlog) Writer(ctx context.Context, tag Tag) io.Writer { return writer{b, ctx, tag} }

type writer struct {
	*Backlog
	ctx context.Context
	tag Tag
}

func (w writer) Write(p []byte) (int, error) {
	rest := p
	err := w.await(w.ctx, func() bool {
		for len(rest) > 0 && w.end-w.start < w.limit && len(w.pieces) < maxPieces {
			rest = w.add(w.tag, rest)
		}
		return len(rest) == 0
	})
	return len(p) - len(rest), err
}

// Insert adds received bytes to a receiver's backlog, skipping any that it has seen. It never blocks, since a sender with
// the same limit can't overfill it.
func (b *Backlog) Insert(offset uint64, tag Tag, p []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offset > b.end {
		return ErrOutOfStep
	}
	p = p[min(b.end-offset, uint64(len(p))):]
	// The two ends may split the same bytes into different pieces, so the receiver allows twice as many.
	if len(p) > 0 && (b.closed || b.end-b.start+uint64(len(p)) > b.limit || len(b.pieces) > 2*maxPieces) {
		return ErrOutOfStep
	}
	for len(p) > 0 {
		p = b.add(tag, p)
	}
	return nil
}

// Close marks the end of the stream.
func (b *Backlog) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.wake()
}

// Next waits for bytes at offset, and returns some of them. The caller must not change data. Next returns io.EOF at the stream's end.
func (b *Backlog) Next(ctx context.Context, offset uint64) (tag Tag, data []byte, err error) {
	ended := b.await(ctx, func() bool {
		switch {
		case offset < b.start || offset > b.end:
			err = ErrOutOfStep
		case offset == b.end && b.closed:
			err = io.EOF
		case offset == b.end:
			return false
		default:
			i, skip := 0, offset-b.start
			for ; skip >= uint64(len(b.pieces[i].data)); i++ {
				skip -= uint64(len(b.pieces[i].data))
			}
			tag, data = b.pieces[i].tag, b.pieces[i].data[skip:]
		}
		return true
	})
	if ended != nil {
		return 0, nil, ended
	}
	return tag, data, err
}

// Release discards the bytes before offset.
func (b *Backlog) Release(offset uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offset > b.end {
		return ErrOutOfStep
	}
	for b.start < offset {
		first := &b.pieces[0]
		n := min(offset-b.start, uint64(len(first.data)))
		b.start, first.data = b.start+n, first.data[n:]
		if len(first.data) == 0 {
			first.data, b.pieces = nil, b.pieces[1:]
		}
	}
	b.wake()
	return nil
}

// Span returns the offset of the first byte that is held, and the offset just after the last.
func (b *Backlog) Span() (start, end uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.start, b.end
}

// Confirm acknowledges a receiver's progress to the sender. Each time that Release frees more bytes, it calls tell with the new
// offset. told is the offset that the sender already knows of. Confirm returns when tell fails or ctx ends.
func (b *Backlog) Confirm(ctx context.Context, told uint64, tell func(released uint64) error) {
	for b.await(ctx, func() bool {
		grew := b.start > told
		told = b.start
		return grew
	}) == nil && tell(told) == nil {
	}
}
