package scorer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

// This file deals with symbolic links that the workers, or their code, put in the workspace. The workers' code can't follow one to the
// scorer's files, but the scorer's program could, when it reads or writes what it takes for a file of the workers'.

const gitFolder = guestcmd.Repo + "/.git"

// secretFolders are the places with fixed names through which the scorer's program can be attacked. /proc has links to its working
// folder and its open files, and shows its environment.
var secretFolders = []string{"/proc", gitFolder, guestcmd.ScorerRoot}

// disarmLinks replaces each link in the workspace that leads to one of the scorer's own folders by a plain file that holds the
// link's text, as git does on a file system with no links.
func disarmLinks() error {
	workspace, err := os.OpenRoot(channel.Workspace)
	if err != nil {
		return err
	}
	defer workspace.Close()
	return eachLinkInto(slices.Concat(secretFolders, channel.PrivateFolders), func(path, target string) error {
		// These calls go through the Root, since the workers' code may be swapping a folder for a link meanwhile.
		name := strings.TrimPrefix(path, channel.Workspace+"/")
		if err := workspace.Remove(name); errors.Is(err, fs.ErrNotExist) {
			return nil // Another `untrusted` got there first.
		} else if err != nil {
			return fmt.Errorf("the link %q leads to the scorer's own files, and can't be removed: %w", path, err)
		}
		if file, err := workspace.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.WriteString(target) // What matters is that the link is gone.
			file.Close()
		}
		return nil
	})
}

// checkForLateLinks fails if code in the background has made a dangerous link that no `untrusted` was there to disarm.
func checkForLateLinks() error {
	if _, err := os.Stat(guestcmd.GitCopy); err != nil {
		return nil //nolint:nilerr // The program has never run `untrusted`.
	}
	return eachLinkInto(secretFolders, func(path, target string) error {
		return fmt.Errorf("the workers' code left the link %q, to %q, which may have misled the program; its answer is not used", path, target)
	})
}

// eachLinkInto calls found for each link in the workspace that leads into one of folders.
func eachLinkInto(folders []string, found func(path, target string) error) error {
	return filepath.WalkDir(channel.Workspace, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR):
			return nil
		case errors.Is(err, fs.ErrPermission) && unix.Access(path, unix.X_OK) != nil:
			return nil //nolint:nilerr // Nobody can reach a link in this folder.
		case err != nil:
			return fmt.Errorf("looking for links to the scorer's own files: %w", err)
		case path == gitFolder && entry.IsDir():
			return fs.SkipDir
		case entry.Type() != fs.ModeSymlink || !leadsInto(path, folders):
			return nil
		}
		target, _ := os.Readlink(path) // The text is only for people.
		return found(path, target)
	})
}

// leadsInto follows a path as the kernel would, and reports whether it passes through one of folders, or ends above one and outside
// the workspace. A part that doesn't exist yet is taken for a folder.
func leadsInto(path string, folders []string) bool {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		if slices.ContainsFunc(folders, func(folder string) bool { return inside(next, folder) }) {
			return true
		}
		switch target, err := os.Readlink(next); {
		case errors.Is(err, unix.ENAMETOOLONG) && len(next) >= unix.PathMax:
			return true // The kernel could follow this path in steps, so it can't be told where it leads.
		case err != nil:
			at = next
		default:
			links++
			rest = append(strings.Split(target, "/"), rest...)
			if filepath.IsAbs(target) {
				at = "/"
			}
		}
	}
	return !inside(at, channel.Workspace) && slices.ContainsFunc(folders, func(folder string) bool { return inside(folder, at) })
}

func inside(path, folder string) bool {
	return folder == "/" || strings.HasPrefix(path+"/", folder+"/")
}
