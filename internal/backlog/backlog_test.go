package backlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

// A sender's backlog feeds a receiver's backlog. The sender keeps resending from the last acknowledged offset, as after a reconnect.
func TestStreamSurvivesRepeats(t *testing.T) {
	const limit = 3*maxPiece + 1
	random := rand.New(rand.NewPCG(1, 2))
	var want, got [2][]byte
	var writes []piece
	for range 300 {
		p := piece{Tag(random.IntN(2)), make([]byte, random.IntN(1<<random.IntN(18)))}
		for i := range p.data {
			p.data[i] = byte(random.Uint32())
		}
		writes, want[p.tag] = append(writes, p), append(want[p.tag], p.data...)
	}
	near, far := New(limit), New(limit)
	go func() {
		defer near.Close()
		for _, p := range writes {
			_, _ = near.Writer(t.Context(), p.tag).Write(p.data)
		}
	}()
	for sent := uint64(0); ; {
		tag, data, err := near.Next(t.Context(), sent)
		if err == nil {
			err = far.Insert(sent, tag, data)
		} else if errors.Is(err, io.EOF) {
			break
		}
		read, end := far.Span()
		if err == nil && random.IntN(3) == 0 {
			sent = read
			continue
		}
		for err == nil && read < end {
			tag, data, err = far.Next(t.Context(), read)
			got[tag], read = append(got[tag], data...), read+uint64(len(data))
		}
		sent = end
		if errors.Join(err, far.Release(end), near.Release(end)) != nil {
			t.Fatal("at", end, err)
		}
	}
	if !bytes.Equal(got[0], want[0]) || !bytes.Equal(got[1], want[1]) {
		t.Error("the streams differ")
	}
}

func TestWriterWaitsWhenFull(t *testing.T) {
	b := New(4)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _, _ = b.Next(ctx, 0)
		cancel()
	}()
	if n, err := b.Writer(ctx, 0).Write([]byte("123456")); n != 4 || !errors.Is(err, context.Canceled) {
		t.Errorf("wrote %d, and %v", n, err)
	}
}
