package termtext

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestWhatIsEscaped(t *testing.T) {
	for _, c := range []struct{ in, line, block string }{
		{"plain 'é' 日本 \\n", "plain 'é' 日本 \\n", ""},
		{"👩\u200d💻 می\u200cخواهم \ufffd", "👩\u200d💻 می\u200cخواهم \ufffd", ""},
		{"\x1b[2J\x1b]0;title\a", `\x1b[2J\x1b]0;title\a`, ""},
		{"\u009b2J \x9b \x7f\b\x00", `\u009b2J \x9b \x7f\b\x00`, ""},
		{"\u202eevil \u200b \u2028 \U000e0041", `\u202eevil \u200b \u2028 \U000e0041`, ""},
		{"safe\rforged", `safe\rforged`, ""},
		{"a\tb\r\nc\n", `a\tb\r\nc\n`, "a\tb\nc\n"},
	} {
		if c.block == "" {
			c.block = c.line
		}
		if line, block := Line(c.in), Block(c.in); line != c.line || block != c.block {
			t.Errorf("%q gives %q and %q, want %q and %q", c.in, line, block, c.line, c.block)
		}
	}
}

func TestRandomText(t *testing.T) {
	const obeyed = "\x00\a\b\r\x1b\x7f\u0085\u009b\u202e\u2066\U000e0041"
	pieces := append(strings.Split(obeyed+"a\"\\\n\té日😀", ""), "\r\n", "\xff", "\xe2\x80", "\xc2", "\x9b")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var text string
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		if line := Line(text); !utf8.ValidString(line) || strings.ContainsAny(line, obeyed+"\n\t") || Line(line) != line {
			t.Fatalf("Line(%q) = %q", text, line)
		}

		var streamed strings.Builder
		w := NewWriter(&streamed)
		for rest := text; rest != ""; {
			n := 1 + random.IntN(min(4, len(rest)))
			fmt.Fprint(w, rest[:n])
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil || streamed.String() != Block(text) || strings.ContainsAny(streamed.String(), obeyed) {
			t.Fatalf("%q is streamed as %q, and its Block is %q: %v", text, &streamed, Block(text), err)
		}

		text = strings.ToValidUTF8(text, "?")
		document, err := json.Marshal(text)
		var got string
		if document = JSON(document); err != nil || json.Unmarshal(document, &got) != nil || got != text || strings.ContainsAny(string(document), obeyed) {
			t.Fatalf("%q has the JSON %q", text, document)
		}
	}
}
