package gitserver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/office"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
)

const (
	// Under defaultPrefix, one ref has the name of the default branch, while that is not main.
	defaultPrefix = gitrefs.Hidden + "default/"
	// Under workPrefix, a ref that is named after a worker leads to a blob that lists that worker's work. See trace.go.
	workPrefix = gitrefs.Hidden + "work/"

	masterBranch = branchPrefix + "master"
)

// state is all that a bundle stores besides objects: the refs that workers see, and what the hidden refs record. Only Open reads the
// hidden refs from the sandbox. From then on the host keeps them, and writes them there.
type state struct {
	visible []ref
	// releases holds the release tags by their short names, in the order in which they were pushed.
	releases []ref
	// defaultBranch is the full name of the branch that HEAD names, and that only an admin may push.
	defaultBranch string
	// kept lists the starting commit and every commit that was released or reviewed, and shallow the commits whose parents are absent.
	kept, shallow []string
	// work maps a worker to the id of the blob that lists its work.
	work map[string]string
	// pulls has the ref of each pull request.
	pulls []ref
	// underReview says that no push can change which branch is the default.
	underReview bool
}

// tip returns the commit of the default branch, or "" if there is none.
func (s state) tip() string { return idsByName(s.visible)[s.defaultBranch] }

// parseState reads a state from a repository's refs, which are sorted with numbers in names as numbers.
func parseState(refs []ref, underReview bool) state {
	s := state{underReview: underReview, defaultBranch: mainBranch, work: map[string]string{}}
	for _, r := range refs {
		rest, hidden := strings.CutPrefix(r.name, gitrefs.Hidden)
		_, name, _ := strings.Cut(rest, "/")
		switch {
		case strings.HasPrefix(r.name, gitrefs.Pulls):
			s.pulls = append(s.pulls, r)
		case !hidden:
		case strings.HasPrefix(r.name, gitrefs.Kept):
			s.kept = append(s.kept, r.id)
		case strings.HasPrefix(r.name, gitrefs.Shallow):
			s.shallow = append(s.shallow, r.id)
		case strings.HasPrefix(r.name, workPrefix):
			s.work[name] = r.id
		case strings.HasPrefix(r.name, defaultPrefix):
			s.defaultBranch = branchPrefix + name
		default:
			s.releases = append(s.releases, ref{name, r.id})
		}
	}
	return s.withVisible(refs, "")
}

// refs returns all of the state's refs, the hidden ones too.
func (s state) refs() []ref {
	refs := slices.Concat(s.visible, s.pulls)
	for i, tag := range s.releases {
		refs = append(refs, ref{gitrefs.Order(i, tag.name), tag.id})
	}
	if s.defaultBranch != mainBranch {
		refs = append(refs, ref{defaultPrefix + strings.TrimPrefix(s.defaultBranch, branchPrefix), s.tip()})
	}
	for _, id := range s.kept {
		refs = append(refs, ref{gitrefs.Kept + id, id})
	}
	for _, id := range s.shallow {
		refs = append(refs, ref{gitrefs.Shallow + id, id})
	}
	for _, worker := range slices.Sorted(maps.Keys(s.work)) {
		refs = append(refs, ref{workPrefix + worker, s.work[worker]})
	}
	return refs
}

// withVisible returns the state after the visible refs have become those among listed. Release tags that are new or have moved go to
// the end of the order. The default branch is main. Until main exists, it stays as it is, or becomes master, or else candidate.
func (s state) withVisible(listed []ref, candidate string) state {
	s.visible = lists.Filter(listed, func(r ref) bool { return isPushable(r.name) })
	ids := idsByName(s.visible)
	s.releases = lists.Filter(s.releases, func(tag ref) bool { return ids[tagPrefix+tag.name] == tag.id })
	ordered := idsByName(s.releases)
	for _, r := range s.visible {
		if name := strings.TrimPrefix(r.name, tagPrefix); isRelease(r.name) && ordered[name] == "" {
			s.releases = append(s.releases, ref{name, r.id})
		}
	}
	choices := []string{mainBranch, s.defaultBranch, masterBranch, candidate}
	if s.underReview {
		choices = choices[:2]
	}
	s.defaultBranch = choices[max(0, slices.IndexFunc(choices, func(name string) bool { return ids[name] != "" }))]
	return s
}

func isRelease(name string) bool { return strings.HasPrefix(name, tagPrefix+releasePrefix) }

// firstBranch returns the first branch that a push creates in a repository that has none, or "".
func (s state) firstBranch(updates []office.Ref) string {
	if slices.ContainsFunc(s.visible, func(r ref) bool { return strings.HasPrefix(r.name, branchPrefix) }) {
		return ""
	}
	return lists.Find(updates, func(r office.Ref) bool { return strings.HasPrefix(r.Name, branchPrefix) }).Name
}

// keep makes a commit stay in every later bundle, whatever becomes of the refs that lead to it. The last stored bundle must hold it.
func (g *Git) keep(ctx context.Context, commit string) error {
	if slices.Contains(g.stored.kept, commit) {
		return nil
	}
	g.stored.kept = append(g.stored.kept, commit)
	return g.restoreState(ctx)
}

// restoreState makes the sandbox's refs those of g.stored.
func (g *Git) restoreState(ctx context.Context) error {
	g.dirty = true
	if err := g.repo.setState(ctx, g.stored); err != nil {
		return err
	}
	g.dirty = false
	return nil
}

// findShallow returns the commits of a state whose parents are absent. It leaves out those that only the list itself would keep.
func (r repository) findShallow(ctx context.Context, s state) ([]string, error) {
	const script = `test -e "$0/shallow" || exit 0
		"$@" rev-list --stdin --max-parents=0 >"$0/roots"; sort -o "$0/roots" "$0/roots"; sort -u "$0/shallow" | comm -12 - "$0/roots"`
	s.shallow = nil
	ids, err := r.ids(ctx, idLines(s.refs()), r.script(script)...)
	if len(ids) > maxRefs {
		return nil, &refusal{rule: fmt.Sprintf("the repository's history can be cut off at no more than %d commits", maxRefs),
			advice: "Fetch the rest of it first, with git fetch --unshallow"}
	}
	return ids, err
}

// expectShallow lists as shallow those of a pusher's shallow commits whose history the repository lacks, before git receives the push.
// With receive.shallowUpdate git would do so itself, but version 2.39 then takes only the push's first ref. findShallow later removes
// the commits that never came.
func (r repository) expectShallow(ctx context.Context, commits []ref) error {
	if len(commits) == 0 {
		return nil
	}
	const script = `while read -r id; do "$@" rev-list --quiet "$id" --not --all -- 2>/dev/null || echo "$id" >>"$0/shallow"; done`
	return r.run(ctx, idLines(commits), nil, r.script(script)...)
}
