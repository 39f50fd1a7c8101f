// Package harness plays a worker's turns in its sandbox: with an agent program such as Claude Code, which it
// keeps running, or with the loop of package builtin. It enforces nothing and never holds a real key, and the
// host takes what it reports as a claim.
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

// Worker is where turns run.
type Worker struct {
	Office toolrpc.Host
	// Home keeps the conversation between turns. Commands start in Workspace.
	Home, Workspace string
	// Scratch is a folder that no checkpoint holds.
	Scratch string
	// Env is added to the process's environment, for commands and for Turn.KeyEnv.
	Env []string
	// Client sends requests to the model.
	Client *http.Client
	// Builtin plays a turn of the builtin harness, and counts its tokens. It is nil in a program that lacks that harness.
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

// Key returns the placeholder. Programs insist on some key, and netguard removes one that stands for nothing.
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
