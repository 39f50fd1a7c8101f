package gitserver

import (
	"bufio"
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"holdco/office"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/lists"
)

// This file traces whose work is in a commit's history. A worker's work is the commits, the whole files and the edits (edits.go)
// that it was first to push. Files and edits survive a squash, a rebase or a cherry-pick, and a worker can forge an author but not who
// pushed. The ids of each worker's work are listed in a blob of the repository, so they are stored with it, and the servers hear only
// the workers' ids.

const (
	// maxListing limits the bytes that list a push's new objects. A push of the greatest size holds too few objects to reach it.
	maxListing = 256 << 20
	// A file of up to maxTrivial bytes, or with the content of one of commonFiles, is nobody's work, since anybody might write it.
	maxTrivial = 8
)

var commonFiles = []string{"node_modules", "node_modules/", "__pycache__", "__pycache__/", "__pycache__/\n*.pyc", "*.pyc\n__pycache__/", ".DS_Store",
	"* text=auto", "#!/bin/sh", "#!/bin/bash", "<!doctype html>", "<!DOCTYPE html>", "User-agent: *\nDisallow:", "User-agent: *\nAllow: /"}

// isTrivial reports whether a blob is nobody's work.
func isTrivial(id string, size int) bool {
	is := func(content string) bool {
		return len(content) == size && id == fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", size, content)))
	}
	return size <= maxTrivial || slices.ContainsFunc(commonFiles, func(content string) bool { return is(content) || is(content+"\n") })
}

// listNewObjects is a script that describes each object which the refs lead to now, unless the ids on its standard input lead to that
// object too, or it is already somebody's work. Git's own NEW ^OLD would also list an old file that a commit brings back.
const listNewObjects = `"$@" rev-list --objects --no-object-names --stdin >"$0/old"
	"$@" for-each-ref --format='%(objectname)' ` + workPrefix + ` >"$0/lists"
	"$@" cat-file --batch <"$0/lists" >>"$0/old"
	"$@" rev-list --objects --no-object-names --all >"$0/all"
	sort -T "$0" -o "$0/old" "$0/old"; sort -T "$0" -o "$0/all" "$0/all"; comm -13 "$0/old" "$0/all" >"$0/new"
	"$@" cat-file --batch-check --buffer <"$0/new"; rm "$0/old" "$0/all" "$0/new"`

// recordWork returns the work of all workers, with what a worker has just pushed added to its own. before is the state before the push.
func (r repository) recordWork(ctx context.Context, worker string, before state) (map[string]string, error) {
	listing, err := spool.Fill(maxListing, func(w io.Writer) error { return r.run(ctx, idLines(before.refs()), w, r.script(listNewObjects)...) })
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	added, err := spool.Fill(maxListing, func(w io.Writer) error { return selectWork(w, listing) })
	if err != nil {
		return nil, err
	}
	defer added.Close()
	if added.Size() == 0 {
		return before.work, nil
	}
	fromEdits, err := r.traceEdits(ctx, worker, before)
	if err != nil {
		return nil, err
	}
	additions := map[string]io.Reader{worker: strings.NewReader("")}
	for writer, ids := range fromEdits {
		additions[writer] = strings.NewReader(strings.Join(ids, "\n") + "\n")
	}
	additions[worker] = io.MultiReader(additions[worker], added)
	work := maps.Clone(before.work)
	for writer, ids := range additions {
		if work[writer], err = r.extendList(ctx, work[writer], ids); err != nil {
			return nil, err
		}
	}
	return work, nil
}

// extendList stores a list of work with more ids, one on each line, and returns the new list's id. list is empty for a worker with no work yet.
func (r repository) extendList(ctx context.Context, list string, more io.Reader) (string, error) {
	script := `cat >"$0/work"; `
	if list != "" {
		script += `"$@" cat-file blob ` + list + ` >>"$0/work"; `
	}
	ids, err := r.ids(ctx, more, r.script(script+`sort -u -T "$0" -o "$0/work" "$0/work"; "$@" hash-object -w --stdin <"$0/work"; rm "$0/work"`)...)
	if err != nil {
		return "", err
	} else if len(ids) != 1 {
		return "", fmt.Errorf("git stored one list as %d objects", len(ids))
	}
	return ids[0], nil
}

// selectWork reads lines "ID TYPE SIZE", and writes the ids of the commits, and of the blobs that are not trivial.
func selectWork(w io.Writer, listing io.Reader) error {
	in, out := bufio.NewScanner(listing), bufio.NewWriter(w)
	for in.Scan() {
		fields := strings.Fields(in.Text())
		if len(fields) != 3 || !objectID.MatchString(fields[0]) {
			return fmt.Errorf("git described an object as %.100q", in.Text())
		}
		size, err := strconv.Atoi(fields[2])
		if err != nil {
			return err
		}
		if fields[1] == "commit" || fields[1] == "blob" && !isTrivial(fields[0], size) {
			fmt.Fprintln(out, fields[0]) // Flush returns the error of any write.
		}
	}
	if err := in.Err(); err != nil {
		return err
	}
	return out.Flush()
}

// authors returns the workers whose work is anywhere in a commit's history, even if a later commit undid it.
func (r repository) authors(ctx context.Context, s state, commit string) ([]string, error) {
	if len(s.work) == 0 {
		return nil, nil
	}
	script := `"$@" rev-list --objects --no-object-names ` + commit + ` >"$0/all"; sort -T "$0" -o "$0/all" "$0/all"
		while read -r list; do
			"$@" cat-file blob "$list" >"$0/work"; comm -12 "$0/all" "$0/work" >"$0/both"
			if [ -s "$0/both" ]; then echo "$list"; fi
		done
		rm "$0/all" "$0/work" "$0/both"`
	workers := slices.Sorted(maps.Keys(s.work))
	found, err := r.ids(ctx, idLines(lists.Map(workers, func(worker string) ref { return ref{id: s.work[worker]} })), r.script(script)...)
	return lists.Filter(workers, func(worker string) bool { return slices.Contains(found, s.work[worker]) }), err
}

// The record, and servers of the first release, take lists of commits: at most maxListed in each, and for at most maxListedTags tags.
const (
	maxListed     = 2000
	maxListedTags = 10
)

// describePush returns the report of a push that has led to the state next.
func (r request) describePush(ctx context.Context, changed []office.Ref, next state) (push office.Pushed, err error) {
	push = office.Pushed{Worker: r.worker, Refs: changed}
	var tips []ref
	tags := 0
	for i, update := range changed {
		if update.New == noObject {
			continue
		}
		tips = append(tips, ref{id: update.New})
		isTag := strings.HasPrefix(update.Name, tagPrefix)
		if isTag {
			tags++
		}
		if update.Name == mainBranch || isTag && tags <= maxListedTags {
			if changed[i].History, err = r.repo.commits(ctx, strings.NewReader(update.New+"\n")); err != nil {
				return push, err
			}
		}
		if update.Name == next.defaultBranch {
			if changed[i].Authors, err = r.repo.authors(ctx, next, update.New); err != nil {
				return push, err
			}
		}
	}
	if len(tips) > 0 {
		push.Fresh, err = r.repo.commits(ctx, idLines(append(tips, excluded(r.stored.refs())...)))
	}
	return push, err
}

// excluded returns the revisions that leave out all that refs lead to.
func excluded(refs []ref) []ref {
	return lists.Map(refs, func(r ref) ref { return ref{id: "^" + r.id} })
}

// commits lists the newest commits that revisions select, one revision on each line.
func (r repository) commits(ctx context.Context, revisions io.Reader) ([]string, error) {
	return r.ids(ctx, revisions, slices.Concat(gitCommand, []string{"rev-list", "--stdin", "--max-count=" + strconv.Itoa(maxListed)})...)
}
