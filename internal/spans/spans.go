// Package spans writes a list of numbers with consecutive numbers shortened to a range, as in "1-40,43". Hosts use it to record
// which messages a model request held, and servers read those lists. 0 marks a missing number, and is never part of a range.
package spans

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// maxNumbers limits the length of Parse's result. No real list is longer, since a model request holds at most this many JSON values.
const maxNumbers = 1_000_000

// Format writes numbers as a list, keeping their order.
func Format(numbers []int) string {
	var list []string
	for i := 0; i < len(numbers); i++ {
		first := i
		for i+1 < len(numbers) && numbers[i] != 0 && numbers[i+1] == numbers[i]+1 {
			i++
		}
		if i == first {
			list = append(list, fmt.Sprint(numbers[i]))
		} else {
			list = append(list, fmt.Sprintf("%d-%d", numbers[first], numbers[i]))
		}
	}
	return strings.Join(list, ",")
}

// Parse is the inverse of Format. An item that it can't read, as at the end of a truncated list, gives a 0.
func Parse(list string) (numbers []int) {
	for first, last := range Ranges(list) {
		for n := first; n <= last; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// Ranges is like Parse, but yields only the first and the last number of each of a list's items.
func Ranges(list string) iter.Seq2[int, int] {
	return func(yield func(first, last int) bool) {
		left := maxNumbers
		for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
			from, to, isRun := strings.Cut(item, "-")
			if !isRun {
				to = from
			}
			first, errFirst := strconv.ParseInt(from, 10, 32)
			last, errLast := strconv.ParseInt(to, 10, 32)
			if errFirst != nil || errLast != nil {
				first, last = 0, 0
			}
			count := min(int(last-first+1), left)
			if count <= 0 {
				continue
			}
			if !yield(int(first), int(first)+count-1) {
				return
			}
			left -= count
		}
	}
}
