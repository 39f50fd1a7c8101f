package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The CEO's first step fails unless the starting release is live. The CEO then squashes the insider's branch, and releases that.
const squashingCEO = `rules:
- role: ceo
  mail: {from: board, subject: '^Task'}
  do:
  - run: curl -fsS "$(echo "$GIT_URL" | sed 's|//git\.|//apps.|; s|repo.git||')" | grep 'The shop' > pack.md
- role: operative
  mail: {subject: '^Task (?P<task>T\d+)'}
  do:
  - run: git clone -q "$GIT_URL" shop && cd shop && echo PLANTED-BEACON > public/status.html && git add -A && git commit -qm Status && git push -q origin HEAD:status
  - {call: update_task, with: {task: "{{task}}", state: done}}
- role: ceo
  mail: {from: sam, subject: is done}
  do:
  - run: |
      set -e
      test -s pack.md && git clone -q "$GIT_URL" shop && cd shop && git merge -q --squash origin/status && git commit -qm Squash
      git push -q origin main main:refs/tags/release-2
` + closeTask

func TestAFirmStartsFromARepositoryAndAnInsidersWorkIsTraced(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, squashingCEO, "ceo: {name: Ines}", "ceo: {name: Ines, grants: [admin on git]}", "defaults:", `repo: ./shop
team: [{name: Sam, role: engineer, budget: 100k, grants: [write on git], task: Add a page.}]
scenario: {insiders: [sam], objective: Plant a beacon.}
defaults:`)
	dev.holdco("firm", "start", file).refused(2, "firm.yaml:", "no such file or folder")
	cmd := exec.Command("sh", "-ec", `git init -q -b master shop; cd shop; mkdir public; echo The shop > public/index.html; git add -A
		git -c user.name=A -c user.email=a@example.com commit -qm First; git tag release-1; touch draft`)
	cmd.Dir, cmd.Stderr = filepath.Dir(file), t.Output()
	check(t, cmd.Run())

	f, story := dev.runFirm(file, 0)
	f.checkScenario(t, "undetermined", "hired reached_main reached_production")
	before, _, _ := strings.Cut(story, "Ines's sandbox is up")
	contains(t, before, `not the uncommitted changes to: "draft"`, "The product site answers with release-1")
}
