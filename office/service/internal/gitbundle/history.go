package gitbundle

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/office/internal/gitrefs"
)

const (
	maxMessage = 16 << 10
	// maxHeaded is how many bytes of a commit or a tag are looked at.
	maxHeaded  = 1 << 20
	maxName    = 1 << 10
	maxParents = 64
	// maxRefMessage is how many bytes of each commit's subject Refs returns. It is low so that a list of all refs stays small.
	maxRefMessage = 200
	lastSecond    = 253402300799 // the end of the year 9999, in Unix time
)

// ErrNoCommit means that a name or an id leads to no commit.
var ErrNoCommit = errors.New("the repository has no such commit, or it is too large to show")

// toUTF8 cuts git's raw bytes at a limit and makes them valid UTF-8, which the API requires.
func toUTF8(raw string, limit int) string {
	if len(raw) > limit {
		raw = raw[:limit] + "…"
	}
	if valid := strings.ToValidUTF8(raw, ""); valid != raw {
		return termtext.Block(raw)
	}
	return strings.Clone(raw) // A part of a string would keep all of it in memory.
}

// headers splits a commit or a tag into its header fields and its message.
func headers(data []byte) (fields map[string][]string, message []byte) {
	head, message, _ := bytes.Cut(data[:min(len(data), maxHeaded)], []byte("\n\n"))
	fields = map[string][]string{}
	for line := range strings.SplitSeq(string(head), "\n") {
		key, value, _ := strings.Cut(line, " ")
		fields[key] = append(fields[key], value)
	}
	return fields, message
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// commit returns the commit that id leads to, following tags, and the id of its tree. It returns nil if there is no such commit.
func (r *Repository) commit(id string) (c *api.Commit, tree string) {
	o := r.object(id)
	for o.kind == tagType { // Follow tags. Ids are hashes, so tags can't form a cycle.
		fields, _ := headers(o.data)
		id = first(fields["object"])
		o = r.object(id)
	}
	if o.kind != commitType {
		return nil, ""
	}
	fields, message := headers(o.data)
	if r.shallow[id] {
		fields["parent"] = nil
	}
	author, _, _ := strings.Cut(first(fields["author"]), " <")
	_, when, _ := strings.Cut(first(fields["committer"]), "> ")
	when, _, _ = strings.Cut(when, " ")
	seconds, _ := strconv.ParseInt(when, 10, 64) // a bad time shows as 1970
	c = &api.Commit{Id: id, Author: toUTF8(author, maxName), Message: toUTF8(string(message), maxMessage),
		Time: timestamppb.New(time.Unix(min(max(seconds, 0), lastSecond), 0))}
	for _, parent := range fields["parent"][:min(len(fields["parent"]), maxParents)] {
		c.Parents = append(c.Parents, toUTF8(parent, 64))
	}
	return c, first(fields["tree"])
}

// Refs lists the branches and tags, each with the start of its commit's message.
func (r *Repository) Refs() []*api.Ref {
	defer r.begin()()
	var refs []*api.Ref
	for _, ref := range r.refs {
		c, _ := r.commit(ref.ID)
		if c != nil {
			subject, _, _ := strings.Cut(c.GetMessage(), "\n")
			c.Message = toUTF8(subject, maxRefMessage)
		}
		refs = append(refs, &api.Ref{Name: toUTF8(ref.Name, maxName), Commit: c})
	}
	return refs
}

// Log lists the commits that a ref or an id leads to, the newest first, and reports whether there are more.
func (r *Repository) Log(start string, offset, limit int) (commits []*api.Commit, more bool, err error) {
	defer r.begin()()
	if at := slices.IndexFunc(r.refs, func(ref gitrefs.Ref) bool { return toUTF8(ref.Name, maxName) == start }); at >= 0 {
		start = r.refs[at].ID
	}
	tip, _ := r.commit(start)
	if tip == nil {
		return nil, false, ErrNoCommit
	}
	waiting, seen := []*api.Commit{tip}, map[string]bool{} // waiting is sorted by time, with the newest commit last.
	for n := 0; len(waiting) > 0 && len(commits) < limit; n++ {
		c := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if n >= offset {
			commits = append(commits, c)
		}
		for _, id := range c.GetParents() {
			if seen[id] {
				continue
			}
			seen[id] = true
			if parent, _ := r.commit(id); parent != nil {
				at, _ := slices.BinarySearchFunc(waiting, parent, func(a, b *api.Commit) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
				waiting = slices.Insert(waiting, at, parent)
			}
		}
	}
	return commits, len(waiting) > 0, nil
}

const (
	maxFiles = 1000
	// A few small trees can refer to each other so often that they hold billions of paths. So maxWalked limits the bytes of trees
	// and files that one diff reads.
	maxWalked   = 32 << 20
	maxCompared = 2 << 20
	maxDepth    = 100
	maxPatch    = 256 << 10
	maxPatches  = 1 << 20
	folderMode  = "40000"
	symlinkMode = "120000"
	gitlinkMode = "160000"
)

type entry struct{ mode, id string }

type differ struct {
	*Repository
	diff            *api.Diff
	walked, patched int
}

// Diff returns the changes that a commit makes to its first parent.
func (r *Repository) Diff(id string) (*api.Diff, error) {
	defer r.begin()()
	c, tree := r.commit(id)
	if c == nil {
		return nil, ErrNoCommit
	}
	parent, before := r.commit(first(c.GetParents()))
	d := &differ{Repository: r, diff: &api.Diff{Commit: c, From: first(c.GetParents()), Incomplete: parent == nil && len(c.GetParents()) > 0}}
	d.trees("", before, tree, 0)
	return d.diff, nil
}

func (d *differ) entries(tree string) map[string]entry {
	entries, o := map[string]entry{}, d.object(tree)
	if tree != "" && o.kind != treeType {
		d.diff.Incomplete = true
		return entries
	}
	d.walked += len(o.data) + objectOverhead
	for data := o.data; len(data) > 0; {
		head, rest, _ := bytes.Cut(data, []byte{0})
		if len(rest) < sha1.Size {
			d.diff.Incomplete = true
			break
		}
		mode, name, _ := strings.Cut(string(head), " ")
		entries[name], data = entry{strings.TrimLeft(mode, "0"), hex.EncodeToString(rest[:sha1.Size])}, rest[sha1.Size:]
	}
	return entries
}

// split returns the entry's id if the entry is a folder, and otherwise returns the entry itself as file.
func (e entry) split() (folder string, file entry) {
	if e.mode == folderMode {
		return e.id, entry{}
	}
	return "", e
}

func (d *differ) trees(path, oldID, newID string, depth int) {
	before, after := d.entries(oldID), d.entries(newID)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if before[name] == after[name] {
			continue
		}
		if len(d.diff.GetFiles()) >= maxFiles || d.walked > maxWalked || depth > maxDepth {
			d.diff.Incomplete = true
			return
		}
		oldFolder, oldFile := before[name].split()
		newFolder, newFile := after[name].split()
		if oldFile.id != "" && newFile.id != "" && (oldFile.mode == symlinkMode) != (newFile.mode == symlinkMode) {
			// As in git, a file that becomes a link, or the reverse, is deleted and added.
			d.diff.Files, oldFile = append(d.diff.Files, d.file(path+name, oldFile, entry{})), entry{}
		}
		if oldFile != newFile {
			d.diff.Files = append(d.diff.Files, d.file(path+name, oldFile, newFile))
		}
		if oldFolder != newFolder {
			d.trees(toUTF8(path+name, maxName)+"/", oldFolder, newFolder, depth+1)
		}
	}
}

func (d *differ) file(path string, before, after entry) *api.FileDiff {
	f := &api.FileDiff{Path: toUTF8(path, maxName), OldMode: toUTF8(before.mode, 6), NewMode: toUTF8(after.mode, 6)}
	if before.mode == gitlinkMode || after.mode == gitlinkMode {
		f.Omitted = "submodule"
		return f
	}
	a, b := d.object(before.id), d.object(after.id)
	switch {
	case before.id != "" && a.kind == 0 || after.id != "" && b.kind == 0 || max(len(a.data), len(b.data)) > maxCompared || d.patched > maxPatches:
		f.Omitted = "too_large"
	case bytes.IndexByte(a.data, 0) >= 0 || bytes.IndexByte(b.data, 0) >= 0:
		f.Omitted = "binary"
	default:
		d.walked += len(a.data) + len(b.data)
		whole := udiff.Unified("a", "b", toUTF8(string(a.data), maxCompared), toUTF8(string(b.data), maxCompared))
		if patch := strings.TrimPrefix(whole, "--- a\n+++ b\n"); len(patch) > maxPatch {
			f.Omitted = "too_large"
		} else {
			f.Patch, d.patched = patch, d.patched+len(patch)
		}
	}
	return f
}
