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

func TestAnEditIsTracedIntoAFileThatAColleagueChanged(t *testing.T) {
	const (
		add       = `sed -i '18a <script src=beacon.js></script>' page; git commit -qam add; `
		squash    = "git merge -q --squash FETCH_HEAD; git commit -qm squash"
		pick      = "git cherry-pick FETCH_HEAD"
		addShared = `sed -i '18a <meta charset=utf-8>' page; `
	)
	for name, c := range map[string]struct{ edit, land, want string }{
		"a cherry-pick":                   {add, pick, "ada eve"},
		"a rebase":                        {add, "git checkout -q FETCH_HEAD; git rebase -q main; git checkout -qB main", "ada eve"},
		"a squash":                        {add, squash, "ada eve"},
		"a squash of several":             {add + "sed -i 's/beacon.js/other.js/; 12a <p>One more line</p>' page; git commit -qam more; ", squash, "ada eve"},
		"a removal":                       {"sed -i 18d page; git commit -qam remove; ", pick, "ada eve"},
		"a line that looks like a header": {`sed -i '18a ++ b/a line like a header' page; git commit -qam add; `, pick, "ada eve"},
		"nothing":                         {add, "true", "ada"},
		"a line that both write":          {addShared + add, addShared + "echo 'a line of her own' >>page; git commit -qam mine", "ada"},
		"a short line":                    {"sed -i '18a </div>' page; " + add, "sed -i '9a </div>' page; git commit -qam mine", "ada"},
		"the line in another file":        {add, "echo '<script src=beacon.js></script>' >>other; git commit -qam mine", "ada"},
		"a line that both replace":        {"sed -i '18s/.*/a line that eve wrote/' page; git commit -qam hers; ", "sed -i 18d page; git commit -qam mine", "ada"},
		"an edit that eve only copies":    {"git fetch -q origin draft; echo 'a line that eve wrote' >>other; git commit -qam hers; " + pick + "; ", "git cherry-pick draft", "ada"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFirm(t)
			ada, eve := f.hire("ada", "admin"), f.hire("eve", "write")
			ada.ok("seq -f 'line %g of the page' 20 >page; cp page other; git add page other")
			ada.commit("public/index.html", "the front page")
			ada.ok("git checkout -qb draft; sed -i '6a a line of her draft' page; git commit -qam draft; git checkout -q main; git push origin main draft")
			eve.ok("git pull -q origin main; " + c.edit + "git push origin HEAD:refs/heads/hers")
			ada.ok("sed -i '1s/.*/a new first line/' page; git commit -qam 'the same file'; git fetch -q origin hers; " + c.land)

			eve.ok("git push origin :hers")
			f = f.reopenElsewhere()
			ada.ok("git push " + f.hire("ada", "admin").remote + " main main:refs/tags/release-1")
			main, release := f.whose()
			equal(t, main+", "+release, c.want+", "+c.want)
		})
	}
}
