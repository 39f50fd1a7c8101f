// Package homesync saves and restores a worker's files. It runs inside the worker's sandbox, as the worker, and so is untrusted.
//
// The saved files are a list of layers, each a gzipped tar. The first layer has every file, and each later layer has the changes
// since the previous one. The host stores layers and never opens them, so whatever a worker puts in a layer can affect only that
// worker's next sandbox.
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

// removedKey is a PAX record that marks an entry as a deleted file.
const removedKey = "HOLDCO.removed"

// sameAsKey is a PAX record that names an earlier entry to which this entry is a hard link. The entry still has its own content.
const sameAsKey = "HOLDCO.same_as"

var errUnknownBase = errors.New("this disk does not remember that checkpoint")

// Disk describes what to save. Roots are the folders whose files are saved. StateDir holds each file's metadata as of recent
// saves, so that the next save can tell which files have changed.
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
	fmt.Fprintln(stderr, err)
	if errors.Is(err, errUnknownBase) {
		return guestcmd.StatusUnknownBase
	}
	return 1
}
