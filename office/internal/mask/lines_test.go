package mask

import (
	"math/rand/v2"
	"strings"
	"testing"

	"holdco/internal/lazyre"
)

func TestAQuickTestPassesEveryTextThatItsMaskMatches(t *testing.T) {
	pieces := []string{" ", " ", "\n", ":", ".", "1", "04", "15:21", ":29", "2027-01-04", "T", "M", "R", "m", "s", "ms", "Jan", "Mon Jan  4 15:21 2027", "/", "04/Jan/2027",
		"3 hours ago", "1234abc", "f", "commit ", "..", "0.5"}
	for name, c := range map[string]struct {
		mask     lazyre.Regexp
		mayMatch func(string) bool
	}{"dates": {dateAndTime, hasClock}, "times": {timeInOutput, hasTime}, "ids": {officeID, hasOfficeID}, "hex": {hexWord, hasHexRun}, "commits": {commitInOutput, hasHexRun}} {
		random, matched := rand.New(rand.NewPCG(1, 2)), 0
		for range 5000 {
			var text strings.Builder
			for range random.IntN(8) {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			want := c.mask().ReplaceAllString(text.String(), "#")
			if want != text.String() {
				matched++
			}
			if got := replace(text.String(), c.mayMatch, c.mask(), "#"); got != want {
				t.Fatalf("%s: %q gives %q, want %q", name, text.String(), got, want)
			}
		}
		if matched < 20 {
			t.Errorf("%s: only %d texts match", name, matched)
		}
	}
}
