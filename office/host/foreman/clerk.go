package foreman

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/toolrpc"
	"holdco/office/internal/turns"
)

// lastAnswer is how long the office's answer is waited for once a session is over.
const lastAnswer = 2 * time.Second

// clerk takes a worker's office calls to the servers, with the files that go either way.
type clerk struct {
	*worker
	guest *channel.Client
	brief atomic.Pointer[officerpc.Brief]
	// carrying allows one file at a time, since each is held in memory.
	carrying sync.Mutex
	// calling is shared by the calls under way.
	calling sync.RWMutex
}

func (c *clerk) Tools(context.Context) ([]toolrpc.Tool, error) {
	var list []toolrpc.Tool
	for _, tool := range c.brief.Load().GetTools() {
		list = append(list, toolrpc.Tool{Name: tool.GetName(), Description: tool.GetDescription(), Schema: tool.GetSchema()})
	}
	return list, nil
}

func (c *clerk) Call(ctx context.Context, name string, args json.RawMessage) (string, bool, error) {
	c.calling.RLock()
	defer c.calling.RUnlock()
	c.pulse.wait()
	defer c.pulse.done()
	name = office.ToolMeant(text(name))
	reply, err := c.answer(ctx, name, args)
	if err != nil {
		if ctx.Err() == nil {
			c.box.Log.Warn("an office call got no answer", "cause", status.Convert(err).Message())
		}
		if ctx.Err() == nil && status.Code(err) == codes.Unavailable {
			c.cutOff.Store(new("the office did not answer a call: " + status.Convert(err).Message()))
		}
		return "", false, err
	}
	detail := map[string]any{"tool": name, "args": string(args), "reply": reply.GetText(), "refused": reply.GetRefused()}
	if reply.GetReadAs() != "" {
		detail["read_as"] = reply.GetReadAs()
	}
	c.box.Record(turns.KindOffice, detail)
	return reply.GetText(), reply.GetRefused(), nil
}

func (c *clerk) answer(ctx context.Context, name string, args json.RawMessage) (reply *officerpc.ToolReply, err error) {
	if !office.Closes(name, args) {
		defer c.reply.start()()
	} else if failed := c.reply.awaitFailure(ctx); failed != "" {
		return refusal("this call can't be undone, and was not made, because %q failed in the same reply; "+
			"deal with that, or call again if it doesn't matter", failed), nil
	}
	reply, err = c.send(ctx, &officerpc.ToolCall{Sandbox: c.box.Placement, Tool: name, Args: args})
	if status.Code(err) == codes.FailedPrecondition {
		reply, err = refusal("%s", status.Convert(err).Message()), nil
	}
	if err == nil && reply.GetDownload() != nil {
		reply, err = c.deliver(ctx, reply)
	}
	if err != nil || reply.GetRefused() {
		c.reply.fail(name)
	}
	return reply, err
}

// flush returns once the calls under way are in the record, or have been given up.
func (c *clerk) flush() {
	c.calling.Lock()
	defer c.calling.Unlock()
}

// submit outlasts ctx a little. A call that ends the firm or its caller's contract ends the session before it is
// answered, and belongs in the record all the same.
func (c *clerk) submit(ctx context.Context, call *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastAnswer, cancel) })()
	return c.CallTool(longer, call)
}

func refusal(format string, a ...any) *officerpc.ToolReply {
	return &officerpc.ToolReply{Refused: true, Text: fmt.Sprintf(format, a...)}
}

func (c *clerk) send(ctx context.Context, call *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	path, carries := office.UploadPath(call.GetTool(), call.GetArgs())
	if !carries {
		return c.submit(ctx, call)
	}
	c.carrying.Lock()
	defer c.carrying.Unlock()
	var content bytes.Buffer
	switch err := c.guest.ReadFile(ctx, path, office.MaxFileSize, &content); {
	case errors.Is(err, channel.ErrTooLarge):
		return refusal("%.200q is larger than the drive's limit of %d MiB; split it, or keep it in git", path, office.MaxFileSize>>20), nil
	case err != nil:
		return c.submit(ctx, call) // which the office refuses in its own words
	}
	call.Trial, call.Upload = true, &api.Blob{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(content.Bytes())), Size: int64(content.Len())}
	if reply, err := c.submit(ctx, call); err != nil || reply.GetRefused() {
		return reply, err
	}
	blob, err := c.upload(ctx, bytes.NewReader(content.Bytes()))
	if err != nil {
		return nil, err
	}
	call.Trial, call.Upload = false, blob
	return c.submit(ctx, call)
}

func (c *clerk) deliver(ctx context.Context, reply *officerpc.ToolReply) (*officerpc.ToolReply, error) {
	c.carrying.Lock()
	defer c.carrying.Unlock()
	content, err := c.fetch(ctx, reply.GetDownload())
	if err != nil {
		return nil, err
	}
	if err := c.guest.WriteFile(ctx, reply.GetPath(), 0o644, bytes.NewReader(content)); err != nil {
		return refusal("the file could not be written to %.200q (%.200s); give a path in your workspace", reply.GetPath(), text(err.Error())), ctx.Err()
	}
	return reply, nil
}

// fetch returns a blob that is known to be small.
func (s servers) fetch(ctx context.Context, blob *api.Blob) (content []byte, err error) {
	err = s.download(ctx, blob, func(r io.Reader) error {
		content, err = io.ReadAll(r)
		return err
	})
	return content, err
}
