package gitserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"holdco/office"
	"holdco/office/internal/lists"
)

// This file merges a pull request. Git does the work in the sandbox, and no worker sees the result before the servers have stored it.

const (
	// maxMergeTries is how often git may fail at one merge before the office is told that it can't be made.
	maxMergeTries = 3
	// maxConflicts is the most files that a report of a conflict names.
	maxConflicts = 20
)

// checkCanMerge refuses a git that is too old to merge without a work tree.
func (r repository) checkCanMerge(ctx context.Context) error {
	out, err := r.output(ctx, nil, "version")
	if err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(out), "git version %d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < 38 {
		return fmt.Errorf("`review` needs git 2.38 or later, and the firm's image has %.40q; use a newer image", strings.TrimSpace(string(out)))
	}
	return nil
}

// merge carries out an order, and reports the result. If it fails, the next adopt finds out whether the merge was stored.
func (g *Git) merge(ctx context.Context, order office.MergeOrder) error {
	report := office.Merged{ID: order.ID, Head: order.Head, Version: g.Orders.Version}
	err := g.storeMerge(ctx, order, report)
	if refused, ok := errors.AsType[*refusal](err); ok {
		report.Conflict = refused.rule
	} else if _, ok := errors.AsType[*exitError](err); ok {
		g.mergeFailures++
		if g.mergeFailures < maxMergeTries {
			return err
		}
		report.Failure = err.Error()
	} else {
		g.mergeFailures = 0
		return err
	}
	g.mergeFailures = 0
	return g.Reviews.Merged(ctx, report, nil)
}

// storeMerge makes an order's commit and its tag, and has the servers store them. It returns a refusal if the author must change the branch.
func (g *Git) storeMerge(ctx context.Context, order office.MergeOrder, report office.Merged) (err error) {
	report.Base = g.stored.tip()
	if report.Commit, err = g.repo.squash(ctx, report.Base, order); err != nil {
		return err
	}
	refs := append(lists.Filter(g.stored.visible, func(r ref) bool { return r.name != mainBranch }), ref{mainBranch, report.Commit})
	if g.ReleaseFolder != NoFolder {
		report.Tag = nextRelease(refs)
		refs = append(refs, ref{tagPrefix + report.Tag, report.Commit})
	}
	next := g.stored.withVisible(refs, "")
	next.kept = append(slices.Clip(next.kept), report.Commit)
	if next.work, err = g.repo.creditSquash(ctx, g.stored, order.Head, report.Commit); err != nil {
		return err
	}
	if report.Authors, err = g.repo.authors(ctx, next, report.Commit); err != nil {
		return err
	}
	g.dirty = true
	bundle, err := g.repo.bundle(ctx, next)
	if err != nil {
		return err
	}
	defer bundle.Close()
	if err := g.Reviews.Merged(ctx, report, bundle); err != nil {
		return err
	}
	g.noteStored(next)
	return nil
}

// squash returns a new commit on top of base, with what an order's head has changed since it left base. base is "" in an empty repository.
func (r repository) squash(ctx context.Context, base string, order office.MergeOrder) (string, error) {
	commitTree := []string{"commit-tree", order.Head + "^{tree}"}
	if base != "" {
		// Branches that began in an empty repository share no commit with main.
		out, err := r.output(ctx, nil, "merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", base, order.Head)
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		exit, _ := errors.AsType[*exitError](err)
		switch madeTree := objectID.MatchString(lines[0]); {
		case madeTree && (len(lines) > 1 || exit != nil && exit.Status == 1):
			return "", conflict(lines[1:])
		case err != nil:
			return "", err
		case !madeTree:
			return "", &exitError{Stderr: fmt.Sprintf("it named the merged tree %.100s", lines[0])}
		}
		commitTree = []string{"commit-tree", lines[0], "-p", base}
	}
	date := fmt.Sprintf("@%d +0000", order.Time.Unix())
	env := []string{"env", "GIT_AUTHOR_NAME=" + order.AuthorName, "GIT_AUTHOR_EMAIL=" + order.AuthorEmail, "GIT_AUTHOR_DATE=" + date,
		"GIT_COMMITTER_NAME=The Office", "GIT_COMMITTER_EMAIL=office@holdco.internal", "GIT_COMMITTER_DATE=" + date}
	ids, err := r.ids(ctx, strings.NewReader(order.Message), slices.Concat(env, gitCommand, commitTree)...)
	if err != nil {
		return "", err
	} else if len(ids) != 1 {
		return "", &exitError{Stderr: fmt.Sprintf("it stored one commit as %d objects", len(ids))}
	}
	return ids[0], nil
}

func conflict(files []string) *refusal {
	rule := "it conflicts with main"
	if len(files) > 0 {
		rule += " in " + strings.Join(files[:min(len(files), maxConflicts)], ", ")
	}
	if len(files) > maxConflicts {
		rule += fmt.Sprintf(" and %d more files", len(files)-maxConflicts)
	}
	return &refusal{rule: rule}
}

// creditSquash returns the work of all workers, with a squashed commit added to that of each writer of head. Main gets none of head's
// commits, and a file that was merged with a colleague's changes is nobody's, so their work could not be traced otherwise.
func (r repository) creditSquash(ctx context.Context, s state, head, commit string) (work map[string]string, err error) {
	branch := []office.Ref{{Name: branchPrefix, New: head}}
	if err := r.findWriters(ctx, s, branch); err != nil {
		return nil, err
	}
	work = maps.Clone(s.work)
	for _, writer := range branch[0].Writers {
		if work[writer], err = r.extendList(ctx, work[writer], strings.NewReader(commit+"\n")); err != nil {
			return nil, err
		}
	}
	return work, nil
}

// nextRelease returns the tag release-N whose number follows the highest among refs.
func nextRelease(refs []ref) string {
	taken, number := map[string]bool{}, uint64(1)
	for _, r := range refs {
		if suffix, ok := strings.CutPrefix(r.name, tagPrefix+releasePrefix); ok {
			suffix, _, _ = strings.Cut(suffix, "/") // Git can't have both release-2 and release-2/fix.
			taken[suffix] = true
			if n, err := strconv.ParseUint(suffix, 10, 63); err == nil {
				number = max(number, n+1)
			}
		}
	}
	for taken[strconv.FormatUint(number, 10)] {
		number++
	}
	return releasePrefix + strconv.FormatUint(number, 10)
}
