package foreman

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/harnessrpc"
)

// exitTimeout is how long a harness has to exit after its input is closed.
const exitTimeout = 15 * time.Second

// A command exits with statusCannotStart if its sandbox can start no more processes, and with statusSignal plus N after signal N.
const statusCannotStart, statusSignal = 126, 128

// harnessProcess is the host's handle on a guestcmd.Harness that runs in the sandbox.
type harnessProcess struct {
	turns *io.PipeWriter
	// reports is closed once the process has ended. failure then says how it ended, or is "" after status 0.
	reports chan harnessrpc.Report
	failure string
	// signalled says that a signal ended the process, and neverRan that it could not be started. They are set together with failure.
	signalled, neverRan bool
	kill                context.CancelFunc
}

func startHarness(ctx context.Context, guest *channel.Client, env []string) *harnessProcess {
	ctx, kill := context.WithCancel(ctx)
	stdin, turns := io.Pipe()
	output, stdout := io.Pipe()
	p := &harnessProcess{turns: turns, reports: make(chan harnessrpc.Report), kill: kill}
	ended := make(chan error, 1)
	go func() {
		defer stdout.Close()
		defer stdin.Close()
		ended <- guest.RunChecked(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.Harness}, Helper: true, Env: env, Stdin: stdin, Stdout: stdout})
	}()
	go func() {
		defer close(p.reports)
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, harnessrpc.MaxReport); lines.Scan(); {
			var report harnessrpc.Report
			if json.Unmarshal(lines.Bytes(), &report) == nil {
				select {
				case p.reports <- report:
				case <-ctx.Done():
				}
			}
		}
		output.CloseWithError(lines.Err())
		err := <-ended
		if exit, failed := errors.AsType[*channel.ExitError](err); failed {
			p.signalled, p.neverRan = exit.Status > statusSignal, exit.Status == statusCannotStart
			p.failure = plugin.UTF8("the harness ended with " + describeExit(exit))
		} else if err != nil {
			p.failure = plugin.UTF8(err.Error())
		}
	}()
	return p
}

// sendTurn writes a turn in the background, since the harness may never read it. A write fails only if the process has ended.
func (p *harnessProcess) sendTurn(turn harnessrpc.Turn, last bool) {
	go func() {
		_ = json.NewEncoder(p.turns).Encode(turn)
		if last {
			p.turns.Close()
		}
	}()
}

// drainAndCheckAlive drops the reports that came after the last turn, and reports whether the process still runs. A process that keeps
// sending reports, maxClaims or more, counts as dead.
func (p *harnessProcess) drainAndCheckAlive() bool {
	for range maxClaims {
		select {
		case _, open := <-p.reports:
			if !open {
				return false
			}
		default:
			return true
		}
	}
	return false
}

// close closes the process's input, kills it if it doesn't exit in time, and returns once it has ended.
func (p *harnessProcess) close() {
	defer p.kill()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	p.turns.Close()
	for range p.reports {
	}
}

// liveness tracks when a harness was last active, to detect one that has hung. Waiting for the model or the office counts as activity.
type liveness struct {
	waiting atomic.Int32
	last    atomic.Pointer[time.Time]
}

func (l *liveness) beat() { l.last.Store(new(time.Now())) }

// wait makes the harness count as alive until done is called.
func (l *liveness) wait() { l.waiting.Add(1) }

func (l *liveness) done() {
	l.beat()
	l.waiting.Add(-1)
}

func (l *liveness) silence() time.Duration {
	if l.waiting.Load() > 0 {
		return 0
	}
	return time.Since(*l.last.Load())
}
