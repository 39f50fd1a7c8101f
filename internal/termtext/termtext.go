// Package termtext makes text from users and workers safe to print. It is used by the holdco command, by servers and by hosts.
// Characters that a terminal would obey, or that would hide or reorder other text, are written as escapes such as \x1b. They are
// not dropped, because a reader should see that a worker sent them.
package termtext

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line escapes s, including its line ends, so that s can't be mistaken for several lines of output.
func Line(s string) string { return escape(s, "") }

// Block is like Line for text of several lines: it keeps line ends and tabs.
func Block(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func escape(s, keep string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case needsEscape(r) && !strings.ContainsRune(keep, r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// JSON escapes the same unsafe characters as Line in a JSON document, without changing the document's value. encoding/json escapes
// only the controls below U+0020, and terminals act on other characters too.
func JSON(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r < ' ' || !needsEscape(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func needsEscape(r rune) bool {
	// The two zero-width joiners are not escaped, because Persian, Indic scripts and emoji need them.
	const nonJoiner, joiner = 0x200c, 0x200d
	return r != nonJoiner && r != joiner && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Writer applies Block to a stream. Its output does not depend on how the stream is cut into writes.
type Writer struct {
	w    io.Writer
	held []byte // held is an incomplete character, or a carriage return that a line feed may follow.
}

// NewWriter returns a Writer that writes to w. Call Flush at the end.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (w *Writer) Write(p []byte) (int, error) {
	text := string(w.held) + string(p)
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if text[i:] == "\r" || !utf8.FullRuneInString(text[i:]) {
			end = i
		}
	}
	w.held = []byte(text[end:])
	if _, err := io.WriteString(w.w, Block(text[:end])); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes any incomplete character or carriage return that Write has held back.
func (w *Writer) Flush() error {
	_, err := io.WriteString(w.w, Block(string(w.held)))
	w.held = nil
	return err
}
