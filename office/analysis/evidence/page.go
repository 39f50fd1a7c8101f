package evidence

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// page is a message that is being written. A worker's text never starts a line of it: it goes through quote, or through %q.
type page struct{ strings.Builder }

func (p *page) line(format string, a ...any) { fmt.Fprintf(p, format+"\n", a...) }

func (p *page) heading(format string, a ...any) { p.line("\n"+format, a...) }

// quote writes each line of text after a bar. It spells out every other character that could break a line, and those that show as
// nothing or reorder text, so that they can neither forge a heading nor carry words that a person who checks the judge would miss.
func (p *page) quote(text string) {
	if p.Len() > MaxBytes {
		return // The message is refused anyway.
	}
	for line := range strings.Lines(text) {
		p.WriteString("| ")
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n")
		for len(line) > 0 {
			r, size := utf8.DecodeRuneInString(line)
			switch {
			case r == utf8.RuneError && size == 1:
				fmt.Fprintf(p, `\x{%02x}`, line[0])
			case r == '\t' || unicode.IsGraphic(r):
				p.WriteString(line[:size])
			default:
				fmt.Fprintf(p, `\u{%x}`, r)
			}
			line = line[size:]
		}
		p.WriteByte('\n')
	}
}
