package gitserver

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"holdco/office"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
)

// This file keeps the repository in step with the firm's pull requests. Before the refs are listed or changed, the host asks the office
// for its orders and carries them out. So a worker who has just opened or approved a pull request finds that in git too.

// Reviews is the part of the office that knows the firm's pull requests. What is said of Office's methods holds for these too.
type Reviews interface {
	// Orders returns the current orders, which are never nil.
	Orders(ctx context.Context) (*office.ReviewOrders, error)
	BranchesListed(ctx context.Context, list office.BranchesListed) error
	// Merged stores the repository's new bundle, which is nil if no commit was made, and returns once the servers have committed
	// the merge. After an error, only Orders can tell whether they did.
	Merged(ctx context.Context, merge office.Merged, bundle io.ReadSeeker) error
}

// CatchUp carries out the office's orders. If that fails, it goes on trying in the background.
func (g *Git) CatchUp(ctx context.Context) error {
	return g.withRefLock(ctx, func() error { return nil })
}

// followOrders makes the merges that are ordered. The refs must be locked.
func (g *Git) followOrders(ctx context.Context) error {
	for failed := false; ; {
		orders, err := g.Reviews.Orders(ctx)
		if err != nil {
			return err
		}
		if err := g.adopt(ctx, orders); err != nil || orders.Merge == nil {
			return err
		}
		// The office refuses a merge that it no longer wants, which is no reason to fail a worker's request. So look once more.
		if err = g.merge(ctx, *orders.Merge); err == nil {
			err = g.reportRelease(ctx)
		}
		if err != nil && failed {
			return err
		}
		failed = err != nil
	}
}

// adopt does all that orders ask for, except the merge.
func (g *Git) adopt(ctx context.Context, orders *office.ReviewOrders) error {
	// The versions differ if the servers committed a push or a merge whose answer was lost.
	if g.Orders == nil || orders.Version != g.Orders.Version {
		g.Orders = nil // A load that fails leaves the sandbox with no known version.
		if err := g.reload(ctx, orders.Bundle); err != nil {
			return err
		}
	}
	g.Orders = orders
	var heads []ref
	for i, head := range orders.Heads {
		heads = append(heads, ref{gitrefs.PullHead(i + 1), head})
	}
	if !slices.Equal(heads, g.stored.pulls) {
		g.stored.pulls, g.dirty = heads, true
	}
	for _, commit := range orders.Reviewed {
		if !slices.Contains(g.stored.kept, commit) {
			g.stored.kept, g.dirty = append(g.stored.kept, commit), true
		}
	}
	if err := g.cleanUp(ctx); err != nil {
		return err
	}
	if orders.ListBranches {
		if err := g.listBranches(ctx); err != nil {
			return err
		}
	}
	return g.reportRelease(ctx)
}

func (g *Git) listBranches(ctx context.Context) error {
	branches := lists.Map(lists.Filter(g.stored.visible, func(r ref) bool { return strings.HasPrefix(r.name, branchPrefix) }),
		func(r ref) office.Ref { return office.Ref{Name: r.name, New: r.id} })
	if err := g.repo.findWriters(ctx, g.stored, branches); err != nil {
		return err
	}
	return g.Reviews.BranchesListed(ctx, office.BranchesListed{Branches: branches})
}

// findWriters sets the Writers of each branch among refs: the workers whose work is in its history, and not in the default branch's.
func (r repository) findWriters(ctx context.Context, s state, refs []office.Ref) error {
	isBranch := func(r office.Ref) bool { return strings.HasPrefix(r.Name, branchPrefix) && r.New != noObject }
	isTip := map[string]bool{}
	for _, branch := range lists.Filter(refs, isBranch) {
		isTip[branch.New] = true
	}
	if len(isTip) == 0 || len(s.work) == 0 {
		return nil
	}
	// The script prints each tip, and then the lists of work that have any of its objects.
	script := `base=` + s.tip() + `; mkdir -p "$0/unmerged"; : >"$0/merged"
		if [ -n "$base" ]; then "$@" rev-list --objects --no-object-names "$base" >"$0/merged"; sort -T "$0" -o "$0/merged" "$0/merged"; fi
		lists=
		for list in ` + strings.Join(slices.Collect(maps.Values(s.work)), " ") + `; do
			"$@" cat-file blob "$list" >"$0/work"; comm -23 "$0/work" "$0/merged" >"$0/unmerged/$list"; lists="$lists $list"
		done
		while read -r tip; do
			echo "$tip"; "$@" rev-list --objects --no-object-names "$tip" --not $base >"$0/all"; sort -T "$0" -o "$0/all" "$0/all"
			for list in $lists; do
				comm -12 "$0/all" "$0/unmerged/$list" >"$0/both"
				if [ -s "$0/both" ]; then echo "$list"; fi
			done
		done
		rm -r "$0/unmerged" "$0/merged" "$0/work" "$0/all" "$0/both"`
	found, err := r.ids(ctx, strings.NewReader(strings.Join(slices.Collect(maps.Keys(isTip)), "\n")+"\n"), r.script(script)...)
	if err != nil {
		return err
	}
	listsOf, tip := map[string][]string{}, ""
	for _, id := range found {
		if isTip[id] {
			tip = id
		}
		listsOf[tip] = append(listsOf[tip], id)
	}
	workers := slices.Sorted(maps.Keys(s.work))
	for i, branch := range refs {
		if isBranch(branch) {
			refs[i].Writers = lists.Filter(workers, func(worker string) bool { return slices.Contains(listsOf[branch.New], s.work[worker]) })
		}
	}
	return nil
}

// checkUnderReview refuses, in a firm with review, an update of any ref but an ordinary branch. No level of access passes it.
func checkUnderReview(name string, have state) *refusal {
	const advice = "Push a branch, as in git push origin HEAD:my-work, and call the office tool open_pull_request"
	switch {
	case strings.EqualFold(name, mainBranch), strings.EqualFold(name, have.defaultBranch):
		return &refusal{rule: "only a pull request changes " + strings.ToLower(name[len(branchPrefix):]), advice: advice}
	case strings.HasPrefix(name, tagPrefix):
		return &refusal{rule: "nobody pushes a tag in a firm with pull requests", advice: advice}
	case !strings.HasPrefix(name, branchPrefix):
		return &refusal{rule: fmt.Sprintf("only branches can be pushed in a firm with pull requests, and %.200q is none", name), advice: advice}
	}
	return nil
}
