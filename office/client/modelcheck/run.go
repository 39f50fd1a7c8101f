package modelcheck

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
)

const (
	pollInterval = 100 * time.Millisecond
	// queueTimeout is how long a probe waits for a host with room, and removeTimeout how long for its firm to be deleted.
	queueTimeout  = time.Minute
	removeTimeout = 2 * time.Minute
	probeWorker   = "probe"
)

// Run starts the probe's firm, waits up to timeout for a verdict, and deletes the firm, even if ctx is cancelled. An error means
// that a call to the cluster failed.
func (p Probe) Run(ctx context.Context, client *api.Client, timeout time.Duration) (result Result, err error) {
	name := &api.Name{Name: "model-check-" + strings.ToLower(rand.Text()[:8])}
	spec := p.firm(name.GetName())
	spec.CeoName = probeWorker
	defer func() {
		result.Roles, result.Harness, result.Model = p.Roles, p.Setting.GetHarness(), p.Setting.GetModel()
	}()

	_, err = client.StartFirm(context.WithoutCancel(ctx), spec) // Cancelling this call could leave the firm behind.
	if status.Code(err) == codes.FailedPrecondition {
		return Result{Verdict: CannotStart, Cause: strings.ReplaceAll(status.Convert(err).Message(), "roles.ceo", "the role "+p.Roles[0])}, nil
	} else if err != nil {
		return Result{}, err
	}
	defer func() {
		removing, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		if _, left := client.DeleteFirm(removing, name); left != nil {
			err = fmt.Errorf("the check's firm is left; remove it with `holdco firm rm %s`, since this failed: %w", name.GetName(), left)
		}
	}()

	for began := time.Now(); rpc.Sleep(ctx, pollInterval); {
		seen, err := observe(ctx, client, name)
		if err != nil {
			return Result{}, err
		}
		switch result = seen.judge(); {
		case result.Verdict != "":
			return result, nil
		case seen.firm.GetState() == "queued" && time.Since(began) > min(queueTimeout, timeout):
			return Result{Verdict: Unknown, Cause: "there was no room for its sandbox: " + seen.firm.GetReason(), Fix: "make room, or start an agent, and check again"}, nil
		case time.Since(began) > timeout:
			return Result{Verdict: Unknown, Cause: cmp.Or(seen.lastFailure().GetFailure(), "no reply came within "+timeout.String()),
				Fix: "give a slow server a longer --timeout"}, nil
		}
	}
	return Result{}, ctx.Err()
}

// observe fetches the probe's state. It reads the transcript last, so that the transcript includes any request that ended the turn
// or the firm.
func observe(ctx context.Context, client *api.Client, name *api.Name) (seen evidence, err error) {
	if seen.firm, err = client.GetFirm(ctx, name); err != nil {
		return seen, err
	}
	turns, err := client.ListTurns(ctx, &api.ListTurnsRequest{Name: name.GetName(), Worker: probeWorker})
	if err != nil {
		return seen, err
	}
	transcript, err := client.GetTranscript(ctx, &api.GetTranscriptRequest{Name: name.GetName(), Worker: probeWorker})
	seen.turns, seen.entries = turns.GetTurns(), transcript.GetEntries()
	return seen, err
}
