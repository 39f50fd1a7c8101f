package keeper

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// When the agent is root, each sandbox runs as a random user from this range, which neither useradd nor systemd hands out. If two
// sandboxes get the same user, they share only the kernel's per-user quotas, as the sandboxes of an ordinary user do.
const (
	firstRandomID = 0x7000_0000
	randomIDCount = 0x0ffe_0000
	nobody        = 65534
)

// owner is the host user that a jail runs as.
type owner struct {
	// UID and GID are the jail's user and group, as numbered in the keeper's user namespace.
	UID, GID int
	// Drawn is set if the ids are not the agent's own. They are random, or are nobody's if this user namespace lacks the random range.
	Drawn bool
	// Spare is a second user and group id, for the jail's root. It is zero if there is none.
	Spare int

	keeperUIDs, keeperGIDs []syscall.SysProcIDMap
}

// HasSuperuser reports whether this process can give a jail a second user, to be its root. Only a process run by root can.
func HasSuperuser() bool {
	o, err := chooseOwner()
	return err == nil && o.Spare != 0
}

func chooseOwner() (owner, error) {
	// The files in /proc/sys belong to the host's real root, so their owner shows which id that user has in this user namespace.
	var kernel unix.Stat_t
	if err := unix.Stat("/proc/sys/kernel", &kernel); err != nil {
		return owner{}, fmt.Errorf("sandboxes need /proc to be mounted: %w", err)
	}
	uids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return owner{}, errors.New("this kernel has no user namespaces; use one built with CONFIG_USER_NS, as every major distribution's is")
	}
	gids, err := os.ReadFile("/proc/self/gid_map")
	if err != nil {
		return owner{}, err
	}
	// If this namespace has no id for the host's root, those files appear to belong to the user "nobody", which is not root.
	hostRoot := int(kernel.Uid) == os.Geteuid() && kernel.Uid != nobody
	return pickOwner(os.Geteuid(), os.Getegid(), hostRoot, sameIDs(string(uids)), sameIDs(string(gids)))
}

func pickOwner(uid, gid int, hostRoot bool, uids, gids []syscall.SysProcIDMap) (owner, error) {
	if uid == 0 {
		for _, id := range []int{firstRandomID + 2*rand.IntN(randomIDCount/2) + 1, nobody} {
			// The keeper's namespace maps every user, so that the keeper can reach whatever files the caller can.
			o := owner{UID: id, GID: id, Drawn: true, keeperUIDs: uids, keeperGIDs: gids}
			if !o.maps(id, 1) {
				continue
			}
			if o.maps(id-1, 1) {
				o.Spare = id - 1
			}
			return o, nil
		}
	}
	if hostRoot {
		return owner{}, errors.New("this process is the host's root, in a user namespace with no other user to run " +
			"a sandbox as; run Holdco as an ordinary user, or outside that namespace")
	}
	return owner{
		keeperUIDs: []syscall.SysProcIDMap{{HostID: uid, Size: 1}},
		keeperGIDs: []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
	}, nil
}

// sameIDs parses a uid_map or gid_map, and returns mappings that map each of its ids to itself.
func sameIDs(table string) []syscall.SysProcIDMap {
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(table) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ranges
}

// maps reports whether the keeper's namespace has count consecutive ids from first on, both as users and as groups.
func (o owner) maps(first, count int) bool {
	covers := func(r syscall.SysProcIDMap) bool { return first >= r.HostID && first+count <= r.HostID+r.Size }
	return slices.ContainsFunc(o.keeperUIDs, covers) && slices.ContainsFunc(o.keeperGIDs, covers)
}

// copyDevices lets the jail's user open restricted devices, such as /dev/kvm, without changing the host's nodes. It makes copies that
// the user owns, in a detached tmpfs, and returns that tmpfs, or nil if no copy is needed. The agent must make the tmpfs: Spec.Dir may
// be mounted nodev, and a keeper has no right to mount a file system that allows devices.
func (cfg *config) copyDevices() (*os.File, error) {
	if !cfg.Owner.Drawn {
		return nil, nil
	}
	var folder *os.File
	cfg.Copied = map[string]string{}
	for i, e := range cfg.Root {
		var node unix.Stat_t
		if e.Kind != Device || unix.Stat(e.Source, &node) != nil || node.Mode&0o006 == 0o006 {
			continue
		}
		var err error
		if folder == nil {
			folder, err = detachedTmpfs()
		}
		name := strconv.Itoa(i)
		if err == nil {
			err = unix.Mknodat(int(folder.Fd()), name, unix.S_IFCHR|0o600, int(node.Rdev))
		}
		if err == nil {
			err = unix.Fchownat(int(folder.Fd()), name, cfg.Owner.UID, cfg.Owner.GID, 0)
		}
		if err != nil {
			folder.Close()
			return nil, fmt.Errorf("giving the sandbox its own %s: %w; open the host's to all with `chmod 666 %[1]s`", e.Source, err)
		}
		cfg.Copied[e.Source] = name
	}
	return folder, nil
}

func detachedTmpfs() (*os.File, error) {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "devices"), nil
}
