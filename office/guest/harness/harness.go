// Package harness runs a worker's turns. It runs inside the worker's sandbox, and so is untrusted: it enforces nothing, never
// holds a real API key, and the host treats what it reports as a claim.
//
// A turn is run either by package builtin, or by an external program such as Claude Code, which this package keeps running between
// turns. Each external program has an adapter, in a file named after it.
package harness

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"strings"

	"holdco/internal/channel"
	"holdco/office/guest/toolclient"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/toolrpc"
)

// Worker is the environment in which a worker's turns run.
type Worker struct {
	Office toolrpc.Host
	// Home holds the conversation between turns. Commands start in Workspace.
	Home, Workspace string
	// Scratch is a folder that is not among the worker's saved files.
	Scratch string
	// Env is added to the process's environment, for commands and for Turn.KeyEnv.
	Env []string
	// Client sends requests to the model.
	Client *http.Client
	// Builtin runs a turn of the builtin harness, and returns the tokens used. It is nil in holdco-guest, which doesn't link it.
	Builtin func(context.Context, Worker, harnessrpc.Turn) (harnessrpc.Tokens, error)

	report func(harnessrpc.Report)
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
// returns a dummy, because clients insist on having one. netguard removes the dummy.
func (w Worker) Key(t harnessrpc.Turn) string {
	if t.KeyEnv == "" {
		return "none"
	}
	for _, pair := range slices.Backward(w.Env) {
		if value, ok := strings.CutPrefix(pair, t.KeyEnv+"="); ok {
			return value
		}
	}
	return os.Getenv(t.KeyEnv)
}
