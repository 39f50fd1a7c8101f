// Package install knows the version, the programs and the folders of Holdco on this machine. It runs in the holdco
// command, on a user's machine and on nodes.
package install

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"

	"holdco/internal/node"
)

// The programs that run inside sandboxes.
const (
	GuestProgram   = "holdco-guest"
	BuiltinProgram = "holdco-builtin"
)

// ErrNeedsLinux is returned on other systems by the commands that run nodes or sandboxes, or build images.
var ErrNeedsLinux = errors.New("this command needs Linux; here, holdco is the client of a cluster, which `holdco login TOKEN` names")

// Version returns the version that the Go toolchain read from git: a tag, or a date and a commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// FindProgram returns the full path of GuestProgram or BuiltinProgram.
func FindProgram(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is neither beside %s nor on PATH; `make build` writes all three programs, and they go in one folder", name, self)
}

// CacheDir returns a path in the user's cache folder, for commands that have no data folder.
func CacheDir(elements ...string) string {
	dir, err := os.UserCacheDir()
	if err != nil { // This happens in a systemd service, which has no home folder.
		return filepath.Join(node.DefaultDir("cache"), filepath.Join(elements...))
	}
	return filepath.Join(dir, "holdco", filepath.Join(elements...))
}

// PrivateDirs lists the folders that hold Holdco's keys and tokens, which no sandbox may see. It includes dataDir.
func PrivateDirs(dataDir string) []string {
	dirs := []string{filepath.Dir(node.DefaultDir("dev")), dataDir}
	if config, err := os.UserConfigDir(); err == nil {
		dirs = append(dirs, filepath.Join(config, "holdco"))
	}
	return dirs
}
