// Package installed tells a worker which well-known programs its sandbox has. Main runs in the sandbox, and
// Describe on the host, which puts the result in the system prompt.
package installed

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Command is that of holdco-guest. It takes the name of the sandbox's image.
const Command = "installed"

// memoFile is in the worker's home, and so in its checkpoints.
const memoFile = ".holdco/installed"

// programs are those that a worker is likely to reach for.
var programs = []string{"bash", "git", "curl", "wget", "jq", "rg", "make", "gcc", "python3", "pip", "node", "npm", "go", "ruby",
	"cargo", "java", "sqlite3", "zip", "unzip", "chromium", "docker", "kubectl", "apt-get", "sudo"}

// Main prints the programs that the image had when the worker first ran on it. It looks only once, since a
// system prompt must not change when a worker installs something, or moves to another host.
func Main(home string, args []string, stdout io.Writer) int {
	memo, heading := filepath.Join(home, memoFile), fmt.Sprintf("image %q\n", strings.Join(args, " "))
	saved, _ := os.ReadFile(memo) // There is none at first.
	list, known := strings.CutPrefix(string(saved), heading)
	if !known {
		list = strings.Join(slices.DeleteFunc(slices.Clone(programs), func(name string) bool {
			_, err := exec.LookPath(name)
			return err != nil
		}), " ")
		if os.MkdirAll(filepath.Dir(memo), 0o700) == nil {
			_ = os.WriteFile(memo, []byte(heading+list), 0o600) // Without it, the next session looks again.
		}
	}
	fmt.Fprintln(stdout, list)
	return 0
}

// Describe words Main's output as a part of a system prompt. It takes nothing from that but well-known names.
func Describe(output string) string {
	found := strings.Fields(output)
	var have, lack []string
	for _, name := range programs {
		if slices.Contains(found, name) {
			have = append(have, name)
		} else {
			lack = append(lack, name)
		}
	}
	return "\n\n# Your machine\n\nOf the well-known programs, it came with: " + listed(have) + ".\nIt came without: " + listed(lack) + "."
}

func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}
