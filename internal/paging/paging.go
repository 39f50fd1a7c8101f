// Package paging holds the sizes of the API's pages.
package paging

import "cmp"

const (
	defaultLimit = 50
	maxLimit     = 500
)

// MaxBytes ends a page of large items early, well within the limit on a message.
const MaxBytes = 8 << 20

// Limit is the size of the page that a request gets.
func Limit(asked uint32) int { return int(min(cmp.Or(asked, defaultLimit), maxLimit)) }

// Cut returns one page of all.
func Cut[T any](all []T, offset, limit uint32) []T {
	all = all[min(int(offset), len(all)):]
	return all[:min(Limit(limit), len(all))]
}
