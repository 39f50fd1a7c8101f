package service

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/office/internal/gitrefs"
	"holdco/office/spec"
)

// checkRepo checks that the refs in the bundle of a starting repository are what its spec says. It doesn't read the bundle's objects: if
// those are damaged, the git sandbox fails before any worker starts. repo may be nil.
func (s *service) checkRepo(ctx context.Context, repo *api.RepoSpec) error {
	if repo == nil {
		return nil
	}
	file, err := s.engine.OpenBlob(ctx, repo.GetBundle())
	if err != nil {
		return err
	}
	defer file.Close()
	refs, err := gitrefs.ReadHeader(bufio.NewReader(file))
	if err == nil {
		err = checkStartingRefs(repo, refs)
	}
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "repo: the bundle can't be used, since %v; make it with `git bundle create FILE main --tags`", err)
	}
	return nil
}

func checkStartingRefs(repo *api.RepoSpec, refs []gitrefs.Ref) error {
	tags := 0
	for _, ref := range refs {
		switch isTag := strings.HasPrefix(ref.Name, gitrefs.Tags); {
		case isTag && gitrefs.ValidName(ref.Name):
			tags++
		case ref.Name != gitrefs.Main && ref.Name != "HEAD" && !strings.HasPrefix(ref.Name, gitrefs.Hidden):
			return fmt.Errorf("its ref %.200q is neither main nor a tag with a name of at most %d bytes", ref.Name, gitrefs.MaxName)
		}
	}
	switch {
	case tags > spec.MaxRepoTags:
		return fmt.Errorf("it has %d tags, and the limit is %d", tags, spec.MaxRepoTags)
	case !slices.Contains(refs, gitrefs.Ref{Name: gitrefs.Main, ID: repo.GetCommit()}):
		return errors.New("it has no branch main at the commit " + repo.GetCommit())
	case repo.GetRefsDigest() != "" && repo.GetRefsDigest() != gitrefs.Digest(refs):
		return errors.New("refs_digest is not the digest of its refs")
	}
	return nil
}
