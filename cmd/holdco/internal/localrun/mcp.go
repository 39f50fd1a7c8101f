//go:build linux

package localrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/install"
	"holdco/internal/mcpline"
)

const (
	// maxToolRuns is how many sandboxes run at once. Further calls wait.
	maxToolRuns = 4
	// maxToolCommand keeps a command within the kernel's limit on the length of one argument.
	maxToolCommand = 100 << 10
	maxToolStdin   = 8 << 20
)

// ServeMCP offers the runner as the MCP tool "run", until in or ctx ends.
func (r *Runner) ServeMCP(ctx context.Context, in io.Reader, out io.Writer) error {
	tool := runTool{r, ctx, make(chan struct{}, maxToolRuns)}
	server := mcp.NewServer(&mcp.Implementation{Name: "holdco", Version: install.Version()}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "run", Description: tool.description()}, tool.call)
	err := server.Run(ctx, mcpline.New(in, out))
	if ctx.Err() != nil {
		return nil //nolint:nilerr // MCP clients stop a server with a signal, so that is no failure.
	}
	return err
}

type runTool struct {
	*Runner
	// serverCtx ends all calls when the process is asked to stop.
	serverCtx context.Context
	slots     chan struct{}
}

type runCall struct {
	Command string  `json:"command" jsonschema:"a line or a script for sh"`
	Stdin   string  `json:"stdin,omitempty" jsonschema:"its standard input, such as a program for python3 - to run"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"a time limit, if it should be shorter than the usual one"`
}

func (t runTool) description() string {
	text := "Runs a shell command in a new Linux sandbox, and returns its status and output. No file or process outlasts the call. " +
		"The network is closed, except where the operator has opened it. Output beyond " + console.ByteSize(t.options.MaxOutput) + " loses its middle."
	if t.sandbox.Limit > 0 {
		text += fmt.Sprintf(" The command is killed after %s.", t.sandbox.Limit)
	}
	if len(t.sandbox.Mounts) > 0 {
		text += " These folders can be read: " + strings.Join(t.sandbox.Mounts, ", ")
	}
	return text
}

func (t runTool) call(ctx context.Context, _ *mcp.CallToolRequest, call runCall) (*mcp.CallToolResult, Result, error) {
	const year = 365 * 24 * 3600
	switch {
	case strings.TrimSpace(call.Command) == "" || strings.Contains(call.Command, "\x00"):
		return nil, Result{}, errors.New("command is empty or holds a zero byte; give a line for sh")
	case len(call.Command) > maxToolCommand || len(call.Stdin) > maxToolStdin:
		return nil, Result{}, fmt.Errorf("command may take %s, and stdin %s", console.ByteSize(maxToolCommand), console.ByteSize(maxToolStdin))
	case call.Timeout < 0 || call.Timeout > year:
		return nil, Result{}, errors.New("timeout_seconds must be above 0, and under a year")
	}
	limit := t.sandbox.Limit
	if asked := max(time.Duration(call.Timeout*float64(time.Second)), time.Millisecond); call.Timeout > 0 && (limit == 0 || asked < limit) {
		limit = asked
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.serverCtx, cancel)()
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return nil, Result{}, ctx.Err()
	}
	result, err := t.Capture(ctx, []string{"sh", "-c", "--", call.Command}, strings.NewReader(call.Stdin), limit)
	if err != nil {
		// The cause may name the host's paths and settings, so only the operator sees it, and not the model.
		console.Note(t.options.Stderr, "holdco: a run failed: %s", console.ErrorText(err))
		return nil, Result{}, errors.New("the sandbox failed; its operator's log has the cause")
	}
	return &mcp.CallToolResult{IsError: result.Status != console.ExitDone}, result, nil
}
