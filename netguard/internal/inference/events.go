package inference

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const maxEvent = 16 << 20

// Event is one server-sent event.
type Event struct {
	Raw  []byte // as it came; a stream is the sum of its events' Raw
	Data []byte
}

// Events divides a stream of server-sent events.
type Events struct {
	in      *bufio.Reader
	afterCR bool
	started bool
}

// NewEvents returns the events of r.
func NewEvents(r io.Reader) *Events { return &Events{in: bufio.NewReader(r)} }

// Next returns an event as soon as its last byte has come. With an error, which is io.EOF at the
// end, it returns what there is of an unfinished one.
func (s *Events) Next() (e Event, err error) {
	var data [][]byte
	for start := 0; ; {
		var c byte
		if len(e.Raw) >= maxEvent {
			err = fmt.Errorf("an event is longer than %d MiB", maxEvent>>20)
		} else if c, err = s.in.ReadByte(); err == nil {
			e.Raw = append(e.Raw, c)
			wasCR := s.afterCR
			if s.afterCR = c == '\r'; c == '\n' && wasCR {
				start = len(e.Raw)
				continue
			}
			if c != '\r' && c != '\n' {
				continue
			}
		}
		line := bytes.TrimRight(e.Raw[start:], "\r\n")
		if start = len(e.Raw); !s.started {
			line, s.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		if field, value, _ := bytes.Cut(line, []byte(":")); string(field) == "data" && (err == nil || errors.Is(err, io.EOF)) {
			data = append(data, bytes.TrimPrefix(value, []byte(" ")))
		}
		if len(line) == 0 || err != nil {
			e.Raw, e.Data = s.finishLine(e.Raw), bytes.Join(data, []byte("\n"))
			return e, err
		}
	}
}

// finishLine takes the LF of a CRLF if that has come, since a client may wait for it.
func (s *Events) finishLine(raw []byte) []byte {
	if next, _ := s.in.Peek(min(1, s.in.Buffered())); s.afterCR && string(next) == "\n" {
		_, _ = s.in.Discard(1)
		s.afterCR = false
		return append(raw, '\n')
	}
	return raw
}
