package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"sync"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
)

// Command plays turns in a sandbox. It reads each as a line of JSON, and writes Reports as lines of JSON.
// Before the first, it ends what a turn that was cut short has left running.
var Command = []string{channel.GuestBinary, "harness"}

const (
	// MaxTurn is the most bytes in a Turn's line.
	MaxTurn = 8 << 20
	// MaxReport is the most bytes in a Report's line.
	MaxReport    = 64 << 10
	maxCallInput = 4000
	maxFailure   = 2000
)

// Report is a harness's word on its turn. One with no field set is a sign of life.
type Report struct {
	Call *Call `json:"call,omitempty"`
	End  *End  `json:"end,omitempty"`
}

// Call is the start of a tool call.
type Call struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Input string `json:"input"`
}

// End is a turn's last Report.
type End struct {
	// Failure is empty if the turn is finished.
	Failure string `json:"failure,omitempty"`
	// Crashed says that the harness is gone, and its count with it.
	Crashed bool `json:"crashed,omitempty"`
	// SelfInflicted says that the failure is of a kind that the model's own commands bring about.
	SelfInflicted bool   `json:"self_inflicted,omitempty"`
	Tokens        Tokens `json:"tokens"`
}

// Tokens is a harness's own count, by class.
type Tokens struct {
	Input      int64 `json:"input"`
	CacheWrite int64 `json:"cache_write"`
	CacheRead  int64 `json:"cache_read"`
	Output     int64 `json:"output"`
}

// Add adds more to t.
func (t *Tokens) Add(more Tokens) {
	*t = Tokens{t.Input + more.Input, t.CacheWrite + more.CacheWrite, t.CacheRead + more.CacheRead, t.Output + more.Output}
}

// Tell sends a report to the host.
func (w Worker) Tell(r Report) {
	if w.report != nil {
		w.report(r)
	}
}

// TellCall reports the start of a tool call.
func (w Worker) TellCall(id, name string, input json.RawMessage) {
	w.Tell(Report{Call: &Call{prompt.Clip(id, 128), prompt.Clip(name, 128), prompt.Clip(string(input), maxCallInput)}})
}

// Serve is Command. It returns when in ends, and keeps an agent program running until then.
func (w Worker) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := signal.NotifyContext(ctx, fatalSignals...)
	defer stop()
	reports := json.NewEncoder(out)
	var reporting sync.Mutex
	w.report = func(r Report) {
		reporting.Lock()
		defer reporting.Unlock()
		_ = reports.Encode(r) // A host that has stopped reading ends this process.
	}
	run := newRun(w.Scratch)
	w.Env = append(w.Env, run.mark())
	var kept *program
	defer func() { kept.stop() }()
	lines := bufio.NewScanner(in)
	for lines.Buffer(nil, MaxTurn); ctx.Err() == nil && lines.Scan(); {
		var t Turn
		if err := json.Unmarshal(lines.Bytes(), &t); err != nil {
			return fmt.Errorf("the input is not a turn in JSON: %w", err)
		}
		w.adjustSpare()
		run.begin()
		var end End
		var err error
		if t.Harness == "" || t.Harness == models.Builtin {
			end.Tokens, err = w.Builtin(ctx, w, t)
		} else {
			if !kept.running() {
				kept, err = w.start(t)
			}
			if err == nil {
				end.Tokens, err = kept.play(ctx, t)
			}
		}
		if _, end.Crashed = errors.AsType[crash](err); end.Crashed {
			kept.kill()
			run.sweep()
		}
		if run.end(); err != nil {
			if ctx.Err() != nil {
				err = fmt.Errorf("the harness was stopped: %w", context.Cause(ctx))
			}
			end.Failure, end.SelfInflicted = prompt.Clip(err.Error(), maxFailure), w.selfInflicted(ctx, err)
		}
		w.Tell(Report{End: &end})
	}
	return lines.Err()
}
