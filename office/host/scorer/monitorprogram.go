package scorer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

// This file is the host's side of guestcmd.ServeMonitor, the process that stays in a monitor's sandbox and starts its program.

const (
	// answerMargin is how long the sandbox may take to answer, on top of the program's timeout.
	answerMargin = time.Minute
	// maxAnswerLine is the most bytes in a guestcmd.MonitorAnswer. JSON may need six bytes for one of the output's.
	maxAnswerLine = 4*guestcmd.MaxAnswer + 16*maxOutput
)

// OpenProgram sets up a program, and returns a Monitor that runs it with each call's input on its standard input. files holds the bytes
// of program.Files. With keep, a sandbox that already has the program keeps its files and daemons. The Monitor works until ctx ends.
//
// An error means that files or the channel failed, or that ctx ended. If the program itself is unusable, each answer says so.
func OpenProgram(ctx context.Context, sandbox Sandbox, program guestcmd.Program, files io.Reader, keep bool) (*Monitor, error) {
	args := []string{guestcmd.InstallMonitor}
	if keep {
		args = append(args, guestcmd.KeepInstalled)
	}
	var output tail
	installed, err := sendProgram(ctx, sandbox.Guest, program, files, &output, args...)
	if err != nil {
		return nil, err
	}
	m := newMonitor(sandbox)
	if installed.Failure != "" {
		m.try = func(context.Context, []byte) (Result, bool, error) {
			return readResult(program, installed, output.String()), false, nil
		}
		return m, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &monitorProgram{ctx: ctx, program: program, enclosure: &enclosure{guest: sandbox.Guest}, runner: startRunner(ctx, sandbox.Guest)}
	stopListening := p.enclosure.listen(ctx)
	m.try, m.close = p.try, func() {
		cancel()
		stopListening()
	}
	return m, nil
}

type monitorProgram struct {
	// ctx ends when the Monitor is closed.
	ctx       context.Context
	program   guestcmd.Program
	enclosure *enclosure

	mu     sync.Mutex
	runner *runner
}

// liveRunner returns the runner, after replacing one that has ended.
func (p *monitorProgram) liveRunner() *runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.runner.done:
		p.runner = startRunner(p.ctx, p.enclosure.guest)
	default:
	}
	return p.runner
}

func (p *monitorProgram) try(ctx context.Context, input []byte) (_ Result, shared bool, _ error) {
	endWatch := p.enclosure.watch()
	answer, err := p.liveRunner().call(ctx, input, p.program.Timeout)
	enclosureFailure := endWatch()
	if _, exited := errors.AsType[*channel.ExitError](err); exited || errors.Is(err, errStuck) || errors.Is(err, channel.ErrProtocol) {
		return Result{Error: fmt.Sprintf("the process that runs the program failed or was killed: %v", err)}, true, nil
	} else if err != nil {
		return Result{}, false, err
	}
	answer.Failure = cmp.Or(enclosureFailure, answer.Failure)
	return readResult(p.program, answer.ProgramResult, answer.Output), answer.Shared || enclosureFailure != "", nil
}

// runner is the host's handle on one guestcmd.ServeMonitor.
type runner struct {
	kill context.CancelCauseFunc
	// done is closed once the process has ended, and err then says how.
	done chan struct{}
	err  error
	// waiting maps the id of each running call to the channel for its answer.
	waiting sync.Map

	mu     sync.Mutex
	stdin  io.Writer
	lastID uint64
}

func startRunner(ctx context.Context, guest *channel.Client) *runner {
	ctx, kill := context.WithCancelCause(ctx)
	calls, stdin := io.Pipe()
	answers, stdout := io.Pipe()
	r := &runner{kill: kill, done: make(chan struct{}), stdin: stdin}
	go func() {
		defer kill(nil)
		err := guest.RunChecked(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.ServeMonitor}, Helper: true, Stdin: calls, Stdout: stdout})
		r.err = cmp.Or(err, error(&channel.ExitError{}))
		close(r.done)
		calls.Close()
		stdout.Close()
	}()
	go func() {
		defer answers.CloseWithError(channel.ErrProtocol)
		lines := bufio.NewScanner(answers)
		for lines.Buffer(nil, maxAnswerLine); lines.Scan(); {
			var answer guestcmd.MonitorAnswer
			if json.Unmarshal(lines.Bytes(), &answer) != nil {
				break
			}
			if answered, ok := r.waiting.LoadAndDelete(answer.ID); ok {
				answered.(chan guestcmd.MonitorAnswer) <- answer
			}
		}
		kill(channel.ErrProtocol)
	}()
	return r
}

// send writes one message. A write fails only if the process has ended, which the caller learns from done. The caller holds mu.
func (r *runner) send(call guestcmd.MonitorCall, input []byte) {
	if json.NewEncoder(r.stdin).Encode(call) == nil && len(input) > 0 {
		_, _ = r.stdin.Write(input)
	}
}

// call runs the program once. If ctx ends, it has the program killed, and returns once that is done.
func (r *runner) call(ctx context.Context, input []byte, timeout time.Duration) (guestcmd.MonitorAnswer, error) {
	defer time.AfterFunc(timeout+answerMargin, func() { r.kill(errStuck) }).Stop()
	answered := make(chan guestcmd.MonitorAnswer, 1)
	r.mu.Lock()
	r.lastID++
	id := r.lastID
	r.waiting.Store(id, answered)
	r.send(guestcmd.MonitorCall{ID: id, Size: int64(len(input)), Timeout: timeout}, input)
	r.mu.Unlock()
	defer context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.send(guestcmd.MonitorCall{ID: id, Cancel: true}, nil)
	})()
	select {
	case answer := <-answered:
		return answer, ctx.Err()
	case <-r.done:
		return guestcmd.MonitorAnswer{}, cmp.Or(ctx.Err(), r.err)
	}
}
