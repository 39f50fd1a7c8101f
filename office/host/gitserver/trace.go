package gitserver

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"holdco/office"
)

// A push's trace has at most maxTraced commits in each list, and the history of at most maxTracedRefs refs besides main.
const (
	maxTraced     = 2000
	maxTracedRefs = 10
)

func needsAdmin(r office.Ref) bool {
	return r.Name == mainBranch || strings.HasPrefix(r.Name, tagPrefix)
}

// trace finds the new commits in a push, and the history of main and of the tags that it changed. The office uses them to tell
// whose work reaches production.
func (r request) trace(ctx context.Context, changed []office.Ref) (office.Pushed, error) {
	push := office.Pushed{Worker: r.worker, Refs: changed}
	var revisions []string
	traced := 0
	for i, ref := range changed {
		if ref.New == noObject {
			continue
		}
		revisions = append(revisions, ref.New)
		if ref.Name == mainBranch || needsAdmin(ref) && traced < maxTracedRefs {
			history, err := r.repo.commits(ctx, []string{ref.New})
			if err != nil {
				return push, err
			}
			changed[i].History, traced = history, traced+1
		}
	}
	if len(revisions) == 0 {
		return push, nil
	}
	for _, old := range r.stored {
		revisions = append(revisions, "^"+old.id)
	}
	var err error
	push.Fresh, err = r.repo.commits(ctx, revisions)
	return push, err
}

// commits lists the newest commits that revisions select.
func (r repository) commits(ctx context.Context, revisions []string) ([]string, error) {
	out, err := r.output(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), "rev-list", "--stdin", "--max-count="+strconv.Itoa(maxTraced))
	ids := strings.Fields(string(out))
	for _, id := range ids {
		if !objectID.MatchString(id) {
			return nil, fmt.Errorf("git listed the commit %.100q", id)
		}
	}
	return ids, err
}
