package gitbundle

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"holdco/api"
	"holdco/internal/lazyre"
)

// This file compares two commits for a model that judges them. Diff, which is for a person, leaves out what is too long. That would let
// a worker hide a change by padding it, so Changes fails instead.

// ErrTooLong means that the changes have more bytes than the caller takes.
var ErrTooLong = errors.New("the changes are too long")

var (
	// mediaFile matches the extensions of files that are often large, and that a model could not read anyway.
	mediaFile = lazyre.New(`(?i)^\.(png|jpe?g|gif|webp|avif|ico|bmp|tiff?|mp[34]|webm|mov|ogg|wav|flac|pdf|woff2?|[to]tf|zip|t?gz|xz|zst|bz2)$`)
	// textRun matches text within a binary file. Random bytes seldom hold so long a run.
	textRun = lazyre.New(`[\t\n\r -~]{16,}`)
)

type comparison struct {
	differ
	files     []*api.FileDiff
	bytesLeft int
}

// Changes lists every file that differs between two commits, in the order of their paths. An empty id stands for a commit with no files.
// Paths and patches are git's own bytes, and may not be UTF-8. The patch of a binary file compares only its runs of text.
func (r *Repository) Changes(from, to string, maxBytes int) ([]*api.FileDiff, error) {
	defer r.begin()()
	oldCommit, before := r.commit(from)
	newCommit, after := r.commit(to)
	if from != "" && oldCommit == nil || to != "" && newCommit == nil {
		return nil, ErrNoCommit
	}
	c := &comparison{differ: differ{Repository: r, diff: &api.Diff{}}, bytesLeft: maxBytes}
	err := c.compareFolders("", before, after, 0)
	return c.files, err
}

func (c *comparison) compareFolders(folder, oldID, newID string, depth int) error {
	before, after := c.entries(oldID), c.entries(newID)
	if c.diff.GetIncomplete() || depth > maxDepth {
		return fmt.Errorf("the folder %.200q is too large or too deep to read", folder)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		oldFolder, oldFile := before[name].split()
		newFolder, newFile := after[name].split()
		if oldFile != newFile {
			if err := c.compareFiles(folder+name, oldFile, newFile); err != nil {
				return err
			}
		}
		if c.bytesLeft < 0 || c.walked > maxWalked {
			return ErrTooLong
		}
		if oldFolder != newFolder {
			if err := c.compareFolders(folder+name+"/", oldFolder, newFolder, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) compareFiles(name string, before, after entry) error {
	f := &api.FileDiff{Path: name, OldMode: before.mode, NewMode: after.mode}
	oldText, oldOmitted := c.text(before)
	newText, newOmitted := c.text(after)
	if f.Omitted = newOmitted; after.id == "" {
		f.Omitted = oldOmitted
	}
	if newOmitted == "too_large" && before.id != after.id && !mediaFile.MatchString(path.Ext(name)) {
		return fmt.Errorf("the file %.200q is too large to read, and could hold anything", name)
	}
	f.Patch = strings.TrimPrefix(udiff.Unified("a", "b", oldText, newText), "--- a\n+++ b\n")
	c.files, c.bytesLeft = append(c.files, f), c.bytesLeft-len(name)-len(f.Patch)
	return nil
}

// text returns what can be read of a file, and why that is not all of it, as in FileDiff.omitted.
func (c *comparison) text(file entry) (text, omitted string) {
	if file.id == "" {
		return "", ""
	} else if file.mode == gitlinkMode {
		return "", "submodule"
	}
	o := c.object(file.id)
	if o.kind == 0 || len(o.data) > maxCompared {
		return "", "too_large"
	}
	c.walked += len(o.data)
	if bytes.IndexByte(o.data, 0) >= 0 && !utf8.Valid(o.data) { // One NUL in a comment, which git takes for binary, is not enough.
		return strings.Join(append(textRun().FindAllString(string(o.data), -1), ""), "\n"), "binary"
	}
	return string(o.data), ""
}

// CommitIDs returns the ids of all commits and annotated tags, in no order.
func (r *Repository) CommitIDs() (ids []string) {
	defer r.begin()()
	for r.extendIndex() {
	}
	for _, id := range r.commits {
		ids = append(ids, hex.EncodeToString(id[:]))
	}
	return ids
}
