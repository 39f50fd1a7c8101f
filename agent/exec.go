package agent

import (
	"context"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/chunks"
)

// execPatience is how long a command waits for a sandbox that is cut off.
const execPatience = 15 * time.Second

// Exec runs an operator's command. The leader has checked that the profile permits it.
func (h hostService) Exec(stream grpc.BidiStreamingServer[api.ExecInput, api.ExecOutput]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	b := h.box(first.GetSandbox())
	if b == nil {
		return status.Errorf(codes.FailedPrecondition, "the sandbox is not on host %s; see `holdco sandbox list`", h.name)
	}
	waiting, cancel := context.WithTimeout(stream.Context(), execPatience)
	defer cancel()
	s, err := b.awaitSession(waiting)
	if err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	next := first
	stdin := chunks.Reader(func() (input stdinOf, err error) {
		if input.ExecInput, next = next, nil; input.ExecInput == nil {
			input.ExecInput, err = stream.Recv()
		}
		return input, err
	})
	var sending sync.Mutex
	output := func(wrap func([]byte) *api.ExecOutput) io.Writer {
		return writerFunc(func(data []byte) (int, error) {
			sending.Lock()
			defer sending.Unlock()
			return len(data), stream.Send(proto.CloneOf(wrap(data)))
		})
	}
	b.record("operator_exec", map[string]any{"args": first.GetArgs(), "root": first.GetRoot()})
	exit, err := s.guest.Run(stream.Context(), channel.Command{
		Args: first.GetArgs(), Root: first.GetRoot(), Stdin: stdin,
		Stdout: output(func(data []byte) *api.ExecOutput { return &api.ExecOutput{Stdout: data} }),
		Stderr: output(func(data []byte) *api.ExecOutput { return &api.ExecOutput{Stderr: data} }),
	})
	if err != nil {
		return status.Error(codes.Aborted, err.Error())
	}
	return stream.Send(&api.ExecOutput{Status: proto.Int32(int32(exit))})
}

type stdinOf struct{ *api.ExecInput }

func (s stdinOf) GetData() []byte { return s.GetStdin() }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
