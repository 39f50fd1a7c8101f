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

// MaxReconnect is the longest that a command keeps running with no client attached.
const MaxReconnect = time.Hour

const (
	// stopTimeout is how long the client keeps trying to tell the sandbox to stop the command.
	stopTimeout    = 5 * time.Second
	redialInterval = 200 * time.Millisecond
)

const (
	tagStdout backlog.Tag = iota
	tagStderr
)

// Command is a command to run in a sandbox, with its standard streams.
type Command struct {
	// Attach says what to run, and where. Run sets its Attempt, Resume and From, and generates its Id if that is empty.
	Attach *ExecAttach
	// A nil Stdin gives empty input, and a nil Stdout or Stderr discards that output.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resized yields the new sizes of a terminal. It may be nil, or be closed.
	Resized <-chan *TerminalSize
	// Away, if set, is called with the cause when the connection to the command is lost, and with nil when it is restored.
	Away func(cause error)
}

// NewExecID returns a random id for an ExecAttach.
func NewExecID() string { return strings.ToLower(rand.Text()[:16]) }

// Run runs a command and returns its exit status. If an agent or a server is lost meanwhile, Run tries to reconnect for the time
// in Attach.Reconnect, and continues where it left off. The command is killed if ctx ends or if one of its streams fails. Run
// does not wait for the end of Stdin.
func Run(ctx context.Context, engine EngineClient, cmd Command) (int, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &run{Command: cmd, engine: engine, in: backlog.New(backlog.Input), out: backlog.New(backlog.Output)}
	r.Attach = proto.CloneOf(cmd.Attach)
	r.Attach.Id = cmp.Or(r.Attach.GetId(), NewExecID())
	r.stopCtx, r.requestStop = context.WithCancel(ctx)
	defer r.requestStop()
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

// run is the client's end of one command. Its input is buffered so that it can be sent again after a reconnection. Its output is
// buffered so that a slow Stdout never keeps the client from noticing a lost connection.
type run struct {
	Command
	engine  EngineClient
	in, out *backlog.Backlog
	// stopCtx ends when the sandbox should be told to stop the command. requestStop ends it.
	stopCtx     context.Context
	requestStop context.CancelFunc

	status *int32
	lostAt time.Time // lostAt is zero unless the connection is lost.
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
		offset += uint64(len(data))
		if err == nil {
			err = r.out.Release(offset)
		}
		if err != nil {
			return err
		}
	}
}

// follow makes Exec calls until the command has ended, or reconnecting has failed for too long.
func (r *run) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.stopCtx, func() {
		rpc.Sleep(ctx, stopTimeout)
		cancel()
	})()
	reconnectTimeout := r.Attach.GetReconnect().AsDuration()
	for r.Attach.Attempt, r.Attach.Resume = 0, false; ; r.Attach.Attempt++ {
		err := r.call(ctx)
		if code := status.Code(err); r.status != nil || ctx.Err() != nil || code != codes.Unavailable && code != codes.Canceled {
			return err
		}
		if r.lostAt.IsZero() {
			r.lostAt = time.Now()
			r.notifyAway(err)
		}
		if time.Since(r.lostAt) >= reconnectTimeout {
			return status.Errorf(codes.Unavailable, "the command was out of reach for %s, after which its sandbox kills it: %s", reconnectTimeout, status.Convert(err).Message())
		}
		rpc.Sleep(ctx, redialInterval)
	}
}

func (r *run) notifyAway(cause error) {
	if r.Away != nil && r.stopCtx.Err() == nil {
		r.Away(cause)
	}
}

// call makes one Exec call. It returns nil if the command was stopped.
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
	// The senders ignore their errors, because Recv reports the cause.
	send := func(in *ExecInput) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(in)
	}
	_, r.Attach.From = r.out.Span()
	attach := proto.CloneOf(r.Attach)
	attach.Resume = attach.Resume || r.stopCtx.Err() != nil
	if err := send(&ExecInput{Attach: attach}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	senders.Go(func() { r.sendControl(ctx, send) })
	for first := true; ; first = false {
		out, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = r.acceptOutput(out)
		}
		if err != nil {
			return err
		}
		if first {
			r.markConnected()
			senders.Go(func() { r.sendInput(ctx, send) })
			senders.Go(func() { r.out.Confirm(ctx, 0, func(n uint64) error { return send(&ExecInput{Heard: n}) }) })
		}
	}
}

func (r *run) markConnected() {
	r.Attach.Resume = true
	if !r.lostAt.IsZero() {
		r.lostAt = time.Time{}
		r.notifyAway(nil)
	}
}

func (r *run) acceptOutput(out *ExecOutput) error {
	_, end := r.out.Span()
	err := r.in.Release(out.GetTaken())
	if err == nil {
		err = r.out.Insert(end, tagStdout, out.GetStdout())
	}
	if err == nil {
		err = r.out.Insert(end+uint64(len(out.GetStdout())), tagStderr, out.GetStderr())
	}
	if err != nil {
		return fmt.Errorf("the sandbox's init is broken: %w", err)
	}
	if out.Status != nil {
		r.status = out.Status
		r.requestStop()
	}
	return nil
}

// sendControl sends the terminal's new sizes, and the order to stop.
func (r *run) sendControl(ctx context.Context, send func(*ExecInput) error) {
	for {
		select {
		case size, open := <-r.Resized:
			if !open {
				r.Resized = nil
				continue
			}
			r.Attach.Terminal = size
			_ = send(&ExecInput{Resize: size})
		case <-r.stopCtx.Done():
			_ = send(&ExecInput{Stop: true})
			return
		case <-ctx.Done():
			return
		}
	}
}

// sendInput sends the command's input, starting with the bytes that the sandbox has not confirmed.
func (r *run) sendInput(ctx context.Context, send func(*ExecInput) error) {
	for offset := uint64(0); ; {
		// Skip the bytes that the sandbox has confirmed. After a reconnection, those may be ahead of what this call has sent.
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
