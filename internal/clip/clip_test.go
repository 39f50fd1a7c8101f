package clip

import (
	"slices"
	"testing"
)

func TestKeepsBothEndsHoweverTheWritesFall(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "",
		"abcde":                      "abcde",
		"aébc":                       "aébc",
		"abcdef":                     "ab\n[1 bytes omitted]\ndef",
		"abcdefghijklmnopqrstuvwxyz": "ab\n[21 bytes omitted]\nxyz",
		"aé-----z":                   "a\uFFFD\n[4 bytes omitted]\n--z",
	} {
		for size := 1; size < 30; size++ {
			b := New(5)
			for part := range slices.Chunk([]byte(text), size) {
				if n, err := b.Write(part); n != len(part) || err != nil {
					t.Fatal(n, err)
				}
			}
			if b.String() != want {
				t.Errorf("%q in writes of %d is %q, want %q", text, size, b, want)
			}
		}
	}
}
