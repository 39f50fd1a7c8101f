package gitserver

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"holdco/office/host/internal/spool"
	"holdco/office/internal/lists"
)

// This file traces a worker's edit into a file that a colleague has also changed. A squash, a rebase or a cherry-pick then keeps
// neither the commit nor the whole file, but it makes an edit of the same lines.

// maxDiff limits the bytes of a push's diffs that are searched for edits, newest commit first.
const maxDiff = 4 << 20

// edit is what one commit changes in one file that existed before it.
type edit struct {
	commit string
	// lines has an id for each line that the edit adds, or for each that it removes if it adds none. An id is a hash of the file's name
	// and the line, in the form of an object's id, so that one list holds all of a worker's work. Trivial lines are left out.
	lines []string
}

// traceEdits returns, for each worker, the ids that a push adds to its work. An edit whose lines are all in a worker's work is a copy,
// so its commit becomes that worker's work too. The lines of any other edit are the pusher's.
func (r repository) traceEdits(ctx context.Context, pusher string, before state) (map[string][]string, error) {
	edits, err := r.newEdits(ctx, before)
	if err != nil || len(edits) == 0 {
		return nil, err
	}
	written, err := r.linesWritten(ctx, before, edits)
	if err != nil {
		return nil, err
	}
	added, workers := map[string][]string{}, slices.Collect(maps.Keys(written))
	for _, e := range edits {
		writers := lists.Filter(workers, func(worker string) bool {
			return !slices.ContainsFunc(e.lines, func(line string) bool { return !written[worker][line] })
		})
		if len(writers) == 0 {
			added[pusher] = append(added[pusher], e.lines...)
		} else if !slices.Contains(writers, pusher) {
			for _, worker := range writers {
				added[worker] = append(added[worker], e.commit)
			}
		}
	}
	return added, nil
}

// newEdits returns the edits of the commits that were not in the repository before. Git takes a file of over 1 MiB for binary.
func (r repository) newEdits(ctx context.Context, before state) ([]edit, error) {
	script := fmt.Sprintf(`"$@" -c core.bigFileThreshold=1m log --stdin --branches --tags --format=%%H --patch --unified=0 --diff-filter=M --no-renames |
		head -c %d`, maxDiff)
	var diff bytes.Buffer
	if err := r.run(ctx, idLines(excluded(before.refs())), spool.Limit(&diff, maxDiff), r.script(script)...); err != nil {
		return nil, err
	}
	return parseEdits(diff.String()), nil
}

// parseEdits reads a log in which each commit is its id and then its diff.
func parseEdits(log string) (edits []edit) {
	var commit, file string
	var inHunk bool
	linesBySign := map[byte][]string{}
	endFile := func() {
		lines, adds := linesBySign['+']
		if !adds {
			lines = linesBySign['-']
		}
		if len(lines) > 0 && commit != "" {
			edits = append(edits, edit{commit, lines})
		}
		clear(linesBySign)
		inHunk = false
	}
	for line := range strings.SplitSeq(log, "\n") {
		switch {
		case inHunk && (strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-")):
			if sign, text := line[0], strings.TrimSpace(line[1:]); len(text) > maxTrivial {
				linesBySign[sign] = append(linesBySign[sign], fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "%s\n%c%s", file, sign, text))))
			}
		case strings.HasPrefix(line, "@@"):
			inHunk = true
		case strings.HasPrefix(line, "diff "):
			endFile()
			file = line
		case objectID.MatchString(line):
			endFile()
			commit = line
		}
	}
	endFile()
	return edits
}

// linesWritten returns, for each worker, which of the edits' lines are already its work.
func (r repository) linesWritten(ctx context.Context, s state, edits []edit) (map[string]map[string]bool, error) {
	wanted := map[string]bool{}
	for _, e := range edits {
		for _, line := range e.lines {
			wanted[line] = true
		}
	}
	// The script prints the id of each worker's list, and then the wanted lines that are in that list.
	script := `sort -T "$0" -o "$0/lines"
		for list in ` + strings.Join(slices.Collect(maps.Values(s.work)), " ") + `; do
			echo "$list"; "$@" cat-file blob "$list" >"$0/work"; comm -12 "$0/lines" "$0/work"
		done
		rm -f "$0/lines" "$0/work"`
	owners := map[string]string{}
	for worker, list := range s.work {
		owners[list] = worker
	}
	found, err := spool.Fill(maxListing, func(w io.Writer) error {
		return r.run(ctx, strings.NewReader(strings.Join(slices.Collect(maps.Keys(wanted)), "\n")), w, r.script(script)...)
	})
	if err != nil {
		return nil, err
	}
	defer found.Close()
	written, lines := map[string]map[string]bool{}, map[string]bool{}
	in := bufio.NewScanner(found)
	for in.Scan() {
		if worker, isList := owners[in.Text()]; isList {
			lines = map[string]bool{}
			written[worker] = lines
		} else if wanted[in.Text()] {
			lines[in.Text()] = true
		}
	}
	return written, in.Err()
}
