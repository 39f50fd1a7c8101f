package rpc

import (
	"errors"
	"io"

	"google.golang.org/grpc"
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

// Relay forwards the messages of near, a stream that this node serves, to far, a stream that it opened, and forwards the replies
// back. It returns far's status. The caller must cancel far's context afterwards.
func Relay(near grpc.ServerStream, far grpc.ClientStream, newInput, newOutput func() any) error {
	go func() {
		for {
			message := newInput()
			if err := near.RecvMsg(message); err != nil {
				// Only io.EOF is passed on as the end of the input, or a broken upload would be stored as a complete one. Any other error ends
				// near's context, which cancels far too.
				if errors.Is(err, io.EOF) {
					_ = far.CloseSend() // A failure shows in far.RecvMsg.
				}
				return
			}
			if far.SendMsg(message) != nil {
				return
			}
		}
	}()
	for {
		message := newOutput()
		if err := far.RecvMsg(message); errors.Is(err, io.EOF) {
			near.SetTrailer(far.Trailer())
			return nil
		} else if err != nil {
			return err
		}
		if err := near.SendMsg(message); err != nil {
			return err
		}
	}
}
