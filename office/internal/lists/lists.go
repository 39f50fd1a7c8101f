// Package lists has the few functions on slices that the standard library lacks. The office's packages use it on servers, on hosts
// and in the holdco command. No function changes the slice that it is given, and an empty result is nil.
package lists

import "slices"

// Map returns the result of convert for each item, in order.
func Map[T, U any](items []T, convert func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// Filter returns the items that match, in order.
func Filter[T any](items []T, match func(T) bool) (matching []T) {
	for _, item := range items {
		if match(item) {
			matching = append(matching, item)
		}
	}
	return matching
}

// Find returns the first item that matches, or the zero value if none does.
func Find[T any](items []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return found
}

// Sum adds up a count over all items.
func Sum[T any, N int64 | uint64 | float64](items []T, count func(T) N) (sum N) {
	for _, item := range items {
		sum += count(item)
	}
	return sum
}
