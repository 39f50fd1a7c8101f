package rpc

import (
	"errors"
	"io"
)

// Each calls visit for every message of a stream, given the stream's Recv method. It returns nil at the end of the
// stream, or when visit returns io.EOF to stop early.
func Each[T any](recv func() (T, error), visit func(T) error) error {
	for {
		message, err := recv()
		if err == nil {
			err = visit(message)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
