package inference

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const maxEvent = 16 << 20

// ErrOversized is wrapped in the error for a reply or an event that is too large to read.
var ErrOversized = errors.New("larger than the limit")

// Event is one server-sent event.
type Event struct {
	Raw  []byte // the bytes as they arrived; together, the events' Raw make up the whole stream
	Data []byte
}

// Events splits a stream into server-sent events. Unlike the usual SSE readers it keeps the raw bytes, so that they can be
// relayed.
type Events struct {
	in      *bufio.Reader
	afterCR bool
	started bool
}

func NewEvents(r io.Reader) *Events { return &Events{in: bufio.NewReader(r)} }

// Next returns an event as soon as its last byte has arrived. On an error, including io.EOF, it also returns any unfinished
// event.
func (s *Events) Next() (e Event, err error) {
	var data [][]byte
	for start := 0; ; {
		var c byte
		if len(e.Raw) >= maxEvent {
			err = fmt.Errorf("an event is %w of %d MiB", ErrOversized, maxEvent>>20)
		} else if c, err = s.in.ReadByte(); err == nil {
			e.Raw = append(e.Raw, c)
			wasCR := s.afterCR
			s.afterCR = c == '\r'
			if c == '\n' && wasCR {
				start = len(e.Raw)
				continue
			}
			if c != '\r' && c != '\n' {
				continue
			}
		}
		line := bytes.TrimRight(e.Raw[start:], "\r\n")
		start = len(e.Raw)
		if !s.started {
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

// finishLine appends the LF of a final CRLF to raw if the LF has already arrived, since a client may wait for it.
func (s *Events) finishLine(raw []byte) []byte {
	if next, _ := s.in.Peek(min(1, s.in.Buffered())); s.afterCR && string(next) == "\n" {
		_, _ = s.in.Discard(1)
		s.afterCR = false
		return append(raw, '\n')
	}
	return raw
}
