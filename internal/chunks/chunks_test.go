package chunks

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
)

type chunk struct{ data []byte }

func wrap(data []byte) *chunk { return &chunk{data} }

func (c *chunk) GetData() []byte {
	if c == nil {
		return nil
	}
	return c.data
}

// stream fakes both ends of a gRPC stream. If refusal is set, the server has ended the stream with that error.
type stream struct {
	queue   []*chunk
	refusal error
	closed  bool
}

func (s *stream) Send(c *chunk) error {
	if s.refusal != nil {
		return io.EOF
	}
	s.queue = append(s.queue, c)
	return nil
}

func (s *stream) CloseAndRecv() (*int, error) {
	s.closed = true
	return new(len(s.queue)), s.refusal
}

func (s *stream) Recv() (next *chunk, _ error) {
	if len(s.queue) == 0 {
		return nil, io.EOF
	}
	next, s.queue = s.queue[0], s.queue[1:]
	return next, nil
}

func TestRoundTrip(t *testing.T) {
	for length, pieces := range map[int]int{0: 0, 1: 1, size: 1, size + 1: 2, 3*size - 1: 3} {
		data, s := make([]byte, length), &stream{}
		_, _ = rand.NewChaCha8([32]byte{}).Read(data) // ChaCha8.Read never fails.
		sent, err := Upload(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data))), wrap, s)
		if err != nil || *sent != pieces {
			t.Fatalf("%d bytes: %d pieces, %v", length, len(s.queue), err)
		}
		s.queue = append([]*chunk{{}}, s.queue...)
		if err := iotest.TestReader(Reader(s.Recv), data); err != nil {
			t.Errorf("%d bytes: %.200v", length, err)
		}
	}
}

// When the source fails, Upload must not close the stream normally, because the server would take the partial data as complete.
func TestASourceThatFailsIsNeverUploadedAsWhole(t *testing.T) {
	for _, failure := range []error{errors.New("disk"), io.ErrUnexpectedEOF, fmt.Errorf("the connection broke: %w", io.EOF)} {
		s := &stream{}
		_, err := Upload(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(failure)), wrap, s)
		if !errors.Is(err, failure) || s.closed {
			t.Errorf("%v: got %v, and closed is %t", failure, err, s.closed)
		}
	}
}

func TestUploadReturnsTheServersRefusal(t *testing.T) {
	s := &stream{refusal: errors.New("too large")}
	if _, err := Upload(strings.NewReader("data"), wrap, s); !errors.Is(err, s.refusal) {
		t.Error(err)
	}
}

func TestReaderKeepsTheStreamsError(t *testing.T) {
	lost := errors.New("lost")
	if _, err := io.ReadAll(Reader(func() (*chunk, error) { return nil, lost })); !errors.Is(err, lost) {
		t.Error(err)
	}
}
