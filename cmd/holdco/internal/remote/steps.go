package remote

import (
	"context"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
)

const (
	// reconnectTimeout is how long EachStep tries to reconnect. That is enough for a server's restart and an election.
	reconnectTimeout  = time.Minute
	reconnectInterval = 250 * time.Millisecond
)

// FollowFirm prints a firm's steps until the firm ends, and returns the ended firm.
func FollowFirm(ctx context.Context, client *api.Client, firm string, w io.Writer, prefix string) (*api.Firm, error) {
	if err := EachStep(ctx, client, firm, true, func(step *api.Step) error { return PrintStep(w, prefix, step) }); err != nil {
		return nil, err
	}
	return client.GetFirm(ctx, &api.Name{Name: firm})
}

// PrintStep prints a step as one line, in a single Write.
func PrintStep(w io.Writer, prefix string, step *api.Step) error {
	_, err := fmt.Fprintf(w, "%s%s  %s\n", prefix, step.Time.AsTime().Local().Format(time.TimeOnly), termtext.Line(step.Text))
	return err
}

// EachStep visits each of a firm's steps once. A firm can run for hours, so when a server goes away EachStep
// reconnects and continues after the last step that it saw.
func EachStep(ctx context.Context, client *api.Client, firm string, follow bool, visit func(*api.Step) error) error {
	request := &api.ListStepsRequest{Name: firm, Follow: follow}
	var lostAt time.Time
	for {
		stream, err := client.ListSteps(ctx, request)
		if err == nil {
			opened := time.Now()
			err = rpc.Each(stream.Recv, func(step *api.Step) error {
				request.After, lostAt = step.Seq, time.Time{}
				return visit(step)
			})
			if time.Since(opened) > reconnectTimeout { // The stream stayed open, so the cluster was up even if no step came.
				lostAt = time.Time{}
			}
		}
		if lostAt.IsZero() {
			lostAt = time.Now()
		}
		if status.Code(err) != codes.Unavailable || time.Since(lostAt) > reconnectTimeout {
			return err
		}
		if !rpc.Sleep(ctx, reconnectInterval) {
			return ctx.Err()
		}
	}
}
