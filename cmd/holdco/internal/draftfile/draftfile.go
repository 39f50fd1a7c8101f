// Package draftfile safely writes a backup or a shell recording. It writes a temporary file, the draft, which replaces the target
// only once it is complete. It refuses to overwrite a file of another kind. It runs in the holdco command on a user's machine.
package draftfile

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/usageerror"
)

// maxHeader is how much of an existing file is read to tell what kind of file it is.
const maxHeader = 64 << 10

// Create opens a private temporary file that Finish will rename to path. A rename would destroy a device or a symbolic link, so
// Create refuses a device, such as /dev/null, and resolves a link, such as /dev/stdout. If a file with content is already at path,
// mustKeep reads its first bytes, and returns the reason to keep that file, or "" if it may be replaced.
func Create(path string, mustKeep func(io.Reader) string) (*renameio.PendingFile, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		return nil, usageerror.Errorf("%s is not a regular file; name the file to write", path)
	case info.Size() > 0:
		old, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("can't tell what would be replaced: %w; name another file", err)
		}
		defer old.Close()
		if why := mustKeep(io.LimitReader(old, maxHeader)); why != "" {
			return nil, usageerror.Errorf("%s exists already, and %s; name another file, or remove that one", path, why)
		}
	}
	interrupt.ExpectCleanup()
	target, _ := filepath.EvalSymlinks(path) // This fails for a file that does not exist yet.
	target = cmp.Or(target, path)
	file, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return nil, fmt.Errorf("can't write %s: %w; name a file in a folder that you may write to", path, cmp.Or(errors.Unwrap(err), err))
	}
	return file, nil
}

// KeepUnlessBackupOf lets Create replace only a backup of the given cluster, so that a new, empty cluster can't overwrite
// the backup of a lost cluster.
func KeepUnlessBackupOf(cluster string) func(io.Reader) string {
	return func(old io.Reader) string {
		var manifest struct {
			Cluster string `json:"cluster_id"`
		}
		archive := tar.NewReader(old)
		if _, err := archive.Next(); err != nil || json.NewDecoder(archive).Decode(&manifest) != nil || manifest.Cluster == "" {
			return "is no backup"
		}
		if manifest.Cluster != cluster {
			return fmt.Sprintf("is a backup of the cluster %.40q, while this is %s", manifest.Cluster, cluster)
		}
		return ""
	}
}

// KeepUnlessRecording lets Create replace only an asciicast file.
func KeepUnlessRecording(old io.Reader) string {
	var header struct{ Version, Width *int }
	if json.NewDecoder(old).Decode(&header) != nil || header.Version == nil || header.Width == nil {
		return "is no recording"
	}
	return ""
}

// Finish moves a draft to path, and tells the user if that replaced a file.
func Finish(file *renameio.PendingFile, path string, stderr io.Writer) error {
	old, statErr := os.Stat(path)
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if statErr == nil && old.Size() > 0 {
		console.Note(stderr, "Replaced the %s of %s.", path, old.ModTime().Format(time.DateTime))
	}
	return nil
}
