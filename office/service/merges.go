package service

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
)

// This file has the calls with which the host of a firm's git sandbox follows and merges the firm's pull requests.

// reviewOrders returns nil for a firm that can have no pull requests.
func reviewOrders(f firm) *officerpc.ReviewOrders {
	o := office.ReviewOrdersOf(f)
	if o == nil {
		return nil
	}
	orders := &officerpc.ReviewOrders{Enforced: o.Enforced, Bundle: o.Bundle, Version: o.Version, Heads: o.Heads, Reviewed: o.Reviewed, ListBranches: o.ListBranches}
	if m := o.Merge; m != nil {
		orders.Merge = &officerpc.MergeOrder{Id: m.ID, Head: m.Head, Message: m.Message, AuthorName: m.AuthorName, AuthorEmail: m.AuthorEmail,
			Time: timestamppb.New(m.Time)}
	}
	return orders
}

func (a foremanAPI) GetReviewOrders(ctx context.Context, p *wire.Placement) (*officerpc.ReviewOrders, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.GitPlugin)
	if err != nil {
		return nil, err
	}
	if orders := reviewOrders(caller.firm); orders != nil {
		return orders, nil
	}
	return nil, preconditionError("the firm has no pull requests")
}

func (a foremanAPI) BranchesListed(ctx context.Context, r *officerpc.BranchList) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), nil, office.BranchesListed{Branches: lists.Map(r.GetBranches(), refOf)})
}

func (a foremanAPI) Merged(ctx context.Context, r *officerpc.MergeReport) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), r.GetBundle(), office.Merged{ID: r.GetId(), Head: r.GetHead(), Version: r.GetVersion(), Commit: r.GetCommit(),
		Base: r.GetBase(), Tag: r.GetTag(), Bundle: r.GetBundle(), Authors: r.GetAuthors(), Conflict: r.GetConflict(), Failure: r.GetFailure()})
}
