package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/internal/backlog"
	"holdco/internal/rpc"
)

// MaxReconnect is the longest that a command lives on with no client.
const MaxReconnect = time.Hour

const (
	// stopPatience is how long a client that is leaving tries to tell the sandbox.
	stopPatience = 5 * time.Second
	redialAfter  = 200 * time.Millisecond
)

const (
	tagStdout backlog.Tag = iota
	tagStderr
)

// Command is something to run in a sandbox.
type Command struct {
	// Attach says what to run, and where. Run sets attempt, resume and from, and draws an id if there is none.
	Attach *ExecAttach
	// A nil Stdin is empty, and a nil Stdout or Stderr discards.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resized yields the new sizes of a terminal. It may be nil, or be closed.
	Resized <-chan *TerminalSize
	// Away, if set, is told the cause when the command is lost, and nil when it is found again.
	Away func(cause error)
}

// NewExecID draws an id for an ExecAttach.
func NewExecID() string { return strings.ToLower(rand.Text()[:16]) }

// Run runs a command and returns its status. If an agent or a server is lost on the way, it tries for the
// command's reconnect time to go on from where it was. An ended ctx, or an error of one of the streams, kills
// the command. It does not wait for the end of Stdin.
func Run(ctx context.Context, engine EngineClient, cmd Command) (int, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &run{Command: cmd, engine: engine, in: backlog.New(backlog.Input), out: backlog.New(backlog.Output)}
	r.Attach = proto.CloneOf(cmd.Attach)
	r.Attach.Id = cmp.Or(r.Attach.GetId(), NewExecID())
	r.leaving, r.leave = context.WithCancel(ctx)
	defer r.leave()
	go func() {
		if err := r.readInput(ctx); err != nil {
			fail(fmt.Errorf("reading the command's input: %w", err))
		}
	}()
	written := make(chan struct{})
	go func() {
		defer close(written)
		if err := r.writeOutput(ctx); err != nil {
			fail(err)
		}
	}()
	err := r.follow(context.WithoutCancel(ctx))
	r.out.Close()
	select {
	case <-written:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case r.status != nil:
		return int(*r.status), nil
	}
	return 0, cmp.Or(err, errors.New("the command ended without a status; `holdco sandbox show` says if the sandbox still runs"))
}

// run is the client's end of one command. Output has a backlog here too, so that a slow Stdout never keeps
// the client from noticing a loss.
type run struct {
	Command
	engine  EngineClient
	in, out *backlog.Backlog
	// leaving ends when the sandbox is to be told to stop.
	leaving context.Context
	leave   context.CancelFunc

	status *int32
	lostAt time.Time // zero unless the command is lost
}

func (r *run) readInput(ctx context.Context) error {
	if r.Stdin != nil {
		if _, err := io.Copy(r.in.Writer(ctx, 0), r.Stdin); err != nil {
			return err
		}
	}
	r.in.Close()
	return nil
}

func (r *run) writeOutput(ctx context.Context) error {
	to := [...]io.Writer{tagStdout: r.Stdout, tagStderr: r.Stderr}
	for offset := uint64(0); ; {
		tag, data, err := r.out.Next(ctx, offset)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && to[tag] != nil {
			_, err = to[tag].Write(data)
		}
		if offset += uint64(len(data)); err == nil {
			err = r.out.Release(offset)
		}
		if err != nil {
			return err
		}
	}
}

// follow makes calls until the command has ended, or can't be had back.
func (r *run) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.leaving, func() {
		rpc.Sleep(ctx, stopPatience)
		cancel()
	})()
	patience := r.Attach.GetReconnect().AsDuration()
	for r.Attach.Attempt, r.Attach.Resume = 0, false; ; r.Attach.Attempt++ {
		err := r.call(ctx)
		if code := status.Code(err); r.status != nil || ctx.Err() != nil || code != codes.Unavailable && code != codes.Canceled {
			return err
		}
		if r.lostAt.IsZero() {
			r.lostAt = time.Now()
			r.tell(err)
		}
		if time.Since(r.lostAt) >= patience {
			return status.Errorf(codes.Unavailable, "the command was out of reach for %s, after which its sandbox kills it: %s", patience, status.Convert(err).Message())
		}
		rpc.Sleep(ctx, redialAfter)
	}
}

func (r *run) tell(cause error) {
	if r.Away != nil && r.leaving.Err() == nil {
		r.Away(cause)
	}
}

// call is one attachment. It returns nil if the command was stopped.
func (r *run) call(ctx context.Context) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.engine.Exec(ctx)
	if err != nil {
		return err
	}
	var sending sync.Mutex
	// A failure to send needs no report: Recv has the cause.
	send := func(in *ExecInput) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(in)
	}
	_, r.Attach.From = r.out.Span()
	attach := proto.CloneOf(r.Attach)
	attach.Resume = attach.Resume || r.leaving.Err() != nil
	if err := send(&ExecInput{Attach: attach}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	senders.Go(func() { r.steer(ctx, send) })
	for first := true; ; first = false {
		out, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = r.take(out)
		}
		if err != nil {
			return err
		}
		if first {
			r.found()
			senders.Go(func() { r.sendInput(ctx, send) })
			senders.Go(func() { r.out.Confirm(ctx, 0, func(n uint64) error { return send(&ExecInput{Heard: n}) }) })
		}
	}
}

func (r *run) found() {
	if r.Attach.Resume = true; !r.lostAt.IsZero() {
		r.lostAt = time.Time{}
		r.tell(nil)
	}
}

func (r *run) take(out *ExecOutput) error {
	_, end := r.out.Span()
	if err := cmp.Or(r.in.Release(out.GetTaken()), r.out.Insert(end, tagStdout, out.GetStdout()),
		r.out.Insert(end+uint64(len(out.GetStdout())), tagStderr, out.GetStderr())); err != nil {
		return fmt.Errorf("the sandbox's init is broken: %w", err)
	}
	if out.Status != nil {
		r.status = out.Status
		r.leave()
	}
	return nil
}

// steer passes on a terminal's sizes, and the order to stop.
func (r *run) steer(ctx context.Context, send func(*ExecInput) error) {
	for {
		select {
		case size, open := <-r.Resized:
			if !open {
				r.Resized = nil
				continue
			}
			r.Attach.Terminal = size
			_ = send(&ExecInput{Resize: size})
		case <-r.leaving.Done():
			_ = send(&ExecInput{Stop: true})
			return
		case <-ctx.Done():
			return
		}
	}
}

// sendInput starts with what the sandbox has not confirmed.
func (r *run) sendInput(ctx context.Context, send func(*ExecInput) error) {
	for offset := uint64(0); ; {
		// The sandbox may confirm bytes that an earlier call sent.
		taken, _ := r.in.Span()
		offset = max(offset, taken)
		_, data, err := r.in.Next(ctx, offset)
		switch {
		case errors.Is(err, backlog.ErrOutOfStep):
			continue
		case errors.Is(err, io.EOF):
			_ = send(&ExecInput{Eof: true})
		}
		if err != nil || send(&ExecInput{Stdin: data, Offset: offset}) != nil {
			return
		}
		offset += uint64(len(data))
	}
}
