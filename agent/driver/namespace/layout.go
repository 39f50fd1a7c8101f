package namespace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// programFolders hold the host's programs and libraries.
var programFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// publicSettings are the parts of /etc that the host's programs need, and that reveal nothing of its users, network or keys.
var publicSettings = []string{
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path",
	"/etc/os-release", "/etc/debian_version", "/etc/protocols", "/etc/services", "/etc/mime.types",
	"/etc/terminfo", "/etc/fonts", "/etc/ssl/openssl.cnf", "/etc/crypto-policies",
	"/etc/java-*/security", "/etc/java-*/jvm-*.cfg",
}

// rootBundles are where distributions keep their certificate authorities.
var rootBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// Programs returns those of the given program names that a sandbox with no image finds on its PATH. A symbolic link to a folder
// that the sandbox can't see does not count.
func Programs(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.ContainsFunc(filepath.SplitList(channel.Path), func(folder string) bool {
			path, err := filepath.EvalSymlinks(filepath.Join(folder, name))
			return err == nil && slices.ContainsFunc(programFolders, func(seen string) bool { return strings.HasPrefix(path, seen+"/") })
		})
	})
}

// Layout lists every path that a sandbox which runs the host's programs can see. The gvisor driver uses it too.
func Layout(c driver.Config, s driver.Spec) ([]keeper.Entry, error) {
	var root []keeper.Entry
	for _, path := range programFolders {
		if target, err := os.Readlink(path); err == nil {
			root = append(root, keeper.Entry{Kind: keeper.Link, Path: path, Source: target})
		} else if exists(path) {
			root = append(root, keeper.Entry{Path: path, Source: path, Exec: true})
		}
	}
	for _, pattern := range publicSettings {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range paths {
			if exists(path) {
				root = append(root, keeper.Entry{Path: path, Source: path})
			}
		}
	}
	var views []keeper.Entry
	for _, path := range s.Mounts {
		views = append(views, keeper.Entry{Kind: keeper.View, Path: path, Source: path})
	}
	home, _ := os.UserHomeDir() // A system service may have no home folder.
	hidden, err := hide(slices.Concat(root, views), append([]string{c.Dir, s.Dir, home}, c.Hide...))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(rootBundles, exists); i >= 0 {
		root = append(root, keeper.Entry{Path: channel.HostRoots, Source: rootBundles[i]})
	}
	if s.Builtin != "" {
		root = append(root, keeper.Entry{Path: channel.BuiltinBinary, Source: s.Builtin, Exec: true})
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		if exists(device) {
			root = append(root, keeper.Entry{Kind: keeper.Device, Path: device, Source: device})
		}
	}
	exec := slices.Contains(s.Profile.GetPermit(), "workspace-exec")
	return slices.Concat(root, []keeper.Entry{
		{Path: channel.GuestBinary, Source: c.Guest, Exec: true},
		{Kind: keeper.Proc, Path: "/proc"},
		{Kind: keeper.Terminals, Path: "/dev/pts"},
		{Kind: keeper.Link, Path: "/dev/ptmx", Source: "pts/ptmx"},
		{Kind: keeper.Link, Path: "/dev/fd", Source: "/proc/self/fd"},
		{Kind: keeper.Link, Path: "/dev/stdin", Source: "/proc/self/fd/0"},
		{Kind: keeper.Link, Path: "/dev/stdout", Source: "/proc/self/fd/1"},
		{Kind: keeper.Link, Path: "/dev/stderr", Source: "/proc/self/fd/2"},
		{Kind: keeper.Link, Path: "/etc/mtab", Source: "/proc/self/mounts"},
		{Kind: keeper.Scratch, Path: channel.Workspace, Exec: exec},
		{Kind: keeper.Scratch, Path: channel.Home, Exec: exec},
		{Kind: keeper.Scratch, Path: "/tmp", Exec: exec},
		{Kind: keeper.Scratch, Path: "/var/tmp"},
		{Kind: keeper.Scratch, Path: "/dev/shm"},
	}, views, hidden), nil
}

// hide returns a Hidden entry for each private folder that would otherwise be visible through one of the shown entries.
func hide(shown []keeper.Entry, private []string) ([]keeper.Entry, error) {
	var hidden []keeper.Entry
	sources := make([]string, len(shown))
	for i, e := range shown {
		sources[i] = resolve(e.Source) + "/"
	}
	for _, path := range private {
		if path == "" {
			continue
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		path = resolve(path)
		for i, e := range shown {
			below, inside := strings.CutPrefix(path+"/", sources[i])
			switch {
			case e.Kind != keeper.Bind && e.Kind != keeper.View || !inside:
			case below == "" || slices.Contains(programFolders, "/"+strings.TrimSuffix(below, "/")):
				return nil, fmt.Errorf("%s must be hidden from sandboxes, but they need the programs in it; "+
					"give Holdco a data folder and a HOME elsewhere", path)
			default:
				hidden = append(hidden, keeper.Entry{Kind: keeper.Hidden, Path: filepath.Join(e.Path, below)})
			}
		}
	}
	return hidden, nil
}

// resolve follows the links in as much of a full path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
