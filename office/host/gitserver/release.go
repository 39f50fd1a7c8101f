package gitserver

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"holdco/office"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/site"
)

const (
	releasePrefix = "release-"
	// Under orderPrefix, hidden refs named INDEX/TAG record the order in which releases were pushed. Git keeps no such order, and workers
	// control the tags' dates and names. Because these are refs, the bundle stores the order too.
	orderPrefix = "refs/holdco/"

	// maxProblem limits, in characters, the explanation that git push shows when a tag can't be released.
	maxProblem = 500

	minRetryInterval = 100 * time.Millisecond
	maxRetryInterval = 10 * time.Second
)

// readRefs lists the refs, having first brought the order of releases up to date.
func (g *Git) readRefs(ctx context.Context) ([]ref, error) {
	listed, err := g.repo.refs(ctx)
	if err != nil {
		return nil, err
	}
	refs := visibleRefs(listed)
	order := currentReleases(listed)
	if slices.Equal(order, recordedReleases(listed)) {
		return listed, nil
	}
	for i, tag := range order {
		refs = append(refs, ref{fmt.Sprintf("%s%d/%s", orderPrefix, i, tag.name), tag.id})
	}
	return refs, g.repo.setRefs(ctx, refs)
}

// visibleRefs returns the refs that workers can see, which are all but those under orderPrefix.
func visibleRefs(refs []ref) []ref {
	return lists.Filter(refs, func(r ref) bool { return !strings.HasPrefix(r.name, orderPrefix) })
}

// recordedReleases returns the tags that are listed under orderPrefix, oldest first and by their short names.
func recordedReleases(refs []ref) []ref {
	var tags []ref
	for _, r := range refs {
		if rest, ok := strings.CutPrefix(r.name, orderPrefix); ok {
			_, name, _ := strings.Cut(rest, "/")
			tags = append(tags, ref{name, r.id})
		}
	}
	return tags
}

// currentReleases returns recordedReleases without the deleted tags, and with new or moved release tags added at the end.
func currentReleases(refs []ref) []ref {
	ids := idsByName(refs)
	tags := slices.DeleteFunc(recordedReleases(refs), func(tag ref) bool { return ids[tagPrefix+tag.name] != tag.id })
	for _, r := range refs {
		name, isTag := strings.CutPrefix(r.name, tagPrefix)
		if tag := (ref{name, r.id}); isTag && strings.HasPrefix(name, releasePrefix) && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

// reportRelease reports the newest release to the office, unless the office has already accepted that release.
func (g *Git) reportRelease(ctx context.Context) error {
	tags := recordedReleases(g.stored)
	if g.releaseFolder == NoFolder || len(tags) == 0 || tags[len(tags)-1] == g.released {
		return nil
	}
	tag := tags[len(tags)-1]
	commit, err := g.repo.resolve(ctx, tag.id+"^{commit}")
	if err != nil {
		return err
	}
	release := office.Released{Tag: tag.name, Commit: cmp.Or(commit, tag.id), Problem: "it is not a tag of a commit"}
	var archive *spool.File
	if commit != "" {
		if archive, release.Problem, err = g.archive(ctx, commit); err != nil {
			return err
		} else if archive != nil {
			defer archive.Close()
		}
	}
	if err := g.office.Released(ctx, release, archive); err != nil {
		return err
	}
	g.released, g.problem = tag, release.Problem
	return nil
}

// releaseRemark says why a push's tag did not go to production, or returns "". before is the newest release before the push.
func (g *Git) releaseRemark(before ref, updates []office.Ref) string {
	if g.releaseFolder == NoFolder {
		return ""
	}
	if g.released != before {
		if g.problem == "" {
			return ""
		}
		return fmt.Sprintf("The tag %q is stored, but can't be released: %s. Production stays as it was. Mend that, and push a new %s* tag.",
			g.released.name, prompt.Clip(prompt.Line(g.problem), maxProblem), releasePrefix)
	}
	ids := idsByName(g.stored)
	for _, update := range updates {
		if name, isTag := strings.CutPrefix(update.Name, tagPrefix); isTag && !strings.HasPrefix(name, releasePrefix) && ids[update.Name] == update.New {
			return fmt.Sprintf("The tag %q is stored, and releases nothing: only a tag named %s* does.", name, releasePrefix)
		}
	}
	return ""
}

// archive returns the zip of a commit's release folder, or else the problem with that folder.
func (g *Git) archive(ctx context.Context, commit string) (_ *spool.File, problem string, _ error) {
	if tree, err := g.repo.resolve(ctx, commit+":"+g.releaseFolder+"/"); tree == "" {
		return nil, "it has no " + g.releaseFolder + "/ folder", err
	}
	archive, err := spool.Fill(site.MaxArchive, func(w io.Writer) error {
		return g.repo.git(ctx, nil, w, "archive", "--format=zip", commit+":"+g.releaseFolder)
	})
	if exit, ok := errors.AsType[*exitError](err); ok {
		return nil, g.releaseFolder + "/ can't be packed: " + exit.Error(), nil
	} else if errors.Is(err, spool.ErrTooLarge) {
		return nil, fmt.Sprintf("%s/ packs to more than %d MiB", g.releaseFolder, site.MaxArchive>>20), nil
	} else if err != nil {
		return nil, "", err
	}
	files, err := zip.NewReader(archive, archive.Size())
	if err == nil && g.releaseFolder == SiteFolder {
		err = site.Check(files)
	}
	if err != nil {
		archive.Close()
		return nil, fmt.Sprint("in ", g.releaseFolder, "/, ", err), nil
	}
	return archive, "", nil
}

// retryReleaseInBackground retries reportRelease until it works or the channel closes. The worker can't trigger a retry
// itself, because pushing the same tag again does nothing.
func (g *Git) retryReleaseInBackground() {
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
