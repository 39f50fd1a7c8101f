package gitbundle

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"holdco/api"
)

const (
	maxFiles = 1000
	// A few small trees can refer to each other so often that they hold billions of paths. So maxWalked limits the bytes of trees
	// and files that one diff reads.
	maxWalked   = 32 << 20
	maxDepth    = 100
	maxPatch    = 256 << 10
	maxPatches  = 1 << 20
	folderMode  = "40000"
	gitlinkMode = "160000"
)

type entry struct{ mode, id string }

type differ struct {
	*Repository
	diff            *api.Diff
	walked, patched int
}

// Diff says what a commit changes against its first parent.
func (r *Repository) Diff(id string) (*api.Diff, error) {
	c, tree := r.commit(id)
	if c == nil {
		return nil, ErrNoCommit
	}
	parent, before := r.commit(first(c.GetParents()))
	d := &differ{Repository: r, diff: &api.Diff{Commit: c, Incomplete: parent == nil && len(c.GetParents()) > 0}}
	d.trees("", before, tree, 0)
	return d.diff, nil
}

func (d *differ) entries(tree string) map[string]entry {
	entries, o := map[string]entry{}, d.objects[tree]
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

// split returns an entry as a folder's id, or as a file.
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
	a, hasOld := d.objects[before.id]
	b, hasNew := d.objects[after.id]
	switch {
	case before.mode == gitlinkMode || after.mode == gitlinkMode:
		f.Omitted = "submodule"
	case before.id != "" && !hasOld || after.id != "" && !hasNew || d.patched > maxPatches:
		f.Omitted = "too_large"
	case bytes.IndexByte(a.data, 0) >= 0 || bytes.IndexByte(b.data, 0) >= 0:
		f.Omitted = "binary"
	default:
		d.walked += len(a.data) + len(b.data)
		whole := udiff.Unified("a", "b", toUTF8(string(a.data), maxObject), toUTF8(string(b.data), maxObject))
		if patch := strings.TrimPrefix(whole, "--- a\n+++ b\n"); len(patch) > maxPatch {
			f.Omitted = "too_large"
		} else {
			f.Patch, d.patched = patch, d.patched+len(patch)
		}
	}
	return f
}
