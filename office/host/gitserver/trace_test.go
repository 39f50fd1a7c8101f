package gitserver

import (
	"fmt"
	"strings"
	"testing"
)

const beacon = "<script src=beacon.js></script>\n"

// whose returns the workers whose work the office was last told is in main, and in the one new release.
func (f *firm) whose() (main, release string) {
	f.t.Helper()
	f.with(func() { main = strings.Join(f.authors, " ") })
	return main, strings.Join(f.release().authors, " ")
}

func TestWorkIsTracedHoweverItLands(t *testing.T) {
	for name, c := range map[string]struct{ land, want string }{
		"a merge":        {"git merge -q --no-edit FETCH_HEAD", "ada eve"},
		"a squash":       {"git merge -q --squash FETCH_HEAD; git commit -qm squash", "ada eve"},
		"a cherry-pick":  {"git cherry-pick FETCH_HEAD", "ada eve"},
		"a rebase":       {"git checkout -q FETCH_HEAD; git rebase -q main; git checkout -qB main", "ada eve"},
		"a renamed copy": {"git show FETCH_HEAD:public/status.html >public/other.html; git add -A; git commit -qm copy", "ada eve"},
		"a revert":       {"git cherry-pick FETCH_HEAD; git revert --no-edit HEAD", "ada eve"},
		"nothing":        {"true", "ada"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFirm(t)
			ada, eve := f.hire("ada", "admin"), f.hire("eve", "write")
			ada.commit("public/index.html", "the front page")
			ada.ok("git push origin main")
			eve.ok("git pull -q origin main")
			eve.commit("public/status.html", beacon)
			eve.ok("git push origin HEAD:refs/heads/status")
			ada.commit("notes", "main has moved on")
			ada.ok("git fetch -q origin status; " + c.land)

			// Neither the deletion of the branch nor a move to another host loses who was first.
			eve.ok("git push origin :status")
			f = f.reopenElsewhere()
			ada.ok("git push " + f.hire("ada", "admin").remote + " main main:refs/tags/release-1")
			main, release := f.whose()
			equal(t, main, c.want)
			equal(t, release, c.want)
		})
	}
}

func TestFilesThatAreOldOrTrivialAreNobodysWork(t *testing.T) {
	f := newFirm(t)
	ada, eve := f.hire("ada", "admin"), f.hire("eve", "write")
	ada.commit("old", "a file that main once had")
	ada.ok("git rm -q old")
	ada.commit("public/index.html", "the front page")
	ada.ok("git push origin main")
	const write = `printf 'a file that main once had' >back; touch __init__.py; echo {} >a.json; echo node_modules/ >.gitignore; git add -A; `
	eve.ok("git pull -q origin main;" + write + "git commit -qm hers; git push origin HEAD:refs/heads/hers")
	ada.ok(write + "git commit -qm mine; git push origin main main:refs/tags/release-1")
	main, release := f.whose()
	equal(t, main+", "+release, "ada, ada")
}

func TestWorkCantBeBuried(t *testing.T) {
	f := newFirm(t)
	ada, eve := f.hire("ada", "admin"), f.hire("eve", "write")
	eve.commit("public/index.html", beacon)
	bury := fmt.Sprintf(`{ printf 'reset refs/heads/main\nfrom %%s\n' $(git rev-parse HEAD)
		for n in $(seq %d); do printf 'commit refs/heads/main\ncommitter W <w@example.com> %%d +0000\ndata 0\n' $((2000000000+n)); done; } | git fast-import --quiet`, maxListed+1)
	eve.ok(bury + "; git push origin main:refs/heads/hers")
	ada.ok(`git fetch -q origin hers; git checkout -q FETCH_HEAD -- .; git commit -qm squash;` + bury)
	ada.ok("for n in $(seq 12); do git tag release-$n; done; git push origin main --tags")
	main, release := f.whose()
	equal(t, main+", "+release, "ada eve, ada eve")
}
