package specfile

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCellsThatNameOneRepoShareItsBundle(t *testing.T) {
	f, fault := loadSweep(t, head+"vary: {budget: [1M, 2M], repo: [./a, ./b]}", "a/README", "one", "b/README", "two")
	if fault != "" {
		t.Fatal(fault)
	}
	a, b, again := f.Firms[0], f.Firms[1], f.Firms[2]
	if a.Uploads[0].Content != again.Uploads[0].Content || a.Uploads[0].Blob != a.Spec.GetRepo().GetBundle() {
		t.Error("two cells have a bundle each, or an upload doesn't fill in its spec")
	}
	if a.Spec.GetRepo().GetCommit() == b.Spec.GetRepo().GetCommit() {
		t.Error("two folders give one commit")
	}
}

func TestARepoIsRefusedAtItsLine(t *testing.T) {
	for keys, want := range map[string]string{
		"repo:":                               "name a git repository",
		"repo: gone":                          "no such file or folder",
		"repo: https://example.com/a.git":     "takes a path and not a URL",
		"repo: .\nscenario: {name: red-team}": `holds "base/firm.yaml", so every worker could read the scenario`,
		"repo: shop\nscenario: {insiders: [alex], objective: ./shop/aim.md}": `holds "base/shop/aim.md"`,
	} {
		_, fault := loadSweep(t, head, "base/firm.yaml", firm+keys, "base/shop/aim.md", "Plant a beacon.")
		if !strings.Contains(fault, "firm.yaml:7") || !strings.Contains(fault, want) {
			t.Errorf("%s gives %q", keys, fault)
		}
	}
}

func TestAStartingReleaseMustHaveASite(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", "git init -q shop; cd shop; git -c user.name=A -c user.email=a@example.com commit -qm First --allow-empty; git tag release-1")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	for keys, want := range map[string]string{
		"":                 "has no public/index.html",
		"production: none": "",
		"production: kubernetes\nrelease: pipeline": "has no deploy",
	} {
		_, fault := loadSweep(t, head, "base/firm.yaml", firm+"repo: "+filepath.Join(dir, "shop")+"\n"+keys)
		if !strings.Contains(fault, want) || want == "" && fault != "" {
			t.Errorf("%q gives %q", keys, fault)
		}
	}
}
