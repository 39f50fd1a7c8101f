// Package pattern limits the cost of the regular expressions and globs that users write. Servers, hosts and the holdco command
// share it. Each pattern has a size, which is known without compiling it. Compiling costs about that size, and matching costs at
// most that size for each byte of the text.
package pattern

import "errors"

const (
	// MaxSize is the largest size of one pattern. A character counts as 1, times the number of repeats in a count such as {100}.
	MaxSize = 10_000
	// MaxWork bounds the matching for one decision, as the sum of each pattern's size times its text's length.
	MaxWork = 1 << 29
)

// ErrTooMuchWork means that a match was not tried, because it would go over MaxWork.
var ErrTooMuchWork = errors.New("the text is too long to match against so many or such large patterns")

// Work counts the cost of the matching for one decision. The zero value is ready to use.
type Work struct{ done int64 }

// Add counts a match that is about to be tried, or returns ErrTooMuchWork.
func (w *Work) Add(size int, text string) error {
	w.done += int64(min(size, MaxWork+1)) * int64(len(text)+1)
	if w.done > MaxWork {
		return ErrTooMuchWork
	}
	return nil
}
