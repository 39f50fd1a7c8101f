package rpc

import (
	"errors"
	"io"

	"google.golang.org/grpc"
)

// Relay passes a stream that this node serves on to one that it opened, and the answers back. It
// returns the far end's status. The caller must end the far stream's context afterwards.
func Relay(near grpc.ServerStream, far grpc.ClientStream, newInput, newOutput func() any) error {
	go func() {
		for {
			message := newInput()
			if err := near.RecvMsg(message); err != nil {
				// Any other failure ends near's context, and far with it. It must not pass for
				// the end of the input, or half an upload would be stored as a whole one.
				if errors.Is(err, io.EOF) {
					_ = far.CloseSend() // a failure shows in RecvMsg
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
