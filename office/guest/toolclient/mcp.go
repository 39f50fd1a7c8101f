package toolclient

import (
	"context"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"holdco/internal/mcpline"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

// ServeMCP offers an office's tools to one MCP client, until in or ctx ends.
func ServeMCP(ctx context.Context, o toolrpc.Host, in io.Reader, out io.Writer) error {
	list, err := o.Tools(ctx)
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "office", Version: "1"}, nil)
	for _, t := range list {
		// Server.AddTool doesn't validate arguments against the schema, so the office can refuse bad ones with its own message.
		server.AddTool(&mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				text, failed, err := o.Call(ctx, t.Name, req.Params.Arguments)
				if err != nil {
					text, failed = err.Error(), true
				}
				if failed {
					text = prompt.ErrorPrefix + text
				}
				return &mcp.CallToolResult{IsError: failed, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
			})
	}
	// A call of an unknown tool never reaches a handler, so report its failure to the office here.
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if call, ok := req.(*mcp.CallToolRequest); ok && err != nil {
				_ = o.ReportFailure(ctx, call.Params.Name) // The client gets the original error either way.
			}
			return result, err
		}
	})
	return server.Run(ctx, mcpline.New(in, out))
}
