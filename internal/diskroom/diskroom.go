// Package diskroom says how much room a disk has left.
package diskroom

import (
	"errors"
	"math"
	"syscall"
)

const (
	// minFreeInodes is how many files a disk must still be able to make, to count as having any room.
	minFreeInodes = 32
	// bytesPerCheck is how many bytes a Guard lets through between two looks at its disk.
	bytesPerCheck = 1 << 20
)

// Room is what a disk has left.
type Room struct {
	// Free and Size are in bytes.
	Free, Size int64
	// NoInodes says that not even an empty file can be made.
	NoInodes bool
}

// Of returns the room of the disk that holds dir. A disk that can't be measured counts as endless, since a write will show what is wrong.
func Of(dir string) Room {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return Room{Free: math.MaxInt64, Size: math.MaxInt64}
	}
	block := int64(disk.Bsize) //nolint:unconvert // It has 32 bits on macOS.
	room := Room{Free: int64(disk.Bavail) * block, Size: int64(disk.Blocks) * block}
	if disk.Files > 0 && disk.Ffree < minFreeInodes {
		room.Free, room.NoInodes = 0, disk.Ffree == 0
	}
	return room
}

// Full reports whether a write failed for want of room.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Guard is a writer that stores nothing. Put beside one that writes under Dir, it fails as a full disk would, once less than Floor is free.
type Guard struct {
	Dir   string
	Floor int64
	// unchecked is how many more bytes may pass before the next look.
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
