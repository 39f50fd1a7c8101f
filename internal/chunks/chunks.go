// Package chunks sends and receives a stream of bytes as a gRPC stream of messages. It is shared by servers and by API clients.
package chunks

import (
	"bytes"
	"errors"
	"io"
)

const size = 256 << 10

// Send reads r to its end, and calls send for each piece. send may keep the slice.
func Send(r io.Reader, send func([]byte) error) error {
	for {
		// io.ReadFull is not used, because it reports a short last piece as io.ErrUnexpectedEOF, which r may also return as a real
		// error. The buffer has MinRead bytes to spare, so that it never grows.
		piece := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		n, err := piece.ReadFrom(io.LimitReader(r, size))
		if n > 0 {
			if err := send(piece.Bytes()); err != nil {
				return err
			}
		}
		if err != nil || n < size {
			return err
		}
	}
}

// Reader returns a reader of the data in the messages that receive returns, up to receive's first error.
func Reader[M interface{ GetData() []byte }](receive func() (M, error)) io.Reader {
	return &reader{next: func() ([]byte, error) {
		message, err := receive()
		return message.GetData(), err
	}}
}

type reader struct {
	next func() ([]byte, error)
	rest []byte
	err  error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.rest, r.err = r.next()
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// Upload sends r over a client stream and returns the reply.
func Upload[Chunk, Reply any](r io.Reader, wrap func([]byte) *Chunk, stream interface {
	Send(*Chunk) error
	CloseAndRecv() (*Reply, error)
},
) (*Reply, error) {
	var sendErr error
	err := Send(r, func(piece []byte) error {
		sendErr = stream.Send(wrap(piece))
		return sendErr
	})
	if err != nil && !errors.Is(sendErr, io.EOF) { // If Send got EOF, the server ended the call; CloseAndRecv says why.
		return nil, err
	}
	return stream.CloseAndRecv()
}
