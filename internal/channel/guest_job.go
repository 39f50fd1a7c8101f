package channel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"holdco/internal/backlog"
)

const (
	// maxJobs is how many jobs a sandbox holds at once.
	maxJobs = 64
	// maxEndedJobs is how many ids of ended jobs are remembered, so that a delayed request can't start a job twice.
	maxEndedJobs = 1024
)

var (
	errJobGone   = errors.New("the command is gone: it was stopped, or its client was away for too long")
	errDisplaced = errors.New("a later connection has taken the command over")
	errStopped   = errors.New("the job was stopped")
)

// jobTable holds a sandbox's jobs by id.
type jobTable struct {
	mu    sync.Mutex
	byID  map[string]*job
	ended []string // oldest first
}

type job struct {
	id      string
	linger  time.Duration
	in, out *backlog.Backlog
	sizes   chan Size
	kill    context.CancelFunc

	done   chan struct{}
	status int   // set before done is closed
	err    error // set before done is closed

	// These are guarded by the table's mu.
	attempt uint32
	detach  context.CancelCauseFunc
	expiry  *time.Timer
}

// serve attaches a stream to a job. It returns nil if the host stopped the job over this stream.
func (t *jobTable) serve(guest Guest, stream net.Conn, frames *framer, req *Job) error {
	ctx, detach := context.WithCancelCause(context.Background())
	defer detach(nil)
	j, err := t.attach(guest, req, detach)
	if err != nil {
		return err
	}
	go func() {
		err := j.receiveInput(frames)
		if errors.Is(err, errStopped) {
			t.forget(j)
		}
		detach(err)
	}()
	// Start the job's expiry timer as soon as this client detaches. sendOutput may stay blocked on a host that has stopped reading.
	context.AfterFunc(ctx, func() {
		t.startLinger(j, req.Attempt)
		if errors.Is(context.Cause(ctx), ErrLost) {
			abortStream(stream)
		}
	})
	if err = j.sendOutput(ctx, frames, req.From); err == nil {
		if j.err != nil {
			t.forget(j)
			return j.err
		}
		<-ctx.Done()
		err = context.Cause(ctx)
	}
	if errors.Is(err, errStopped) {
		<-j.done
		return nil
	}
	return err
}

func (t *jobTable) attach(guest Guest, req *Job, detach context.CancelCauseFunc) (*job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.byID[req.ID]
	switch {
	case j != nil && req.Attempt <= j.attempt:
		return nil, errDisplaced
	case j != nil:
		j.detach(errDisplaced)
		if j.expiry != nil {
			j.expiry.Stop()
		}
	case slices.Contains(t.ended, req.ID):
		return nil, errJobGone
	case req.Start == nil:
		t.markEnded(req.ID)
		return nil, errJobGone
	case len(req.Start.Args) == 0:
		return nil, ErrProtocol
	case len(t.byID) >= maxJobs:
		return nil, fmt.Errorf("the sandbox has %d commands and shells already, which is the limit; end one", maxJobs)
	default:
		j = startJob(guest, req.ID, req.Start)
		if t.byID == nil {
			t.byID = map[string]*job{}
		}
		t.byID[req.ID] = j
	}
	j.attempt, j.detach = req.Attempt, detach
	return j, nil
}

// startLinger starts the timer that kills a job with no client, unless a newer client has attached already.
func (t *jobTable) startLinger(j *job, attempt uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[j.id] != j || j.attempt != attempt {
		return
	}
	j.expiry = time.AfterFunc(j.linger, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if j.attempt == attempt {
			t.drop(j)
		}
	})
}

func (t *jobTable) forget(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(j)
}

func (t *jobTable) drop(j *job) {
	if t.byID[j.id] == j {
		delete(t.byID, j.id)
		t.markEnded(j.id)
		j.kill()
		if j.expiry != nil {
			j.expiry.Stop()
		}
	}
}

func (t *jobTable) markEnded(id string) {
	t.ended = append(t.ended[max(0, len(t.ended)-maxEndedJobs+1):], id)
}

func startJob(guest Guest, id string, s *CommandSpec) *job {
	ctx, kill := context.WithCancel(context.Background())
	j := &job{
		id: id, linger: s.Linger, kill: kill, in: backlog.New(backlog.Input), out: backlog.New(backlog.Output),
		sizes: make(chan Size, 1), done: make(chan struct{}),
	}
	cmd := s.command(jobInput{ctx, j.in}, j.out.Writer(ctx, frameStdout), j.out.Writer(ctx, frameStderr))
	if s.Terminal != nil {
		cmd.Terminal = &Terminal{Size: *s.Terminal, Resized: j.sizes}
	}
	go func() {
		running := ctx
		if s.Limit > 0 {
			var cancel context.CancelFunc
			running, cancel = context.WithTimeout(ctx, s.Limit)
			defer cancel()
		}
		j.status, j.err = guest.Run(running, cmd)
		close(j.done)
		j.out.Close()
	}()
	return j
}

// receiveInput applies the host's frames to the job, until the host stops the job, disconnects or breaks the protocol.
func (j *job) receiveInput(frames *framer) error {
	for {
		kind, payload, err := frames.read(8 + maxPayload)
		switch {
		case err != nil:
			err = ErrLost
		case kind == frameJobInput && len(payload) > 8:
			err = j.in.Insert(binary.BigEndian.Uint64(payload), 0, payload[8:])
		case kind == frameJobEOF:
			j.in.Close()
		case kind == frameJobAckOutput && len(payload) == 8:
			err = j.out.Release(binary.BigEndian.Uint64(payload))
		case kind == frameJobResize && len(payload) == 4:
			j.resize(Size{binary.BigEndian.Uint16(payload), binary.BigEndian.Uint16(payload[2:])})
		case kind == frameJobStop:
			err = errStopped
		default:
			err = ErrProtocol
		}
		if err != nil {
			return err
		}
	}
}

// resize queues a new terminal size, and drops any earlier size that the job has not read yet.
func (j *job) resize(size Size) {
	for {
		select {
		case j.sizes <- size:
			return
		case <-j.sizes:
		}
	}
}

// sendOutput sends the output from an offset on, and then the status. It returns nil only once the job is done.
func (j *job) sendOutput(ctx context.Context, frames *framer, offset uint64) error {
	confirm := func(taken uint64) error {
		return frames.write(frameJobAckInput, binary.BigEndian.AppendUint64(nil, taken))
	}
	taken, _ := j.in.Span()
	if err := confirm(taken); err != nil {
		return err
	}
	go j.in.Confirm(ctx, taken, confirm)
	for {
		kind, data, err := j.out.Next(ctx, offset)
		switch {
		case err == nil:
			err = frames.write(byte(kind), data)
			offset += uint64(len(data))
		case errors.Is(err, io.EOF) && j.err == nil:
			return frames.write(frameJobExited, []byte{byte(j.status)})
		case errors.Is(err, io.EOF):
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// jobInput is a job's Stdin.
type jobInput struct {
	ctx  context.Context
	from *backlog.Backlog
}

func (in jobInput) Read(p []byte) (int, error) {
	offset, _ := in.from.Span()
	_, data, err := in.from.Next(in.ctx, offset)
	if err != nil {
		return 0, err
	}
	n := copy(p, data)
	return n, in.from.Release(offset + uint64(n))
}
