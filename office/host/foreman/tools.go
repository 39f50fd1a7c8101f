package foreman

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/rpc"
	"holdco/office"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/toolrpc"
	"holdco/office/spec"
)

// lastReplyTimeout is how long a tool call still waits for the servers' reply after the call's context has ended.
const lastReplyTimeout = 2 * time.Second

// toolHandler implements toolrpc.Host. It passes a worker's tool calls to the servers, and transfers the files that they involve.
type toolHandler struct {
	*worker
	guest *channel.Client
	brief atomic.Pointer[officerpc.Brief]
	// transferMu allows one file transfer at a time, since each file is held in memory.
	transferMu sync.Mutex
	// callsMu is read-locked by each running call, so that flush can wait for them.
	callsMu sync.RWMutex
}

func (h *toolHandler) Tools(context.Context) ([]toolrpc.Tool, error) {
	var list []toolrpc.Tool
	for _, tool := range h.brief.Load().GetTools() {
		list = append(list, toolrpc.Tool{Name: tool.GetName(), Description: tool.GetDescription(), Schema: tool.GetSchema()})
	}
	return list, nil
}

func (h *toolHandler) Call(ctx context.Context, name string, args json.RawMessage) (string, bool, error) {
	h.callsMu.RLock()
	defer h.callsMu.RUnlock()
	h.liveness.wait()
	defer h.liveness.done()
	name = office.ResolveToolName(plugin.UTF8(name))
	reply, err := h.runCall(ctx, name, args)
	if err != nil {
		if ctx.Err() == nil {
			h.Log.Warn("an office call got no answer", "cause", status.Convert(err).Message())
		}
		if ctx.Err() == nil && status.Code(err) == codes.Unavailable {
			h.routeFailure.Store(new("the office did not answer a call: " + status.Convert(err).Message()))
		}
		return "", false, err
	}
	h.Record(events.OfficeCall{Tool: name, Args: string(args), ReadAs: reply.GetReadAs(), Reply: reply.GetText(), Refused: reply.GetRefused()})
	return reply.GetText(), reply.GetRefused(), nil
}

func (h *toolHandler) runCall(ctx context.Context, name string, args json.RawMessage) (reply *officerpc.ToolReply, err error) {
	if !office.IsIrreversible(name, args) {
		defer h.reply.start()()
	} else if failed := h.reply.awaitFailure(ctx); failed != "" {
		return refusal("this call can't be undone, and was not made, because %q failed in the same reply; "+
			"deal with that, or call again if it doesn't matter", failed), nil
	}
	reply, err = h.sendWithUpload(ctx, &officerpc.ToolCall{Sandbox: h.Placement, Tool: name, Args: args})
	if status.Code(err) == codes.FailedPrecondition {
		reply, err = refusal("%s", status.Convert(err).Message()), nil
	}
	if err == nil && reply.GetDownload() != nil {
		reply, err = h.writeDownload(ctx, reply)
	}
	if err != nil || reply.GetRefused() {
		h.reply.fail(name)
	}
	return reply, err
}

// flush waits until each running tool call has been written to the record, or has failed.
func (h *toolHandler) flush() {
	h.callsMu.Lock()
	defer h.callsMu.Unlock()
}

// submit sends a call, and waits for the reply a little longer than ctx lasts. A call that ends the firm or the worker's employment
// cancels ctx before it is answered, and must still go into the record.
func (h *toolHandler) submit(ctx context.Context, call *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastReplyTimeout, cancel) })()
	return h.Office.CallTool(longer, call)
}

func refusal(format string, a ...any) *officerpc.ToolReply {
	return &officerpc.ToolReply{Refused: true, Text: fmt.Sprintf(format, a...)}
}

// sendWithUpload submits a call, and uploads a file from the sandbox if the tool takes one. Such a call is first submitted as
// a dry run, so that the file is not uploaded if the office would refuse the call.
func (h *toolHandler) sendWithUpload(ctx context.Context, call *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	path, carries := office.UploadPath(call.GetTool(), call.GetArgs())
	if !carries {
		return h.submit(ctx, call)
	}
	h.transferMu.Lock()
	defer h.transferMu.Unlock()
	var content bytes.Buffer
	switch err := h.guest.ReadFile(ctx, path, spec.MaxFileSize, &content); {
	case errors.Is(err, channel.ErrTooLarge):
		return refusal("%.200q is larger than the drive's limit of %d MiB; split it, or keep it in git", path, spec.MaxFileSize>>20), nil
	case err != nil:
		return h.submit(ctx, call) // With no file attached, the office refuses the call with its own message.
	}
	call.Trial, call.Upload = true, &api.Blob{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(content.Bytes())), Size: int64(content.Len())}
	if reply, err := h.submit(ctx, call); err != nil || reply.GetRefused() {
		return reply, err
	}
	blob, err := h.Upload(ctx, bytes.NewReader(content.Bytes()))
	if err != nil {
		return nil, err
	}
	call.Trial, call.Upload = false, blob
	return h.submit(ctx, call)
}

func (h *toolHandler) writeDownload(ctx context.Context, reply *officerpc.ToolReply) (*officerpc.ToolReply, error) {
	h.transferMu.Lock()
	defer h.transferMu.Unlock()
	content, err := h.Fetch(ctx, reply.GetDownload())
	if err != nil {
		return nil, err
	}
	if err := h.guest.WriteFile(ctx, reply.GetPath(), 0o644, bytes.NewReader(content)); err != nil {
		return refusal("the file could not be written to %.200q (%.200s); give a path in your workspace", reply.GetPath(), plugin.UTF8(err.Error())), ctx.Err()
	}
	return reply, nil
}

// sameReplyWait is how long an irreversible call waits for the other calls of its reply to arrive. A harness may start them all at once.
const sameReplyWait = 150 * time.Millisecond

// replyCalls tracks the tool calls of the model's current reply, which are those made since its last request was admitted. A model
// writes all of a reply's calls before it sees any result. So a call that can't be undone (see office.IsIrreversible) must not run
// once another call of the same reply has failed.
type replyCalls struct {
	mu sync.Mutex
	// failed is the first tool that failed, or "".
	failed string
	// running has a channel for each running call that is not irreversible. The channel is closed when the call is answered.
	running []chan struct{}
}

// start registers a running call that is not irreversible. The caller must call end once the call is answered.
func (r *replyCalls) start() (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answered := make(chan struct{})
	r.running = append(r.running, answered)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running = slices.DeleteFunc(r.running, func(other chan struct{}) bool { return other == answered })
		close(answered)
	}
}

// begin is called at each new model request. That request shows the model the earlier failures, so they stop blocking its calls.
func (r *replyCalls) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = ""
}

func (r *replyCalls) fail(tool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = cmp.Or(r.failed, tool, "a call")
}

// awaitFailure waits until the running calls are answered, and returns the first tool that failed, or "".
func (r *replyCalls) awaitFailure(ctx context.Context) string {
	rpc.Sleep(ctx, sameReplyWait)
	r.mu.Lock()
	running := slices.Clone(r.running)
	r.mu.Unlock()
	for _, answered := range running {
		<-answered // This wait is bounded, because each call has a timeout.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

// ReportFailure notes that a tool failed inside the sandbox. A false report can only block the same worker's calls, so it is trusted.
func (h *toolHandler) ReportFailure(_ context.Context, tool string) error {
	h.reply.fail(tool)
	return nil
}
