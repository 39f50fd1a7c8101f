// Package pattern holds the regular expressions and globs that users write to stated limits. Each has a size, which is
// known without compiling it. Compiling costs about its size, and matching at most its size for each byte of the text.
package pattern

import "errors"

const (
	// MaxSize is the largest that one pattern may be. A character counts as 1, and what a pattern repeats as often as it
	// may be repeated.
	MaxSize = 10_000
	// MaxWork bounds the matching for one decision, as the sum of each pattern's size times its text's length.
	MaxWork = 1 << 29
)

// ErrTooMuchWork means that a match was not tried.
var ErrTooMuchWork = errors.New("the text is too long to match against so many or such large patterns")

// Work counts the matching that one decision has taken. The zero value is ready.
type Work struct{ done int64 }

// Add counts a match that is about to be tried, or returns ErrTooMuchWork.
func (w *Work) Add(size int, text string) error {
	w.done += int64(min(size, MaxWork+1)) * int64(len(text)+1)
	if w.done > MaxWork {
		return ErrTooMuchWork
	}
	return nil
}
