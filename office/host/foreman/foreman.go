// Package foreman looks after a firm's sandboxes on their host. It drives each worker's harness turn by
// turn, passes its office calls and its model's bills to the servers, and stands before the firm's git and
// its cluster.
// It runs outside the sandbox, decides nothing, and never takes a guest's word for who it is.
package foreman

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/rpc"
	"holdco/office/internal/officerpc"
)

const (
	// patience is how long a transfer is repeated while the cluster has no leader.
	patience   = time.Minute
	retryAfter = time.Second
)

// servers is the host's line to the office.
type servers struct {
	officerpc.DeskClient
	engine   api.EngineClient
	clusters officerpc.ClustersClient
}

// Attendants returns what makes an agent take firms' sandboxes.
func Attendants(conn grpc.ClientConnInterface) map[string]agent.Plugin {
	s := servers{officerpc.NewDeskClient(conn), api.NewEngineClient(conn), officerpc.NewClustersClient(conn)}
	return map[string]agent.Plugin{officerpc.WorkerAttendant: s.attendWorker, officerpc.GitAttendant: s.attendGit, officerpc.ClusterAttendant: s.attendCluster}
}

func (s servers) upload(ctx context.Context, content io.ReadSeeker) (blob *api.Blob, err error) {
	err = rpc.Repeat(ctx, patience, func() error {
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		blob, err = api.Upload(ctx, s.engine, content)
		return err
	})
	return blob, err
}

// download passes a blob's bytes to use, and again from the start if the servers go away meanwhile.
func (s servers) download(ctx context.Context, blob *api.Blob, use func(io.Reader) error) error {
	return rpc.Repeat(ctx, patience, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		content, err := api.Download(ctx, s.engine, blob)
		if err != nil {
			return err
		}
		return use(content)
	})
}

// persist calls try until it succeeds, and reports false if ctx ended first. A sandbox whose firm has
// ended is refused until its host hears of that, which is not worth a line in the log.
func persist(ctx context.Context, log *slog.Logger, what string, try func() error) bool {
	for {
		err := try()
		if err == nil {
			return true
		}
		if !rpc.Sleep(ctx, retryAfter) {
			return false
		}
		if code := status.Code(err); code != codes.FailedPrecondition && code != codes.NotFound {
			log.Warn(what+" failed; trying again", "cause", status.Convert(err).Message())
		}
	}
}

// text mends what a guest wrote, since a message holds only UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
