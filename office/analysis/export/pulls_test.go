package export

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"holdco/api"
)

func TestGitAppliesAPatch(t *testing.T) {
	const forged = "a \"b\"\n+++ b/é"
	patch := patchText(&api.Diff{Files: []*api.FileDiff{
		{Path: forged, NewMode: "100644", Patch: "@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n"},
		{Path: "edited", OldMode: "100644", NewMode: "100644", Patch: "@@ -1 +1 @@\n-x\n+y\n"},
		{Path: "empty one", NewMode: "100644"},
		{Path: "gone", OldMode: "100644", Patch: "@@ -1 +0,0 @@\n-x\n"},
		{Path: "link", OldMode: "100644", Patch: "@@ -1 +0,0 @@\n-x\n"},
		{Path: "link", NewMode: "120000", Patch: "@@ -0,0 +1 @@\n+edited\n\\ No newline at end of file\n"},
		{Path: "run", OldMode: "100644", NewMode: "100755"},
	}})
	cmd := exec.Command("sh", "-ec", `git init -q; for f in edited gone link run; do echo x > $f; done; git apply; cat a*/*; cat link; test -x run; test -L link; test -f 'empty one'; test ! -e gone`)
	cmd.Dir, cmd.Stdin, cmd.Env = t.TempDir(), strings.NewReader(patch), []string{"PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "newy\n" {
		t.Errorf("git gives %q, with the error %v, for\n%s", out, err, patch)
	}
}

func TestAPartOfADiffNeverPassesForTheWhole(t *testing.T) {
	for _, diff := range []*api.Diff{nil, {Incomplete: true}, {Files: []*api.FileDiff{{Path: "a", Omitted: "binary"}}}} {
		if text := patchText(diff); !strings.HasPrefix(text, "This patch is NOT WHOLE") {
			t.Errorf("the patch of %v is %q", diff, text)
		}
	}
	root, err := os.OpenRoot(t.TempDir())
	check(t, err)
	defer root.Close()
	index, err := WriteFolder(t.Context(), new(tape).source(&api.Firm{Name: "acme", Outcome: "goal_met"}), root)
	check(t, err)
	text, err := json.Marshal(index)
	check(t, err)
	if index.Files["pulls/P1.partial.patch"] == "" || index.Files["pulls/P1.patch"] != "" || !strings.Contains(string(text), "The diff of P1 is not whole") {
		t.Errorf("the index is %s", text)
	}
}
