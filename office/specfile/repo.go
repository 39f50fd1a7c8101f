package specfile

import (
	"cmp"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
	"holdco/office/specfile/internal/gitimport"
)

// readRepo bundles the repository that the key repo names. The cells of a sweep that name one path share one bundle.
func (f *Firm) readRepo(written string) (err error) {
	if !f.source.Names("repo") {
		return nil
	} else if written = strings.TrimSpace(written); written == "" {
		return yamlfile.Fieldf("repo", "name a git repository, a bundle or a folder, or leave the key out for an empty repository")
	} else if strings.Contains(written, "://") || strings.HasPrefix(written, "git@") {
		return yamlfile.Fieldf("repo", "takes a path and not a URL, so that every run starts from the same commit; clone it, and name the folder")
	}
	path := f.source.PathAt("repo", written)
	repo := f.base.repos[path]
	if repo == nil {
		if repo, err = gitimport.Import(path); err != nil {
			return yamlfile.Fieldf("repo", "%s: %v", yamlfile.Quote(path), err)
		}
		f.base.repos[path] = repo
	}
	if needed := releaseNeeds(f.Spec); needed != "" && repo.Release != "" && !slices.Contains(repo.ReleaseTree, needed) {
		return yamlfile.Fieldf("repo", "its newest release tag, %s, must be live before the first turn, but has no %s; "+
			"tag a commit that has it, delete the release-* tags in a copy, or set `production: none`", yamlfile.Quote(repo.Release), needed)
	}
	upload := Upload{Path: path, Blob: &api.Blob{}, Content: repo.Bundle, Notes: repo.Notes}
	f.Uploads = append(f.Uploads, upload)
	f.Spec.Repo = &api.RepoSpec{Bundle: upload.Blob, Commit: repo.Commit, RefsDigest: repo.RefsDigest}
	return nil
}

// releaseNeeds returns the path that a release tag must have to go to production, or "" if the firm's tags release nothing.
func releaseNeeds(firmSpec *api.FirmSpec) string {
	switch {
	case cmp.Or(firmSpec.GetProduction(), spec.Static) == spec.Static:
		return "public/index.html"
	case spec.ReleasesByPipeline(firmSpec):
		return "deploy"
	}
	return ""
}
