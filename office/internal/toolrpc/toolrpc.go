// Package toolrpc is the protocol that carries a worker's tool calls from its sandbox to its host. It is shared by
// toolclient, which runs inside the sandbox, and toolserver, which runs on the host.
//
// A connection carries one Request and one Response, each a JSON value. No message names the caller: the host knows
// which worker is calling from the listener that accepted the connection.
package toolrpc

import (
	"context"
	"encoding/json"
)

// Tool describes a tool to a model. Schema is the JSON Schema of its arguments.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// Host lists and runs the office tools of one worker. Its last two methods are for calls that the office does not run itself,
// such as a harness's shell commands.
type Host interface {
	Tools(ctx context.Context) ([]Tool, error)
	// Call returns the text to show to the worker. An error means that the office gave no answer, so the
	// call may or may not have taken effect.
	Call(ctx context.Context, name string, args json.RawMessage) (text string, refused bool, err error)
	// ReportFailure tells the host that a tool call in the model's current reply has failed. Until the model's next
	// request, the host then refuses the calls that can't be undone, such as closing a task.
	ReportFailure(ctx context.Context, tool string) error
	// Blocked describes the connections that were blocked since its last call, and the access requests that were filed
	// for them. It returns "" if there were none. A harness appends the text to a shell command's result.
	Blocked(ctx context.Context) (string, error)
}

const (
	// Version is the version of this protocol. The host refuses a Request of any other.
	Version = 1
	// MaxRequest is the most bytes in a Request. It is well above the office's own limit on arguments, so that a call that is too long
	// usually reaches the office, whose refusal tells the model what to do.
	MaxRequest = 512 << 10
	// MaxResponse is the most bytes in a Response.
	MaxResponse = 4 << 20
)

// Request calls one method of Host. If none of Tool, Failed and Blocked is set, it calls Tools.
type Request struct {
	Version int `json:"version"`
	// Tool and Args are the arguments of Call.
	Tool *string         `json:"tool,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
	// Failed is the argument of ReportFailure.
	Failed  *string `json:"failed,omitempty"`
	Blocked bool    `json:"blocked,omitempty"`
}

// Response holds the results of the method that a Request called.
type Response struct {
	Tools   []Tool `json:"tools,omitempty"`
	Text    string `json:"text,omitempty"`
	Refused bool   `json:"refused,omitempty"`
	Error   string `json:"error,omitempty"`
}
