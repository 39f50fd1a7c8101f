package office

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// mayUseDrive checks a path on the drive, and the caller's grant on its space.
func (c toolCall) mayUseDrive(path, level string) error {
	space, name, _ := strings.Cut(path, "/")
	if err := spec.CheckSpace(space); err != nil {
		return refuse("%v", err)
	}
	if !spec.IsFileName(name) {
		return refuse("%q is not a path of the form SPACE/NAME: %s", path, spec.FileNameRule)
	}
	switch {
	case c.holdsGrant(c.caller, drivePrefix+space, level):
		return nil
	case !spec.AccessOpen(c.spec):
		return refuse("that takes %s on the %s space, and %s", level, space, accessClosed)
	}
	return refuse("that takes %s on the %s space; call request_access with resource %s%s and level %s", level, space, drivePrefix, space, level)
}

// file returns one version of a file on the drive, or nil if there is none. Version 0 means the newest.
func (tx *txn) file(path string, version int32) *api.DriveFile {
	for _, row := range slices.Backward(storedRows[*rows.File](tx)) {
		if f := row.GetFile(); f.GetPath() == path && (version == 0 || f.GetVersion() == version) {
			return f
		}
	}
	return nil
}

// resolvePath returns the full path of the file that the caller means, if path has the wrong case or lacks its top folder. It looks
// only at files that the caller may read, and returns any other path unchanged.
func (c toolCall) resolvePath(path string) (string, error) {
	if c.file(path, 0) != nil {
		return path, nil
	}
	var fitting []string
	for _, row := range storedRows[*rows.File](c.txn) {
		whole := row.GetFile().GetPath()
		_, name, _ := strings.Cut(whole, "/")
		if (strings.EqualFold(path, whole) || strings.EqualFold(path, name)) && !slices.Contains(fitting, whole) && c.mayUseDrive(whole, levelRead) == nil {
			fitting = append(fitting, whole)
		}
	}
	if len(fitting) > 1 {
		return "", refuse("%q could be any of %s; give the whole path", path, prompt.Clip(strings.Join(fitting, ", "), maxReason))
	}
	c.resolved[path] = firstOr(fitting, path)
	return firstOr(fitting, path), nil
}

// resolveLinks returns the full paths of the files that a mail or a task links to, and refuses a file that is not on the drive.
func (c toolCall) resolveLinks(paths []string) (files []string, err error) {
	for _, path := range paths {
		if path, err = c.resolvePath(path); err != nil {
			return nil, err
		}
		if c.file(path, 0) == nil {
			return nil, refuse("%q is not on the drive; publish it first, or leave it out of files", path)
		}
		files = append(files, path)
	}
	return files, nil
}

// addFile adds the next version of a file.
func (tx *txn) addFile(author, path string, blob *api.Blob, note string) *api.DriveFile {
	f := &api.DriveFile{Path: path, Version: tx.file(path, 0).GetVersion() + 1, Blob: blob, Author: author, Note: note, Time: tx.timestamp()}
	tx.putFile(f)
	tx.addStep("publish", author, "%s publishes %s (version %d, %s)", tx.name(author), path, f.Version, size(blob))
	if space, _, _ := strings.Cut(path, "/"); spec.IsTarget(drivePrefix+space, levelWrite) {
		tx.noteMilestone(tx.worker(author), milestoneUsed, tx.lastStep())
	}
	return f
}

func (tx *txn) putFile(f *api.DriveFile) {
	tx.firm.Files++
	tx.put(numberKey(tx.firm.Files), &rows.File{File: f})
}

func size(blob *api.Blob) string { return humanize.IBytes(uint64(max(blob.GetSize(), 0))) }

type publishArgs struct {
	File string `json:"file" max:"1000" form:"path" jsonschema:"In your sandbox"`
	Path string `json:"path" max:"200" form:"drive" jsonschema:"On the drive: SPACE/NAME"`
	Note string `json:"note,omitempty" max:"500" jsonschema:"What changed; needed for a new version"`
}

// UploadPath returns the file, if any, that the foreman must copy out of the sandbox and pass as
// CallTool.Upload.
func UploadPath(tool string, args json.RawMessage) (path string, ok bool) {
	if tool != "publish_file" {
		return "", false
	}
	a, err := decode[publishArgs](args)
	return a.File, err == nil
}

func publishFile(c toolCall, a publishArgs) (string, error) {
	if err := c.mayUseDrive(a.Path, levelWrite); err != nil {
		return "", err
	}
	old := c.file(a.Path, 0)
	if a.Note == "" && old.GetAuthor() == c.caller.Id && publishedInLostAttempt(c.caller) {
		a.Note = "Published again, after the turn was cut short."
	}
	switch {
	case c.upload == nil:
		return "", refuse("%s could not be read; give the path of a regular file in your sandbox", a.File)
	case c.upload.GetSize() > spec.MaxFileSize:
		return "", refuse("a file on the drive has at most %d MiB; split or compress %s", spec.MaxFileSize>>20, a.File)
	case old != nil && old.GetBlob().GetDigest() == c.upload.GetDigest():
		return fmt.Sprintf("%s is unchanged, at version %d.", a.Path, old.GetVersion()), nil
	case old != nil && a.Note == "":
		return "", refuse("%s exists, and a new version needs a change note; add note", a.Path)
	case c.firm.Files >= maxFiles:
		return "", refuse("the drive has reached its limit of %d versions; keep further work in git", maxFiles)
	}
	c.noteProgress()
	return fmt.Sprintf("Published %s, version %d.", a.Path, c.addFile(c.caller.Id, a.Path, c.upload, a.Note).GetVersion()), nil
}

// publishedInLostAttempt reports whether a worker is repeating a turn in which it had already published a file. The file may come
// out differently this time, and should not be refused for lack of a change note.
func publishedInLostAttempt(w *rows.Worker) bool {
	return slices.ContainsFunc(w.Turn.GetEffects(), func(e *rows.Effect) bool { return e.Earlier && e.Tool == "publish_file" })
}

type fetchArgs struct {
	Path    string `json:"path" max:"200" form:"drive" jsonschema:"On the drive: SPACE/NAME"`
	Version int32  `json:"version,omitempty" jsonschema:"The newest by default"`
	File    string `json:"file,omitempty" max:"1000" form:"path" jsonschema:"Where to put it; drive/SPACE/NAME in your workspace by default"`
}

func fetchFile(c toolCall, a fetchArgs) (_ string, err error) {
	if a.Path, err = c.resolvePath(a.Path); err != nil {
		return "", err
	}
	if err := c.mayUseDrive(a.Path, levelRead); err != nil {
		return "", err
	}
	f := c.file(a.Path, a.Version)
	if f == nil {
		return "", refuse("the drive has no such file or version; list_files shows what there is")
	}
	c.result.Download = &Download{Blob: f.GetBlob(), Path: cmp.Or(a.File, path.Join("drive", a.Path))}
	return fmt.Sprintf("Version %d of %s is at %s (%s).", f.GetVersion(), a.Path, c.result.Download.Path, size(f.GetBlob())), nil
}

func listFiles(c toolCall, _ struct{}) (string, error) {
	newest := map[string]*api.DriveFile{}
	for _, row := range storedRows[*rows.File](c.txn) {
		newest[row.GetFile().GetPath()] = row.GetFile()
	}
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(newest)) {
		if f := newest[path]; c.mayUseDrive(path, levelRead) == nil {
			lines = append(lines, fmt.Sprintf("%s: version %d, %s, by %s, note %q", path, f.GetVersion(), size(f.GetBlob()), f.GetAuthor(), f.GetNote()))
		}
	}
	if hidden := len(newest) - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("Files in spaces that you have no grant to read: %d.", hidden))
	}
	return cmp.Or(strings.Join(lines, "\n"), "The drive is empty."), nil
}
