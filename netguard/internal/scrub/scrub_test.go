package scrub

import (
	"io"
	"strings"
	"testing"
)

func TestASecretIsHiddenWhereverAStreamIsDivided(t *testing.T) {
	const secret, text = "abab-made-up", "ababab-made-up, abab-made-upabab-made-up, abab-made"
	want := strings.ReplaceAll(text, secret, strings.Repeat("*", len(secret)))
	if got := String(text, []string{"ab", secret}); got != want {
		t.Errorf("got %s", got)
	}
	for i := range len(text) {
		for j := i; j < len(text); j++ {
			in := io.MultiReader(strings.NewReader(text[:i]), strings.NewReader(text[i:j]), strings.NewReader(text[j:]))
			got, err := io.ReadAll(Reader(in, []string{secret}))
			if err != nil || len(got) != len(text) {
				t.Fatalf("divided at %d and %d: got %s and %v", i, j, got, err)
			}
			for at := range got {
				// Only the first few bytes of a secret may be left unmasked.
				early := want[at] == '*' && strings.Contains(text[max(0, at-maxExposedBytes+1):min(len(text), at+len(secret))], secret)
				if got[at] != want[at] && (!early || got[at] != text[at]) {
					t.Fatalf("divided at %d and %d: got %s", i, j, got)
				}
			}
		}
	}
}
