package spec

import (
	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
)

// These limits on the repository that a firm starts with are below those on a firm's repository, which leaves workers room to push.
const (
	// MaxRepoSize counts the bytes of the bundle.
	MaxRepoSize = 100 << 20
	MaxRepoTags = 900
)

var commitID = lazyre.New(`^[0-9a-f]{40}$`)

func checkRepo(firm *api.FirmSpec) error {
	switch repo := firm.GetRepo(); {
	case repo == nil:
	case repo.GetBundle() == nil:
		return yamlfile.Fieldf("repo", "has no bundle; upload one that holds the branch main")
	case repo.GetBundle().GetSize() > MaxRepoSize:
		return yamlfile.Fieldf("repo", "its bundle is over the limit of %d MiB; leave out old history or large files", MaxRepoSize>>20)
	case !commitID.MatchString(repo.GetCommit()):
		return yamlfile.Fieldf("repo", "%.60q is not the id of main's commit; give all 40 digits", repo.GetCommit())
	}
	return nil
}
