package api_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/backlog"
)

// stream is a fake Exec call whose replies come from a function.
type stream struct {
	grpc.ClientStream
	ctx  context.Context
	sent chan *api.ExecInput
	recv func(*stream) (*api.ExecOutput, error)
}

func (s *stream) Recv() (*api.ExecOutput, error) { return s.recv(s) }

func (s *stream) Send(in *api.ExecInput) error {
	select {
	case s.sent <- in:
		return nil
	case <-s.ctx.Done():
		return io.EOF
	}
}

type engine struct {
	api.EngineClient
	recv func(*stream) (*api.ExecOutput, error)
}

func (e engine) Exec(ctx context.Context, _ ...grpc.CallOption) (api.Engine_ExecClient, error) {
	return &stream{ctx: ctx, sent: make(chan *api.ExecInput, 4), recv: e.recv}, nil
}

func reconnectFor(d time.Duration) *api.ExecAttach {
	return &api.ExecAttach{Reconnect: durationpb.New(d)}
}

func TestRunLosesAndRepeatsNothing(t *testing.T) {
	want := make([]byte, 2*backlog.Output)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	// The fake sandbox echoes its input, as cat does. Every twentieth message breaks the call, and the reply to that message is lost.
	var held []byte
	var sent, messages int
	cat := func(s *stream) (*api.ExecOutput, error) {
		in, out := <-s.sent, &api.ExecOutput{}
		switch {
		case in.GetStop():
			return nil, io.EOF
		case in.GetAttach() != nil:
			sent = int(in.GetAttach().GetFrom())
		case in.GetEof():
			out.Status = new(int32(7))
		case len(in.GetStdin()) > 0:
			held = append(held, in.GetStdin()[min(len(in.GetStdin()), len(held)-int(in.GetOffset())):]...)
		}
		out.Stdout, out.Taken, sent = held[sent:], uint64(len(held)), len(held)
		messages++
		if messages%20 == 0 {
			return nil, status.Error(codes.Unavailable, "lost")
		}
		return out, nil
	}
	// A real sandbox waits for the client to confirm its output, but the fake one does not. So the test slows down the input, to keep
	// the echoed output from overflowing the client's buffer.
	got := &echo{heard: make(chan struct{}, len(want))}
	exit, err := api.Run(t.Context(), engine{recv: cat}, api.Command{Attach: reconnectFor(time.Hour), Stdin: &pacedInput{want, got, 0}, Stdout: got})
	if exit != 7 || err != nil || !bytes.Equal(got.data, want) {
		t.Errorf("got %d, %v and %d of %d bytes", exit, err, len(got.data), len(want))
	}
}

// echo collects a command's output, and tells pacedInput how much has arrived.
type echo struct {
	data  []byte
	heard chan struct{} // heard gets one value for each byte that is written.
}

func (e *echo) Write(p []byte) (int, error) {
	e.data = append(e.data, p...)
	for range p {
		e.heard <- struct{}{}
	}
	return len(p), nil
}

// pacedInput is a command's input that waits for its own echo. It blocks while the bytes that it has supplied, and that have not come
// back as output yet, would fill more than half of the client's output buffer.
type pacedInput struct {
	rest  []byte
	echo  *echo
	ahead int
}

func (r *pacedInput) Read(p []byte) (int, error) {
	for ; r.ahead > backlog.Output/2; r.ahead-- {
		<-r.echo.heard
	}
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.rest)
	r.rest, r.ahead = r.rest[n:], r.ahead+n
	return n, nil
}

func TestRunGivesUp(t *testing.T) {
	for want, c := range map[string]struct {
		out *api.ExecOutput
		err error
	}{
		"out of reach for 1ms": {err: status.Error(codes.Unavailable, "no leader")},
		"no such sandbox":      {err: status.Error(codes.NotFound, "no such sandbox")},
		"without a status":     {err: io.EOF},
		"init is broken":       {out: &api.ExecOutput{Taken: 1}},
		"disagree":             {out: &api.ExecOutput{Stdout: make([]byte, backlog.Output+1)}},
	} {
		fake := engine{recv: func(*stream) (*api.ExecOutput, error) { return c.out, c.err }}
		if _, err := api.Run(t.Context(), fake, api.Command{Attach: reconnectFor(time.Millisecond)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRunStopsACommandThatIsDisconnected(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stopped := false
	fake := engine{recv: func(s *stream) (*api.ExecOutput, error) {
		if !(<-s.sent).GetAttach().GetResume() {
			return nil, status.Error(codes.Unavailable, "lost")
		}
		stopped = (<-s.sent).GetStop()
		return nil, io.EOF
	}}
	_, err := api.Run(ctx, fake, api.Command{Attach: reconnectFor(time.Hour), Away: func(error) { interrupt() }})
	if !errors.Is(err, context.Canceled) || !stopped {
		t.Errorf("got %v, and stopped is %t", err, stopped)
	}
}

func TestRunSendsNothingForAClosedResized(t *testing.T) {
	resized := make(chan *api.TerminalSize, 1)
	resized <- &api.TerminalSize{}
	close(resized)
	empty := 0
	fake := engine{recv: func(s *stream) (*api.ExecOutput, error) {
		switch in := <-s.sent; {
		case in.GetStop():
			return nil, io.EOF
		case in.GetEof():
			return &api.ExecOutput{Status: new(int32(0))}, nil
		case in.GetAttach() == nil && in.GetResize() == nil && in.GetStdin() == nil:
			empty++
		}
		return &api.ExecOutput{}, nil
	}}
	input := bytes.NewReader(make([]byte, backlog.Input))
	if _, err := api.Run(t.Context(), fake, api.Command{Attach: reconnectFor(time.Hour), Stdin: input, Resized: resized}); err != nil || empty > 0 {
		t.Errorf("%d empty messages were sent, with the error %v", empty, err)
	}
}
