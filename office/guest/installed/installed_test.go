package installed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheListChangesOnlyWithTheImage(t *testing.T) {
	home, bin := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	for _, c := range []struct{ install, image, want string }{
		{"git", "debian", "git\n"},
		{"node", "debian", "git\n"},
		{"jq", "office", "git jq node\n"},
	} {
		if err := os.WriteFile(filepath.Join(bin, c.install), nil, 0o755); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		Main(home, []string{c.image}, &out)
		if out.String() != c.want {
			t.Errorf("with %s on %s, the list is %q, want %q", c.install, c.image, out.String(), c.want)
		}
	}
}
