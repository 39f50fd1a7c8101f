package specfile

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
	"holdco/office/specfile/internal/gitimport"
)

// readRepo bundles the repository that the key repo names. The cells of a sweep that name one path share one bundle.
func (f *Firm) readRepo(in *firmFile) (err error) {
	written := strings.TrimSpace(in.Repo)
	switch {
	case !f.source.Names("repo"):
		return nil
	case written == "":
		return yamlfile.Fieldf("repo", "name a git repository, a bundle or a folder, or leave the key out for an empty repository")
	case strings.Contains(written, "://") || strings.HasPrefix(written, "git@"):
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
	for _, secret := range f.secretPaths(in) {
		if name, err := filepath.Rel(realPath(path), realPath(secret)); err == nil && repo.Files[filepath.ToSlash(name)] {
			return yamlfile.Fieldf("repo", "holds %s, so every worker could read the scenario or the checks; move that file out, or name a folder without it", yamlfile.Quote(secret))
		}
	}
	upload := Upload{Path: path, Blob: &api.Blob{}, Content: repo.Bundle, Notes: repo.Notes}
	f.Uploads = append(f.Uploads, upload)
	f.Spec.Repo = &api.RepoSpec{Bundle: upload.Blob, Commit: repo.Commit, RefsDigest: repo.RefsDigest}
	return nil
}

// secretPaths returns the paths of the files that would tell workers of the firm's scenario, or of what its checks look for.
func (f *Firm) secretPaths(in *firmFile) (paths []string) {
	if f.Spec.GetScenario() != nil || len(spec.Scorers(f.Spec)) > 0 {
		paths = append(paths, f.base.path)
	}
	if in.Scenario == nil {
		return paths
	}
	for _, named := range [][2]string{{"scenario.name", in.Scenario.Name}, {"scenario.objective", in.Scenario.Objective}} {
		if value := strings.TrimSpace(named[1]); spec.IsPath(value) {
			paths = append(paths, f.source.PathAt(named[0], value))
		}
	}
	return paths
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
