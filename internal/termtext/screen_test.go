package termtext_test

import (
	"strings"
	"testing"

	"holdco/internal/termtext"
)

func TestScreen(t *testing.T) {
	const drawing = "\x1b[1;31m£ € é\x1b[0m\x1b(B\x1b7\a\r\n"
	for in, want := range map[string]string{
		drawing:                       drawing,
		"a\x1b]52;c;aGk=\ab":          "ab",
		"a\x1bP$q\"p\x1b\\b":          "ab",
		"a\x1b_unended\nb":            "ab",
		"\x1b]0;title\x1b[1m":         "\x1b[1m",
		"\x1b\x00]52;":                "\x00]52;",
		"\x1b\x1b]0;\a]52;":           "]52;",
		"\u009d52;\xc2\x1b]0;\a\x9d1": "52;\x9d1",
	} {
		var whole, bytewise strings.Builder
		_, _ = termtext.NewScreen(&whole).Write([]byte(in))
		screen := termtext.NewScreen(&bytewise)
		for i := range len(in) {
			_, _ = screen.Write([]byte{in[i]})
		}
		if whole.String() != want || bytewise.String() != want {
			t.Errorf("%q gave %q and %q, want %q", in, &whole, &bytewise, want)
		}
	}
}
