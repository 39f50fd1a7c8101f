//go:build linux

package localrun

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"holdco/internal/channel"
	"holdco/internal/usageerror"
)

const maxMounts = 32

// checkMounts checks the folders of --mount, and returns their real paths, with parents first. No folder may lie inside
// one of the private folders.
func checkMounts(given, private []string) ([]string, error) {
	if len(given) > maxMounts {
		return nil, usageerror.Errorf("--mount may be given up to %d times; name a folder that holds several of them", maxMounts)
	}
	var mounts []string
	for _, name := range given {
		path, err := realPath(name)
		if err == nil {
			err = checkMount(path, private)
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			return nil, usageerror.Errorf("--mount %.300q is refused: %w; name the folder that holds just what the command needs", name, err)
		}
		mounts = append(mounts, path)
	}
	slices.Sort(mounts)
	return slices.Compact(mounts), nil
}

func checkMount(path string, private []string) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("it is not a folder")
	case path == "/":
		return errors.New("it is the whole host")
	}
	homes := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	for _, home := range homes {
		if home, err := realPath(home); err == nil && contains(path, home) {
			return errors.New("it would show your whole home folder")
		}
	}
	for _, folder := range private {
		if folder, err := realPath(folder); err == nil && contains(folder, path) {
			return errors.New("Holdco keeps its keys there") //nolint:staticcheck // The capital letter starts a name.
		}
	}
	inside := func(folder string) bool { return contains(folder, path) && !contains("/dev/shm", path) }
	covered := func(folder string) bool { return contains(path, folder) }
	if slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run/holdco"}, inside) ||
		slices.ContainsFunc([]string{channel.Workspace, channel.Home, channel.GuestBinary, "/tmp", "/dev/shm", "/etc/ssl/certs"}, covered) {
		return errors.New("the sandbox has its own at that path")
	}
	return nil
}

func realPath(name string) (string, error) {
	if name == "" {
		return "", errors.New("it is empty")
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// contains reports whether path is folder, or lies below it.
func contains(folder, path string) bool { return strings.HasPrefix(path+"/", folder+"/") }
