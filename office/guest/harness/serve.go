package harness

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"sync"

	"holdco/internal/models"
	"holdco/office/guestcmd"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

const (
	maxCallInput = 4000
	maxFailure   = 2000
)

// Report sends a report to the host.
func (w Worker) Report(r harnessrpc.Report) {
	if w.report != nil {
		w.report(r)
	}
}

// ReportCall reports the start of a tool call.
func (w Worker) ReportCall(id, name string, input json.RawMessage) {
	w.Report(harnessrpc.Report{Call: &harnessrpc.Call{ID: prompt.Clip(id, 128), Name: prompt.Clip(name, 128), Input: prompt.Clip(string(input), maxCallInput)}})
}

// Serve implements guestcmd.Harness: it runs each turn that it reads from in, and writes reports to out. It returns when in ends.
// An external harness's program keeps running until then.
func (w Worker) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := signal.NotifyContext(ctx, fatalSignals...)
	defer stop()
	reports := json.NewEncoder(out)
	var reporting sync.Mutex
	w.report = func(r harnessrpc.Report) {
		reporting.Lock()
		defer reporting.Unlock()
		_ = reports.Encode(r) // If the host has stopped reading, it is about to end this process.
	}
	tag := newProcessTag(w.Scratch)
	w.Env = append(w.Env, tag.envVar())
	var proc *program
	defer func() { proc.stop() }()
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, guestcmd.MaxTurn)
	for ctx.Err() == nil && lines.Scan() {
		var t harnessrpc.Turn
		if err := json.Unmarshal(lines.Bytes(), &t); err != nil {
			return fmt.Errorf("the input is not a turn in JSON: %w", err)
		}
		w.adjustReserve()
		tag.beginTurn()
		var end harnessrpc.End
		var err error
		switch {
		case cmp.Or(t.Harness, models.Builtin) != models.Builtin:
			if !proc.running() {
				proc, err = w.start(t)
			}
			if err == nil {
				end.Tokens, err = proc.runTurn(ctx, t)
			}
		case w.Builtin == nil:
			err = errors.New("a turn of builtin came after one of another harness; start a new process for it")
		default:
			end.Tokens, err = w.Builtin(ctx, w, t)
		}
		_, end.Crashed = errors.AsType[crash](err)
		if end.Crashed {
			proc.kill()
			tag.killAll()
		}
		tag.endTurn()
		if err != nil {
			if ctx.Err() != nil {
				err = fmt.Errorf("the harness was stopped: %w", context.Cause(ctx))
			}
			end.Failure, end.SelfInflicted = prompt.Clip(err.Error(), maxFailure), w.causedByWorker(ctx, err)
		}
		w.Report(harnessrpc.Report{End: &end})
	}
	return lines.Err()
}
