package gvisor

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// rootFolder is the sandbox's root, in the jail. It is read-only there.
const rootFolder = "/sandbox"

type object = map[string]any

// initCaps are init's capabilities inside gVisor. Init passes on neither of the last two.
var initCaps = []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_SYS_ADMIN"}

// makeBundle turns the entries that a sandbox is to see into the entries of runsc's jail and an OCI configuration. gVisor
// has its own /dev and /proc, and keeps everything that the sandbox writes in its own memory.
func makeBundle(seen []keeper.Entry, o channel.GVisorOptions) (root []keeper.Entry, config object) {
	folder := func(path string) { root = append(root, keeper.Entry{Kind: keeper.Folder, Path: rootFolder + path}) }
	var mounts []object
	for _, path := range []string{"/etc", "/run"} {
		folder(path)
		mounts = append(mounts, object{"destination": path, "type": "tmpfs", "source": "tmpfs", "options": []string{"mode=755", "size=16777216", "noexec"}})
	}
	for _, e := range seen {
		top, _, _ := strings.Cut(e.Path[1:], "/")
		switch covered := top == "etc" || top == "run"; {
		case e.Kind == keeper.Scratch:
			o.Folders = append(o.Folders, e.Path)
			continue
		case top == "dev" || top == "proc" || covered && e.Kind == keeper.Link:
			continue
		case covered && e.Kind == keeper.Bind:
			mounts = append(mounts, object{"destination": e.Path, "type": "bind", "source": filepath.Join(rootFolder, e.Path), "options": []string{"ro", "rbind"}})
		}
		e.Path = filepath.Join(rootFolder, e.Path)
		root = append(root, e)
	}
	for _, path := range append([]string{"/proc", "/sys"}, o.Folders...) {
		folder(path)
	}
	options, _ := json.Marshal(o) // The options have only plain fields, so this can't fail.
	self := []object{{"containerID": 0, "hostID": 0, "size": 1}}
	return root, object{
		"ociVersion": "1.0.0", "hostname": "sandbox", "root": object{"path": rootFolder}, "mounts": mounts,
		"process": object{
			"args": []string{channel.GuestBinary, InitCommand, string(options)}, "env": []string{"GOMAXPROCS=1"}, "cwd": "/",
			"user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
			"capabilities": object{"bounding": initCaps, "effective": initCaps, "permitted": initCaps},
		},
		// In a user namespace of its own, gVisor has no power over the jail or its network.
		"linux": object{"namespaces": []object{{"type": "user"}}, "uidMappings": self, "gidMappings": self},
	}
}
