package foreman

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/harnessrpc"
)

// exitTimeout is how long a harness has to exit once it has no more input.
const exitTimeout = 15 * time.Second

// A command's status is the first if its sandbox has no process left for it, and the second plus a signal that ends it.
const statusCannotStart, statusSignal = 126, 128

// harnessProcess is a guestcmd.Harness that runs in the sandbox.
type harnessProcess struct {
	turns *io.PipeWriter
	// reports is closed once the process has ended, and failure then says how, unless that was with status 0.
	reports chan harnessrpc.Report
	failure string
	// One of these is set with failure, if a signal ended it or it could not be started.
	signalled, neverRan bool
	kill                context.CancelFunc
}

func startHarness(ctx context.Context, guest *channel.Client, env []string) *harnessProcess {
	ctx, kill := context.WithCancel(ctx)
	stdin, turns := io.Pipe()
	output, stdout := io.Pipe()
	p := &harnessProcess{turns: turns, reports: make(chan harnessrpc.Report), kill: kill}
	ended := make(chan string, 1)
	go func() {
		defer stdout.Close()
		defer stdin.Close()
		var complaint tail
		switch exit, err := guest.Run(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.Harness}, Helper: true, Env: env, Stdin: stdin, Stdout: stdout, Stderr: &complaint}); {
		case err != nil:
			ended <- err.Error()
		case exit != 0:
			p.signalled, p.neverRan = exit > statusSignal, exit == statusCannotStart
			ended <- fmt.Sprintf("the harness ended with status %d: %s", exit, strings.TrimSpace(string(complaint)))
		default:
			ended <- ""
		}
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
		p.failure = plugin.UTF8(<-ended)
	}()
	return p
}

// sendTurn doesn't wait for a harness that may never read. If the turn can't be sent, the process has ended.
func (p *harnessProcess) sendTurn(turn harnessrpc.Turn, last bool) {
	go func() {
		_ = json.NewEncoder(p.turns).Encode(turn)
		if last {
			p.turns.Close()
		}
	}()
}

// drainAndCheckAlive drops what the process has said since its last turn, and reports whether it still runs.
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

// close returns once the process has ended.
func (p *harnessProcess) close() {
	defer p.kill()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	p.turns.Close()
	for range p.reports {
	}
}

// liveness tells when a worker last showed life at its host: a harness that waits for its model or for the office
// is not hung.
type liveness struct {
	waiting atomic.Int32
	last    atomic.Pointer[time.Time]
}

func (l *liveness) beat() { l.last.Store(new(time.Now())) }

// wait counts as life until done is called.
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
