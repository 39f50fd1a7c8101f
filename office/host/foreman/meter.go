package foreman

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/netguard"
	"holdco/office/internal/officerpc"
)

// meter charges a worker for what netguard counts.
type meter struct{ *worker }

func (m meter) Admit(ctx context.Context, id string, estimate, outputLimit int64) error {
	_, err := m.AdmitModel(ctx, &officerpc.Admission{Sandbox: m.box.Placement, Id: id, Estimate: estimate, OutputLimit: outputLimit})
	switch refusal := status.Convert(err); refusal.Code() {
	case codes.OK:
		m.reply.begin()
		return nil
	case codes.ResourceExhausted:
		return budgetSpent(refusal.Message())
	case codes.Aborted, codes.Unavailable, codes.DeadlineExceeded: // The last two pass once the servers have a leader.
		return netguard.ErrThrottled
	default:
		return errors.New(refusal.Message())
	}
}

func (m meter) Renew(ctx context.Context, id string) error {
	_, err := m.AdmitModel(ctx, &officerpc.Admission{Sandbox: m.box.Placement, Id: id, Renewal: true})
	return err
}

func (m meter) Settle(ctx context.Context, id string, u netguard.Usage) error {
	_, err := m.SettleModel(ctx, &officerpc.Settlement{Sandbox: m.box.Placement, Id: id, Input: u.Input, CacheWrite: u.CacheWrite,
		CacheRead: u.CacheRead, Output: u.Output, Estimated: u.Estimated, Status: int32(u.Status), Failure: text(u.Failure), Kind: u.Kind,
		Throttled: u.Throttled, RetryAfter: durationpb.New(u.RetryAfter), LastLine: text(u.LastLine), Empty: u.Empty})
	return err
}

// budgetSpent is netguard.ErrBudgetSpent in the office's words.
type budgetSpent string

func (e budgetSpent) Error() string { return string(e) }
func (budgetSpent) Unwrap() error   { return netguard.ErrBudgetSpent }
