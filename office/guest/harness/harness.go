// Package harness runs a worker's turns. It runs inside the worker's sandbox, and so is untrusted: it enforces nothing, never
// holds a real API key, and the host treats what it reports as a claim.
//
// A turn is run either by package builtin, or by an external program such as Claude Code, which this package keeps running between
// turns. Each external program has an adapter, in a file named after it.
package harness

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/guest/toolclient"
	"holdco/office/guestcmd"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

// Worker is the environment in which a worker's turns run.
type Worker struct {
	Office toolrpc.Host
	// Home holds the conversation between turns. Commands start in Workspace.
	Home, Workspace string
	// Scratch is a folder for temporary files. It is not among the worker's saved files.
	Scratch string
	// Env is added to the environment of the commands and programs that the harness starts.
	Env []string
	// Client sends requests to the model.
	Client *http.Client
	// Builtin runs a turn of the builtin harness, and returns the tokens used. It is nil in holdco-guest, which doesn't link it.
	Builtin func(context.Context, Worker, harnessrpc.Turn) (harnessrpc.Tokens, error)
	// Report sends a report to the host. Serve sets it.
	Report func(harnessrpc.Report)
}

// NewWorker returns the Worker of the sandbox that this process runs in.
//
// Its Client has no timeouts, because a sandbox that is short of CPU can exceed the default one for a TLS handshake, and
// netguard ends a dead connection anyway. It uses HTTP/1.1, because netguard's small HTTP/2 window would slow the upload
// of a long conversation.
func NewWorker() Worker {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return Worker{Office: toolclient.Client{Socket: channel.HostSocket}, Home: cmp.Or(os.Getenv("HOME"), channel.Home),
		Workspace: channel.Workspace, Scratch: os.TempDir(), Client: &http.Client{Transport: &http.Transport{Protocols: &protocols}}}
}

type object = map[string]any

// Key returns the placeholder for the model's API key, which netguard replaces with the real key. If the server takes no key, Key
// returns a dummy value, because client libraries require a key. netguard removes the dummy.
func Key(t harnessrpc.Turn) string {
	if t.KeyEnv == "" {
		return "none"
	}
	return os.Getenv(t.KeyEnv)
}

const (
	maxCallInput = 4000
	maxFailure   = 2000
)

// ReportCall tells the host that a tool call starts.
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
	w.Report = func(r harnessrpc.Report) {
		reporting.Lock()
		defer reporting.Unlock()
		_ = reports.Encode(r) // If the host has stopped reading, it is about to end this process.
	}
	tag, tagPath := rand.Text(), filepath.Join(w.Scratch, tagFile)
	// A leftover tag file means that the previous harness died during a turn. Kill any command that it left running.
	if last, err := os.ReadFile(tagPath); err == nil {
		killTagged(string(last))
		_ = os.Remove(tagPath)
	}
	w.Env = append(w.Env, tagVariable+"="+tag)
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
		_ = os.WriteFile(tagPath, []byte(tag), 0o600) // If this fails, as on a full disk, the turn still runs.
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
			killTagged(tag)
		}
		_ = os.Remove(tagPath)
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

// fatalSignals are the signals that make a Go program crash with a stack dump. Serve catches them, so that if the worker's commands
// send one to the harness, the result is not mistaken for a bug. A real fault, such as a nil dereference, still panics.
var fatalSignals = []os.Signal{syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS}

// errSignalled is wrapped in the error of a program that was ended by a signal.
var errSignalled = errors.New("signal")

// causedByWorker reports whether a turn failed in a way that the model's own commands can cause: by a signal, by using up the
// sandbox's disk or processes, or by damaging the harness's files.
func (w Worker) causedByWorker(ctx context.Context, failure error) bool {
	causes := []error{errSignalled, syscall.ENOSPC, syscall.EAGAIN, syscall.EACCES, syscall.EISDIR, syscall.ENOTDIR, syscall.EEXIST, syscall.ELOOP}
	crashed, isCrash := errors.AsType[crash](failure)
	// An external program returns no ENOSPC to match. So blame a full disk if the program crashed, or if its message mentions one.
	if !w.hasRoom(1) && (isCrash || strings.Contains(strings.ToLower(failure.Error()), syscall.ENOSPC.Error())) {
		return true
	}
	if isCrash {
		failure = crashed.error
	}
	return ctx.Err() != nil || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(failure, cause) })
}
