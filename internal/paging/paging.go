// Package paging sets the size of the pages that the API returns. It runs on servers.
package paging

import "cmp"

const (
	defaultLimit = 50
	maxLimit     = 500
)

// MaxBytes is the size at which a page of large items ends early, well below the limit on a gRPC message.
const MaxBytes = 8 << 20

// Limit returns the number of items on a page, given the number that a request asks for.
func Limit(asked uint32) int { return int(min(cmp.Or(asked, defaultLimit), maxLimit)) }

// Cut returns the page of all that starts at offset.
func Cut[T any](all []T, offset, limit uint32) []T {
	all = all[min(int(offset), len(all)):]
	return all[:min(Limit(limit), len(all))]
}
