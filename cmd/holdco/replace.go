package main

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
	"github.com/spf13/cobra"

	"holdco/internal/usageerror"
)

// This file keeps a command that writes a file from destroying another kind of file that has the name.

// maxHeader is more than the first part of a backup or a recording, which says what the file is.
const maxHeader = 64 << 10

// draftFile starts a private file that takes path's place only once it is whole. Replacing a device or a link, such
// as /dev/null or /dev/stdout, would destroy it, so the first is refused and the second followed. If path has
// contents, obstacle is given their start, and says why they must be kept, or returns "".
func draftFile(path string, obstacle func(io.Reader) string) (*renameio.PendingFile, error) {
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
		if why := obstacle(io.LimitReader(old, maxHeader)); why != "" {
			return nil, usageerror.Errorf("%s exists already, and %s; name another file, or remove that one", path, why)
		}
	}
	hasCleanUp.Store(true)
	target, _ := filepath.EvalSymlinks(path) // a new file has none
	target = cmp.Or(target, path)
	file, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return nil, fmt.Errorf("can't write %s: %w; name a file in a folder that you may write to", path, cmp.Or(errors.Unwrap(err), err))
	}
	return file, nil
}

// unlessBackupOf lets a backup replace only an earlier one of its own cluster. A new, empty cluster must not
// replace the backup of the one that was lost.
func unlessBackupOf(cluster string) func(io.Reader) string {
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

func unlessRecording(old io.Reader) string {
	var header struct{ Version, Width *int }
	if json.NewDecoder(old).Decode(&header) != nil || header.Version == nil || header.Width == nil {
		return "is no recording"
	}
	return ""
}

// finishFile puts a draft in place, and says so if that replaces anything.
func finishFile(cmd *cobra.Command, file *renameio.PendingFile, path string) error {
	old, absent := os.Stat(path)
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if absent == nil && old.Size() > 0 {
		note(cmd, "Replaced the %s of %s.", path, old.ModTime().Format(time.DateTime))
	}
	return nil
}
