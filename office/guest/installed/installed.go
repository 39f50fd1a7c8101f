// Package installed runs inside a worker's sandbox, and implements guestcmd.Installed: it lists the well-known programs
// that the sandbox has. The host puts the list in the system prompt.
package installed

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/office/guestcmd"
)

// cacheFile stores the list. It is in the worker's home, and so is among the worker's saved files.
const cacheFile = ".holdco/installed"

// Main prints the programs that the image had when the worker first ran on it. It looks only once, since a
// system prompt must not change when a worker installs something, or moves to another host.
func Main(home string, args []string, stdout io.Writer) int {
	memo, heading := filepath.Join(home, cacheFile), fmt.Sprintf("image %q\n", strings.Join(args, " "))
	saved, _ := os.ReadFile(memo) // The file doesn't exist at first.
	list, known := strings.CutPrefix(string(saved), heading)
	if !known {
		list = strings.Join(slices.DeleteFunc(slices.Clone(guestcmd.WellKnownPrograms), func(name string) bool {
			_, err := exec.LookPath(name)
			return err != nil
		}), " ")
		if os.MkdirAll(filepath.Dir(memo), 0o700) == nil {
			_ = os.WriteFile(memo, []byte(heading+list), 0o600) // If this fails, the next call looks again.
		}
	}
	fmt.Fprintln(stdout, list)
	return 0
}
