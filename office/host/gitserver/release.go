package gitserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/office"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
)

const (
	releasePrefix = gitrefs.ReleasePrefix

	// maxProblem limits, in characters, the explanation that git push shows when a tag can't be released, or not all of it.
	maxProblem = 1000

	minRetryInterval = 100 * time.Millisecond
	maxRetryInterval = 10 * time.Second
)

// reportRelease reports the newest release to the office, unless the office has already accepted that release.
func (g *Git) reportRelease(ctx context.Context) error {
	tags := g.stored.releases
	if g.ReleaseFolder == NoFolder || len(tags) == 0 || tags[len(tags)-1] == g.released {
		return nil
	}
	tag := tags[len(tags)-1]
	commit, err := g.repo.resolve(ctx, tag.id+"^{commit}")
	if err != nil {
		return err
	}
	release := office.Released{Tag: tag.name, Commit: cmp.Or(commit, tag.id)}
	var archive *spool.File
	if commit == "" {
		release.Problem = "it is not a tag of a commit"
	} else if archive, err = g.archive(ctx, &release); err != nil {
		return err
	}
	if archive != nil {
		defer archive.Close()
		// The tag holds the commit in the stored bundle. If this host dies before the next push, the next host comes here too.
		if err := g.keep(ctx, commit); err != nil {
			return err
		}
		if release.Authors, err = g.repo.authors(ctx, g.stored, commit); err != nil {
			return err
		}
	}
	if err := g.office.Released(ctx, release, archive); err != nil {
		return err
	}
	g.released, g.report = tag, release
	return nil
}

// releaseRemarks say what of a push's tags did not go to production. before is the newest release before the push.
func (g *Git) releaseRemarks(before ref, updates []office.Ref) (remarks []string) {
	if g.ReleaseFolder == NoFolder {
		return nil
	}
	ids := idsByName(g.stored.visible)
	tags := lists.Filter(updates, func(r office.Ref) bool { return strings.HasPrefix(r.Name, tagPrefix) && ids[r.Name] == r.New })
	if g.released == before {
		if at := slices.IndexFunc(tags, func(r office.Ref) bool { return !isRelease(r.Name) }); at >= 0 {
			return []string{fmt.Sprintf("The tag %q is stored, and releases nothing: only a tag named %s* does.", strings.TrimPrefix(tags[at].Name, tagPrefix), releasePrefix)}
		}
		return nil
	}
	if n := len(lists.Filter(tags, func(r office.Ref) bool { return isRelease(r.Name) })); n > 1 {
		remarks = append(remarks, fmt.Sprintf("Of this push's %d release tags, only %q, the last by name, counts as a release.", n, g.released.name))
	}
	if g.report.Problem != "" {
		return append(remarks, fmt.Sprintf("The tag %q is stored, but can't be released: %s. Production stays as it was. Mend that, and push a new %s* tag.",
			g.released.name, prompt.Clip(prompt.Line(g.report.Problem), maxProblem), releasePrefix))
	} else if g.report.Omitted != "" {
		return append(remarks, fmt.Sprintf("The tag %q is released without some of %s/: %s. Commit what you need as ordinary files, and push a new %s* tag.",
			g.released.name, g.ReleaseFolder, prompt.Clip(prompt.Line(g.report.Omitted), maxProblem), releasePrefix))
	}
	return remarks
}

// retryInBackground retries prepare and reportRelease until they work or the channel closes. The worker can't trigger a retry
// itself, because pushing the same tag again does nothing. The refs must be locked.
func (g *Git) retryInBackground() {
	if g.retrying {
		return
	}
	g.retrying = true
	go func() {
		for wait := minRetryInterval; ; wait = min(2*wait, maxRetryInterval) {
			select {
			case <-time.After(wait):
			case <-g.repo.guest.Done():
				return
			}
			ctx, cancel := uninterrupted(context.Background())
			err := g.withRefLock(ctx, func() error {
				err := g.reportRelease(ctx)
				g.retrying = err != nil
				return err
			})
			cancel()
			if err == nil {
				return
			}
		}
	}()
}
