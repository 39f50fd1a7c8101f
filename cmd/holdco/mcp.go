//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"holdco/internal/mcpline"
)

const (
	// maxToolRuns is how many sandboxes run at once. Further calls wait.
	maxToolRuns = 4
	// maxToolCommand is below the kernel's limit on one argument.
	maxToolCommand = 100 << 10
	maxToolStdin   = 8 << 20
)

func init() { commands = append(commands, mcpCommand) }

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer `holdco run` as an MCP tool, on standard input and output",
		Long: `Offer "holdco run" as the MCP tool "run", on standard input and output.

Each call gets a new sandbox. The flags say what that is; a call can choose only
its shell line, its input and a shorter time limit.`,
		Args: takes(),
	}
	flags := addRunFlags(cmd, "return")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := flags.runner(cmd)
		if err != nil {
			return err
		}
		defer r.close()
		tool := runTool{r, make(chan struct{}, maxToolRuns)}
		server := mcp.NewServer(&mcp.Implementation{Name: "holdco", Version: version()}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "run", Description: tool.description()}, tool.call)
		err = server.Run(cmd.Context(), mcpline.New(cmd.InOrStdin(), cmd.OutOrStdout()))
		if cmd.Context().Err() != nil {
			return nil // a signal is how clients end a server
		}
		return err
	}
	return cmd
}

type runTool struct {
	*runner
	slots chan struct{}
}

type runCall struct {
	Command string  `json:"command" jsonschema:"a line or a script for sh"`
	Stdin   string  `json:"stdin,omitempty" jsonschema:"its standard input, such as a program for python3 - to run"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"a time limit, if it should be shorter than the usual one"`
}

func (t runTool) description() string {
	text := "Runs a shell command in a new Linux sandbox, and returns its status and output. No file or process outlasts the call. " +
		"The network is closed, except where the operator has opened it. Output beyond " + t.flags.maxOutput.String() + " loses its middle."
	if t.sandbox.Limit > 0 {
		text += fmt.Sprintf(" The command is killed after %s.", t.sandbox.Limit)
	}
	if len(t.sandbox.Mounts) > 0 {
		text += " These folders can be read: " + strings.Join(t.sandbox.Mounts, ", ")
	}
	return text
}

func (t runTool) call(ctx context.Context, _ *mcp.CallToolRequest, call runCall) (*mcp.CallToolResult, runResult, error) {
	const year = 365 * 24 * 3600
	switch {
	case strings.TrimSpace(call.Command) == "" || strings.Contains(call.Command, "\x00"):
		return nil, runResult{}, errors.New("command is empty or holds a zero byte; give a line for sh")
	case len(call.Command) > maxToolCommand || len(call.Stdin) > maxToolStdin:
		return nil, runResult{}, fmt.Errorf("command may take %s, and stdin %s", byteSize(maxToolCommand), byteSize(maxToolStdin))
	case call.Timeout < 0 || call.Timeout > year:
		return nil, runResult{}, errors.New("timeout_seconds must be above 0, and under a year")
	}
	limit := t.sandbox.Limit
	if asked := max(time.Duration(call.Timeout*float64(time.Second)), time.Millisecond); call.Timeout > 0 && (limit == 0 || asked < limit) {
		limit = asked
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.cmd.Context(), cancel)()
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return nil, runResult{}, ctx.Err()
	}
	result, err := t.capture(ctx, []string{"sh", "-c", "--", call.Command}, strings.NewReader(call.Stdin), limit)
	if err != nil {
		// The cause may name the host's paths and settings, so it is for the operator alone.
		note(t.cmd, "holdco: a run failed: %s", errorText(err))
		return nil, runResult{}, errors.New("the sandbox failed; its operator's log has the cause")
	}
	return &mcp.CallToolResult{IsError: result.Status != exitDone}, result, nil
}
