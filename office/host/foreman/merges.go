package foreman

import (
	"context"
	"io"

	"holdco/office"
	"holdco/office/host/gitserver"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// This file implements gitserver.Reviews for the git sandbox's plugin, by calling the servers.

// followMerges has git catch up with the firm's pull requests each time that the sandbox's wiring arrives, until ctx ends. The wiring
// changes whenever a merge is ordered.
func (g *gitPlugin) followMerges(ctx context.Context, git *gitserver.Git) {
	for ctx.Err() == nil {
		_, changed := g.signal.Load()
		_ = g.logged(ctx, git.CatchUp(ctx)) // After a failure, git tries again by itself.
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// ordersOf returns nil for a firm that has no pull requests.
func ordersOf(o *officerpc.ReviewOrders) *office.ReviewOrders {
	if o == nil {
		return nil
	}
	orders := &office.ReviewOrders{Enforced: o.GetEnforced(), Bundle: o.GetBundle(), Version: o.GetVersion(), Heads: o.GetHeads(), Reviewed: o.GetReviewed(),
		ListBranches: o.GetListBranches()}
	if m := o.GetMerge(); m != nil {
		orders.Merge = &office.MergeOrder{ID: m.GetId(), Head: m.GetHead(), Message: m.GetMessage(), AuthorName: m.GetAuthorName(),
			AuthorEmail: m.GetAuthorEmail(), Time: m.GetTime().AsTime()}
	}
	return orders
}

func (g *gitPlugin) Orders(ctx context.Context) (*office.ReviewOrders, error) {
	orders, err := g.Office.GetReviewOrders(ctx, g.Placement)
	return ordersOf(orders), g.logged(ctx, err)
}

func (g *gitPlugin) BranchesListed(ctx context.Context, list office.BranchesListed) error {
	_, err := g.Office.BranchesListed(ctx, &officerpc.BranchList{Sandbox: g.Placement, Branches: lists.Map(list.Branches, refMessage)})
	return g.logged(ctx, err)
}

func (g *gitPlugin) Merged(ctx context.Context, m office.Merged, bundle io.ReadSeeker) (err error) {
	if bundle != nil {
		if m.Bundle, err = g.Upload(ctx, bundle); err != nil {
			return g.logged(ctx, err)
		}
	}
	_, err = g.Office.Merged(ctx, &officerpc.MergeReport{Sandbox: g.Placement, Id: m.ID, Head: m.Head, Version: m.Version, Commit: m.Commit, Base: m.Base,
		Tag: m.Tag, Bundle: m.Bundle, Authors: m.Authors, Conflict: plugin.UTF8(m.Conflict), Failure: plugin.UTF8(m.Failure)})
	if err == nil && m.Commit != "" {
		g.Record(record.Freeform("merge", map[string]any{"pull_request": m.ID, "head": m.Head, "base": m.Base, "commit": m.Commit, "tag": m.Tag,
			"bundle": m.Bundle.GetDigest()}))
	}
	return g.logged(ctx, err)
}
