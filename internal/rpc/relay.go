package rpc

import (
	"errors"
	"io"

	"google.golang.org/grpc"
)

// Relay forwards the messages of near, a stream that this node serves, to far, a stream that it opened, and forwards the replies
// back. It returns far's status. The caller must cancel far's context afterwards.
func Relay(near grpc.ServerStream, far grpc.ClientStream, newInput, newOutput func() any) error {
	go func() {
		for {
			message := newInput()
			if err := near.RecvMsg(message); err != nil {
				// Any other error ends near's context, and so far's too. It must not look like the end of the input, or half an
				// upload would be stored as a complete one.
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
