// Package harness plays a worker's turns in its sandbox: with an agent program such as Claude Code, which it
// keeps running, or with the loop of package builtin. It enforces nothing and never holds a real key, and the
// host takes what it reports as a claim.
package harness

import (
	"context"
	"net/http"
	"os"
	"slices"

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
	// Builtin plays a turn of the builtin harness, and counts its tokens. It is nil in a program that lacks that harness.
	Builtin func(context.Context, Worker, harnessrpc.Turn) (harnessrpc.Tokens, error)

	report func(harnessrpc.Report)
}

// ModelClient is for requests to a model. It has none of the default client's time limits, which a sandbox that is
// short of CPU can pass in a TLS handshake. netguard tells a slow connection from a dead one. It speaks HTTP/1.1,
// since netguard's small window for HTTP/2 would slow the upload of a long conversation.
var ModelClient = func() *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{Transport: &http.Transport{Protocols: &protocols}}
}()

type object = map[string]any

// Key returns the placeholder. Programs insist on some key, and netguard removes one that stands for nothing.
func (w Worker) Key(t harnessrpc.Turn) string {
	if t.KeyEnv == "" {
		return "none"
	}
	return w.getenv(t.KeyEnv)
}

func (w Worker) getenv(name string) string {
	for _, pair := range slices.Backward(w.Env) {
		if len(pair) > len(name) && pair[:len(name)+1] == name+"=" {
			return pair[len(name)+1:]
		}
	}
	return os.Getenv(name)
}
