// Package diskroom measures a disk's free space. Servers, agents and the harnesses inside sandboxes all use it.
package diskroom

import (
	"errors"
	"math"
	"syscall"
)

const (
	// minFreeInodes is how many more files a disk must be able to hold. With fewer, it counts as full.
	minFreeInodes = 32
	// bytesPerCheck is how many bytes a Guard accepts between two measurements of its disk.
	bytesPerCheck = 1 << 20
)

// Room is the free space of a disk.
type Room struct {
	// Free and Size are in bytes.
	Free, Size int64
	// NoInodes says that not even an empty file can be made.
	NoInodes bool
}

// Of measures the disk that holds dir. If it can't, it reports unlimited room, and leaves it to a real write to report the fault.
func Of(dir string) Room {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return Room{Free: math.MaxInt64, Size: math.MaxInt64}
	}
	block := int64(disk.Bsize) //nolint:unconvert // Bsize has 32 bits on macOS.
	room := Room{Free: int64(disk.Bavail) * block, Size: int64(disk.Blocks) * block}
	if disk.Files > 0 && disk.Ffree < minFreeInodes {
		room.Free, room.NoInodes = 0, disk.Ffree == 0
	}
	return room
}

// Full reports whether err means that a disk or a quota is full.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Guard is a writer that stores nothing, and fails with ENOSPC once the disk of Dir has less than Floor bytes free. Combine
// it with the real writer in an io.MultiWriter.
type Guard struct {
	Dir   string
	Floor int64
	// unchecked is how many more bytes may pass before the next measurement.
	unchecked int
}

func (g *Guard) Write(p []byte) (int, error) {
	if g.unchecked < len(p) {
		if Of(g.Dir).Free < g.Floor {
			return 0, syscall.ENOSPC
		}
		g.unchecked = bytesPerCheck
	}
	g.unchecked -= len(p)
	return len(p), nil
}
