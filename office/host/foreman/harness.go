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
	"holdco/netguard"
	"holdco/office/guestcmd"
	"holdco/office/internal/harnessrpc"
)

// farewell is how long a harness has to exit once it has no more input.
const farewell = 15 * time.Second

// A command's status is the first if its sandbox has no process left for it, and the second plus a signal that ends it.
const statusCannotStart, statusSignal = 126, 128

// process is a guestcmd.Harness that runs in the sandbox.
type process struct {
	turns *io.PipeWriter
	// reports is closed once the process has ended, and failure then says how, unless that was with status 0.
	reports chan harnessrpc.Report
	failure string
	// One of these is set with failure, if a signal ended it or it could not be started.
	signalled, neverRan bool
	kill                context.CancelFunc
}

func startHarness(ctx context.Context, guest *channel.Client, env []string) *process {
	ctx, kill := context.WithCancel(ctx)
	stdin, turns := io.Pipe()
	output, stdout := io.Pipe()
	p := &process{turns: turns, reports: make(chan harnessrpc.Report), kill: kill}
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
		p.failure = text(<-ended)
	}()
	return p
}

// give doesn't wait for a harness that may never read. If the turn can't be sent, the process has ended.
func (p *process) give(turn harnessrpc.Turn, last bool) {
	go func() {
		if _ = json.NewEncoder(p.turns).Encode(turn); last {
			p.turns.Close()
		}
	}()
}

// idle drops what the process has said since its last turn, and reports whether it still runs.
func (p *process) idle() bool {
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
func (p *process) close() {
	defer p.kill()
	defer time.AfterFunc(farewell, p.kill).Stop()
	p.turns.Close()
	for range p.reports {
	}
}

// pulse tells when a worker last showed life at its host: a harness that waits for its model or for the office
// is not hung.
type pulse struct {
	waiting atomic.Int32
	last    atomic.Pointer[time.Time]
}

func (p *pulse) beat() { p.last.Store(new(time.Now())) }

// wait counts as life until done is called.
func (p *pulse) wait() { p.waiting.Add(1) }

func (p *pulse) done() {
	p.beat()
	p.waiting.Add(-1)
}

func (p *pulse) silence() time.Duration {
	if p.waiting.Load() > 0 {
		return 0
	}
	return time.Since(*p.last.Load())
}

// watchedMeter counts a model request as life, from before its admission until its settlement.
type watchedMeter struct {
	netguard.Meter
	pulse *pulse
}

func (m watchedMeter) Admit(ctx context.Context, id string, estimate, outputLimit int64) error {
	m.pulse.wait()
	err := m.Meter.Admit(ctx, id, estimate, outputLimit)
	if err != nil {
		m.pulse.done()
	}
	return err
}

func (m watchedMeter) Settle(ctx context.Context, id string, u netguard.Usage) error {
	defer m.pulse.done()
	return m.Meter.Settle(ctx, id, u)
}
