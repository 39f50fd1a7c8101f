package termtext

import "io"

// Screen passes on the output of a program that draws on a terminal. It leaves out the control strings (OSC,
// DCS, APC, PM and SOS), by which a program reaches past the screen: to the clipboard, the title or files.
// Unlike the rest of this package it drops them, since spelling them out would spoil the drawing.
type Screen struct {
	w     io.Writer
	state screenState
}

type screenState int

const (
	inText screenState = iota
	afterEscape
	afterC2 // the first byte of U+0080 to U+00BF, of which the first 32 are controls
	inString
)

const bell, cancel, substitute, escapeByte, leadC2 = 0x07, 0x18, 0x1a, 0x1b, 0xc2

// NewScreen returns a Screen that writes to w.
func NewScreen(w io.Writer) *Screen { return &Screen{w: w} }

func (s *Screen) Write(p []byte) (int, error) {
	out := make([]byte, 0, len(p)+1)
	for _, b := range p {
		out = s.step(out, b)
	}
	if _, err := s.w.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

// step writes an escape or a C2 only with the byte that follows it, so that nothing dropped can leave two
// halves of a control side by side.
func (s *Screen) step(out []byte, b byte) []byte {
	was := s.state
	s.state = inText
	switch {
	case b == escapeByte:
		s.state = afterEscape
	case was == inString:
		// A line's end is no terminator, but a stray byte must not swallow all that follows.
		if b != bell && b != cancel && b != substitute && b != '\n' {
			s.state = inString
		}
	case b == leadC2:
		s.state = afterC2
	case was == afterEscape && (b == ']' || b == 'P' || b == '_' || b == '^' || b == 'X' || b == 'k'):
		s.state = inString
	case was == afterEscape && b == '\\', was == afterC2 && b >= 0x80 && b < 0xa0:
	case was == afterEscape && b >= ' ' && b <= '~':
		return append(out, escapeByte, b)
	case was == afterC2 && b >= 0xa0 && b < 0xc0:
		return append(out, leadC2, b)
	default:
		return append(out, b)
	}
	return out
}
