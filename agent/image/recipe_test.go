//go:build full

package image

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/testenv/need"
)

func TestDownloadMustMatchItsChecksum(t *testing.T) {
	need.Tool(t, "curl")
	const program = "#!/bin/sh\n"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(program)))
	for list, good := range map[string]bool{
		sum + "  tool\n" + strings.Repeat("0", 64) + "  other\n": true,
		strings.Repeat("0", 64) + "  tool\n":                     false,
		sum + "  other\n":                                        false,
	} {
		from, root := t.TempDir(), t.TempDir()
		for _, err := range []error{os.WriteFile(from+"/tool", []byte(program), 0o644), os.WriteFile(from+"/sums", []byte(list), 0o644),
			os.MkdirAll(root+"/usr/local/bin", 0o755), os.Mkdir(root+"/tmp", 0o755)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		args, env := (&recipe{Downloads: []download{{"file://" + from + "/tool", "file://" + from + "/sums"}}}).extras()
		hook := exec.Command("sh", "-c", strings.TrimPrefix(args[0], "--customize-hook="), "sh", root)
		hook.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
		out, err := hook.CombinedOutput()
		if _, missing := exec.LookPath(filepath.Join(root, "usr/local/bin/tool")); (err == nil) != good || (missing == nil) != good {
			t.Errorf("with the list %q, the hook gave %v and the program %v:\n%s", list, err, missing, out)
		}
	}
}
