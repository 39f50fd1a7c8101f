// Package plugin runs on a host, in the agent. It holds what the office's plugins (for workers, git and Kubernetes) have in
// common: their connection to the servers, and ways to retry while the servers are unavailable.
package plugin

import (
	"context"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/rpc"
	"holdco/office/internal/officerpc"
)

const (
	// ServerTimeout is how long a call or a transfer keeps trying while the cluster has no leader.
	ServerTimeout = time.Minute
	// RetryInterval is the pause between two tries.
	RetryInterval = time.Second
)

// Base is embedded in each plugin. It holds the plugin's sandbox, and clients for the servers.
type Base struct {
	agent.Sandbox
	Office officerpc.DeskClient
	Engine api.EngineClient
}

// NewBase returns a Base that reaches the servers over conn.
func NewBase(sandbox agent.Sandbox, conn grpc.ClientConnInterface) Base {
	return Base{sandbox, officerpc.NewDeskClient(conn), api.NewEngineClient(conn)}
}

// Upload stores content on the servers as a blob.
func (b *Base) Upload(ctx context.Context, content io.ReadSeeker) (blob *api.Blob, err error) {
	err = rpc.Retry(ctx, ServerTimeout, func() error {
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		blob, err = api.Upload(ctx, b.Engine, content)
		return err
	})
	return blob, err
}

// Download passes a blob's bytes to use. If the servers become unavailable meanwhile, it calls use again from the start.
func (b *Base) Download(ctx context.Context, blob *api.Blob, use func(io.Reader) error) error {
	return rpc.Retry(ctx, ServerTimeout, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		content, err := api.Download(ctx, b.Engine, blob)
		if err != nil {
			return err
		}
		return use(content)
	})
}

// Fetch reads a whole blob into memory, so the blob must be known to be small.
func (b *Base) Fetch(ctx context.Context, blob *api.Blob) (content []byte, err error) {
	err = b.Download(ctx, blob, func(r io.Reader) error {
		content, err = io.ReadAll(r)
		return err
	})
	return content, err
}

// Retry calls try until it succeeds, and reports false if ctx ended first. It logs each failure except FailedPrecondition and
// NotFound, which are normal once a firm has ended and until its sandboxes are deleted.
func (b *Base) Retry(ctx context.Context, what string, try func() error) bool {
	for {
		err := try()
		if err == nil {
			return true
		}
		if !rpc.Sleep(ctx, RetryInterval) {
			return false
		}
		if code := status.Code(err); code != codes.FailedPrecondition && code != codes.NotFound {
			b.Log.Warn(what+" failed; trying again", "cause", status.Convert(err).Message())
		}
	}
}

// Call calls a gRPC method through Base.Retry, and returns the method's reply.
func Call[Q, R any](ctx context.Context, b *Base, what string, method func(context.Context, Q, ...grpc.CallOption) (R, error), request Q) (reply R, ok bool) {
	ok = b.Retry(ctx, what, func() (err error) {
		reply, err = method(ctx, request)
		return err
	})
	return reply, ok
}

// SessionErr returns an error once ctx has ended or the channel to the guest is lost. Callers check it so as not to blame the
// guest for a command that failed only for that reason.
func SessionErr(ctx context.Context, guest *channel.Client) error {
	select {
	case <-guest.Done():
		return channel.ErrLost
	default:
		return ctx.Err()
	}
}

// UTF8 replaces the invalid bytes in text from a guest, because a Protobuf string must be valid UTF-8.
func UTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
