package gitserver

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/office/internal/gitrefs"
)

// This file tests what ordinary repositories and tools need of a git server.

func TestTheHarmlessFlawsOfOldToolsAreAccepted(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("sub/a", "x")
	w.ok(`put() { git hash-object --literally -w -t $1 --stdin; }
		tip=$(git commit-tree -m padded $({ printf 0; git cat-file tree HEAD; } | put tree))
		for who in 'A <a@example.com> 1313584730 +051800' 'A <a@example.com> 01313584730 +0000' 'A<a@example.com> 1 +0000' '<a@example.com> 1 +0000' 'A 1 +0000'; do
			tip=$(printf 'tree %s\nparent %s\nauthor %s\ncommitter W <w@example.com> 1 +0000\n\nold\n' $(git rev-parse HEAD^{tree}) $tip "$who" | put commit)
		done
		git push origin $tip:refs/heads/main $(printf 'object %s\ntype commit\ntag v1\n\nno tagger\n' $tip | put tag):refs/tags/v1`)
	equal(t, f.reopenElsewhere().hire("bo", "read").ok("git pull -q origin main; git rev-list --count HEAD"), "6")
}

func TestTheDefaultBranchIsClonedAndGuarded(t *testing.T) {
	for branch, level := range map[string]string{"master": "write", "release/trunk": "admin"} {
		t.Run(branch, func(t *testing.T) {
			f := newFirm(t)
			first := f.hire("ada", level)
			first.commit("a", "1")
			first.ok("git push origin HEAD:refs/heads/" + branch)
			f = f.reopenElsewhere()
			w := f.hire("wes", "write")
			equal(t, w.ok("git clone -q $GIT_URL copy; git -C copy branch --show-current; rm -rf copy"), branch)
			w.commit("a", "2")
			w.fails("git push -f origin HEAD:"+branch, "the default branch, "+branch+", takes admin")
			w.fails("git push origin :"+branch, "takes admin")

			f.grant("wes", "admin")
			w.ok("git push origin main")
			equal(t, w.ok("git clone -q $GIT_URL copy; git -C copy branch --show-current"), "main")
		})
	}
}

func TestPinnedCommitsAndPartialClones(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	old := w.commit("a", "old")
	w.commit("a", "new")
	w.ok("git push origin main")
	equal(t, f.hire("bo", "read").ok("git fetch -q origin "+old+"; git show FETCH_HEAD:a"), "old")
	equal(t, w.ok(`git clone -q --filter=blob:none $GIT_URL part; cd part; git rev-list --objects --missing=print HEAD | grep -c '^?'; git show HEAD~:a`), "1\nold")
}

func TestAShallowCloneCanBeBroughtIn(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("public/index.html", "one")
	id := w.commit("public/index.html", "two")
	w.ok(`git clone -q --depth 1 "file://$PWD" .git/thin; cd .git/thin; git push $GIT_URL main:refs/tags/v1; git push $GIT_URL :v1`)
	equal(t, len(f.git.stored.shallow), 0)
	w.ok("cd .git/thin; git push $GIT_URL main main:refs/tags/release-1")
	equal(t, f.release().files["index.html"], "two")

	f = f.reopenElsewhere()
	f.hire("bo", "admin").ok("git clone -q $GIT_URL copy; cd copy; git commit -qm three --allow-empty; git push origin main")
	equal(t, f.reopenElsewhere().hire("cy", "read").ok("git clone -q $GIT_URL copy; git -C copy rev-list main | tail -n 1"), id)
}

func TestAMirrorBringsInWhatItCan(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	id := w.commit("a", "1")
	w.fails("git tag v1; git notes add -m note; git update-ref refs/pull/1/head HEAD; git update-ref refs/holdco/0/release-1 HEAD; git push --mirror $GIT_URL",
		"Left out 2 of this push's refs", "[remote rejected] refs/pull/1/head")
	equal(t, f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin | cut -f 2 | xargs"), "HEAD refs/heads/main refs/notes/commits refs/tags/v1")
	equal(t, bytes.Contains(f.bundle, []byte(id+" refs/holdco/0")), false)
}

func TestAReleaseServesWhatACheckoutShows(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.ok(`mkdir -p dist/sub assets; ln -s dist public; printf front >front.html; printf css >assets/a.css; printf private >notes
		printf '*.txt text eol=crlf\n' >.gitattributes; cd dist; printf 'hidden export-ignore\nstamp export-subst\n' >.gitattributes
		printf shown >hidden; printf '$Format:%%H$' >stamp; echo line >dos.txt; ln -s ../front.html index.html; ln -s ../assets css; ln -s ../css/a.css sub/b.css
		ln -s /etc/passwd absolute; ln -s ../../up above; ln -s gone dangling
		printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n' >film.mp4
		git add -A ..; git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,dist/theme; git commit -qm site`)
	contains(t, w.ok("git push origin HEAD:refs/tags/release-1"), `"release-1" is released without some of public/`, `"absolute" is a link that leads out`,
		`"above" is a link that leads out`, `"dangling" is a link to nothing`, `"theme" is a submodule`, `"film.mp4" is a Git LFS pointer`)
	files := f.release().files
	delete(files, ".gitattributes")
	equal(t, fmt.Sprint(files), "map[css/a.css:css dos.txt:line\r\n hidden:shown index.html:front stamp:$Format:%H$ sub/b.css:css]")

	contains(t, w.ok("git rm -rq dist; mkdir dist; cd dist; ln -s . self; ln -s .. top; ln -s index.html index.html; git add .; git commit -qm loops; git push origin HEAD:refs/tags/release-2"),
		"can't be released", `"index.html" is a link that leads in a circle`, `"self" is a link to a folder that it lies in`, `"top" is a link to a folder`)
}

func TestLinksThatShowBillionsOfFilesAreRefused(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.ok("mkdir public 40; touch 40/f; ln -s ../1 public/in; for n in $(seq 39); do mkdir $n; ln -s ../$((n+1)) $n/a; ln -s ../$((n+1)) $n/b; done")
	w.commit("public/index.html", "front")
	contains(t, w.ok("git push origin HEAD:refs/tags/release-1"), "more than 10000 files and folders")
}

func TestWhatWasLiveStaysInTheBundle(t *testing.T) {
	f := newFirm(t)
	author := f.hire("author", "read")
	start := author.commit("public/index.html", "start")
	var err error
	f.git, err = Open(t.Context(), f.guest, f.fakeOffice, Settings{ReleaseFolder: SiteFolder, Start: start}, strings.NewReader(readBundle(t, author)))
	must(t, err)
	w := f.hire("ada", "admin")
	pages := map[string]string{start: "start"}
	for _, page := range []string{"moved", "deleted"} {
		w.ok("git checkout -q --orphan " + page)
		pages[w.commit("public/index.html", page)] = page
		w.ok("git push -f origin HEAD:main HEAD:refs/tags/release-1")
	}
	f = f.reopenElsewhere() // The last release is in no list of kept commits yet.
	last := f.hire("ada", "admin")
	last.commit("a", "neither a site nor related")
	last.ok("git push -f origin main :release-1")
	must(t, f.git.withRefLock(t.Context(), func() error { f.git.bytesSinceGC = maxPush; return nil }))
	last.ok("git push origin HEAD:refs/heads/more")

	must(t, os.WriteFile(filepath.Join(last.dir, "final"), f.bundle, 0o600))
	last.ok("git clone -q final cloned; git init -q --bare restored; set -- final restored\n" + gitrefs.Unbundle)
	for id, page := range pages {
		equal(t, last.ok("git -C cloned checkout -q "+id+"; cat cloned/public/index.html; git -C restored show "+id+":public/index.html"), page+page)
	}
}

func readBundle(t *testing.T, w *clone) string {
	w.ok("git bundle create -q .git/start main")
	return readFile(t, w.dir+"/.git/start")
}

func TestOnlyOneTagOfAPushIsReleased(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("public/index.html", "one")
	w.commit("public/index.html", "two")
	contains(t, w.ok("git push origin HEAD~:refs/tags/release-1 HEAD:refs/tags/release-2"), `Of this push's 2 release tags, only "release-2"`)
	equal(t, f.release().tag, "release-2")
}

func TestWhereTagsReleaseNothingEachMainStaysInTheBundle(t *testing.T) {
	f := newFirm(t)
	f.git.ReleaseFolder = NoFolder
	w := f.hire("ada", "admin")
	old := w.commit("a", "old")
	w.ok("git push origin main; git commit -q --amend -m new; git push -f origin main")
	equal(t, f.reopenElsewhere().hire("bo", "read").ok("git fetch -q origin "+old+"; git show FETCH_HEAD:a"), "old")
}
