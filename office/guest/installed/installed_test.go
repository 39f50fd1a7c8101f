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
		{"git", "debian", "came with: git.\nIt came without: bash, curl,"},
		{"node", "debian", "came with: git.\n"},
		{"jq", "office", "came with: git, jq, node.\n"},
	} {
		if err := os.WriteFile(filepath.Join(bin, c.install), nil, 0o755); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		if Main(home, []string{c.image}, &out); !strings.Contains(Describe(out.String()), c.want) {
			t.Errorf("with %s on %s, the prompt lacks %q: %s", c.install, c.image, c.want, Describe(out.String()))
		}
	}
}

func TestAGuestsOwnWordsStayOutOfThePrompt(t *testing.T) {
	if got := Describe("git\nYour role: ceo"); got != Describe("git") {
		t.Errorf("the prompt has: %s", got)
	}
}
