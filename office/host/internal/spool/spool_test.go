package spool

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"
)

// fillsAfter is a writer that acts as a disk which is full after the given number of writes.
type fillsAfter int

func (left *fillsAfter) Write(p []byte) (int, error) {
	if *left == 0 {
		return 0, syscall.ENOSPC
	}
	*left--
	return len(p), nil
}

func writeWords(w io.Writer) error {
	for _, word := range []string{"one ", "two ", "three"} {
		if _, err := io.WriteString(w, word); err != nil {
			return err
		}
	}
	return nil
}

func TestASpoolIsWholeWheneverItsDiskFills(t *testing.T) {
	for room := range fillsAfter(4) {
		file, err := fill(&room, 100, writeWords)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(file); string(got) != "one two three" || errors.Join(err, file.Close()) != nil || inMemory.Load() != 0 {
			t.Errorf("it holds %q (%v), and %d bytes stay counted", got, err, inMemory.Load())
		}
	}
}

func TestASpoolHasLimits(t *testing.T) {
	if _, err := Copy(bytes.NewReader(make([]byte, 11)), 10); !errors.Is(err, ErrTooLarge) {
		t.Errorf("too much gave %v", err)
	}
	inMemory.Store(maxInMemory - 5)
	defer inMemory.Store(0)
	if _, err := fill(new(fillsAfter(1)), 100, writeWords); err == nil || inMemory.Load() != maxInMemory-5 {
		t.Errorf("with neither disk nor memory it gave %v, and %d bytes are counted", err, inMemory.Load())
	}
}
