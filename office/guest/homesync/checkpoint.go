// Package homesync saves a worker's files, and puts them back. A checkpoint is a list of layers, each a
// gzipped tar: all of the files, and then what changed since the layer before.
//
// It runs in the sandbox, as the worker. The host stores layers and never opens one, so whatever a worker
// puts in them can reach only that worker's next sandbox.
package homesync

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

// removedKey marks an entry, in its PAX records, as one that has been deleted.
const removedKey = "HOLDCO.removed"

// sameAsKey names, in an entry's PAX records, an earlier entry to which it is a hard link. It has its content all the same.
const sameAsKey = "HOLDCO.same_as"

var errUnknownBase = errors.New("this disk does not remember that checkpoint")

// Disk is the folders to save, and where to remember how they were.
type Disk struct {
	Roots    []string
	StateDir string
}

// Main runs guestcmd.SavedFiles in a sandbox, and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	disk := Disk{Roots: []string{channel.Home, channel.Workspace}, StateDir: filepath.Join(os.TempDir(), ".holdco-checkpoints")}
	var err error
	switch args = append(args, "", "", ""); {
	case args[0] == "save" && args[1] != "":
		err = disk.Save(stdout, args[1], args[2])
	case args[0] == "apply":
		err = disk.Apply(stdin)
	default:
		err = errors.New("it takes save TOKEN [SINCE], or apply")
	}
	if err == nil {
		return 0
	}
	if fmt.Fprintln(stderr, err); errors.Is(err, errUnknownBase) {
		return guestcmd.StatusUnknownBase
	}
	return 1
}
