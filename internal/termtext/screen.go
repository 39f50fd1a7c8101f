package termtext

import "io"

// Screen filters the output of a program that draws on a terminal. It drops the control strings (OSC, DCS, APC, PM and SOS), with
// which a program could reach the clipboard, the window's title or files. Unlike Line and Block, it lets through the escape
// sequences that set colours and move the cursor.
type Screen struct {
	w     io.Writer
	state screenState
}

type screenState int

const (
	inText screenState = iota
	afterEscape
	afterC2 // 0xC2 starts U+0080 to U+00BF in UTF-8, and the first 32 of those are controls.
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

// step handles the next input byte b, and appends to out any bytes that are safe to print. ESC and 0xC2 can start a control, so
// each is held until its next byte arrives. Written early, it could join the text after a dropped sequence to form a new control.
func (s *Screen) step(out []byte, b byte) []byte {
	was := s.state
	s.state = inText
	switch {
	case b == escapeByte:
		s.state = afterEscape
	case was == inString:
		// A newline is not a real terminator, but it ends the string here so that a stray byte can't hide all later output.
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
