package gitimport

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/office/internal/gitrefs"
)

// shop is a script that makes the repository shop: three commits on trunk, two tags in its history, and a branch with a tag of its own.
const shop = `git init -q -b trunk shop && cd shop
	for n in 1 2 3; do echo $n >a; git add a; git commit -qm $n; done
	git tag v1 HEAD~2 && git tag -am note v3
	git checkout -qb side && git commit -qm side --allow-empty && git tag aside && git commit -qm secret --allow-empty && git checkout -q trunk
	git notes add -m note && git update-ref refs/pull/1/head side && cd ..
`

// shell runs a script in dir, and returns its output on one line.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C",
		"GIT_AUTHOR_NAME=W", "GIT_AUTHOR_EMAIL=w@example.com", "GIT_COMMITTER_NAME=W", "GIT_COMMITTER_EMAIL=w@example.com"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func mustImport(t *testing.T, path ...string) *Repo {
	t.Helper()
	repo, err := Import(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return repo
}

// inBundle runs a script in a bare repository that was restored from the bundle, as a git sandbox's is.
func inBundle(t *testing.T, repo *Repo, script string) string {
	t.Helper()
	dir := t.TempDir()
	data, err := io.ReadAll(io.NewSectionReader(repo.Bundle, 0, repo.Bundle.Size()))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "bundle"), data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	refs, err := gitrefs.ReadHeader(bufio.NewReader(strings.NewReader(string(data))))
	if err != nil || gitrefs.Digest(refs) != repo.RefsDigest {
		t.Fatalf("the bundle's refs %v don't have its digest: %v", refs, err)
	}
	return shell(t, dir, "git init -q --bare -b main r\n"+gitrefs.Unbundle+"\ncd r; git fsck --no-dangling\n"+script, "bundle", "r")
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestTheDefaultBranchBecomesMain(t *testing.T) {
	const whole = "3 2 1 aside v1 v3"
	for name, c := range map[string]struct{ script, want, note string }{
		"a work tree":        {"mv shop src", whole, ""},
		"a link":             {"ln -s shop src", whole, ""},
		"a mirror":           {"git clone -q --mirror shop src", whole, ""},
		"a shared clone":     {"git clone -q --shared shop src", whole, ""},
		"a linked work tree": {"git -C shop worktree add -q -b other ../src", whole, ""},
		"a bundle":           {"git -C shop bundle create -q ../src --all", whole, ""},
		"a bundle, no HEAD":  {"git -C shop bundle create -q ../src trunk", "3 2 1", ""},
		"a dangling HEAD":    {"git clone -q --bare shop src; cd src; git branch -m trunk master; git symbolic-ref HEAD refs/heads/gone", whole, ""},
		"a replaced commit":  {"mv shop src; cd src; git replace --graft HEAD", whole, ""},
		"a shallow clone":    {`git clone -q --depth 2 "file://$PWD/shop" src`, "3 2 v3", ""},
		"a detached HEAD": {"mv shop src; git -C src checkout -q HEAD~", "2 1 v1",
			`HEAD is detached, so tags that are not in its history are left out: "aside", "v3".`},
		"uncommitted changes": {"mv shop src; cd src; echo 4 >a; touch new", whole,
			`The firm gets the last commit, and not the uncommitted changes to: "a", "new".`},
		"a change in the index's own second": {"mv shop src; cd src; touch -t 202001010000 a; git add a; echo 4 >a; touch -t 202001010000 a .git/index", whole,
			`The firm gets the last commit, and not the uncommitted changes to: "a".`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shell(t, dir, shop+c.script)
			repo := mustImport(t, dir, "src")
			equal(t, inBundle(t, repo, "git log --format=%s main; git tag"), c.want)
			equal(t, inBundle(t, repo, "git rev-parse main; git branch; git log --all --oneline --grep=secret --grep=Notes"), repo.Commit+" * main")
			equal(t, strings.Join(repo.Notes, "\n"), c.note)
		})
	}
}

func TestWhatCantBeImportedSaysWhy(t *testing.T) {
	for script, want := range map[string]string{
		"":                  "no such file or folder",
		"mkdir src":         "has no files",
		"mkfifo src":        "neither a folder nor a regular file",
		"echo text >src":    "not a git bundle",
		"git init -q src":   "no branch with a commit",
		"mkdir -p src/.git": "can't be read",
		"mv shop src; rm -rf src/.git/objects/??":                                                             "can't be read",
		"git -C shop bundle create -q ../src trunk ^v1":                                                       "builds on commits",
		"git -C shop bundle create -q ../src trunk side":                                                      "several branches",
		"mv shop src; git -C src tag " + strings.Repeat("x", 200):                                             "rename that tag",
		"git init -q --object-format=sha256 src; git -C src commit -qm 1 --allow-empty":                       "SHA-256",
		"mv shop src; cd src; seq -f 'create refs/tags/t%g HEAD' 900 | git update-ref --stdin":                "903 tags, and the limit is 900",
		`git -C shop config uploadpack.allowFilter 1; git clone -q --filter=blob:none "file://$PWD/shop" src`: "partial clone",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shell(t, dir, shop+script)
			if _, err := Import(filepath.Join(dir, "src")); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("after %s, the error is %v", script, err)
			}
		})
	}
}

func TestAPlainFolderIsCommittedAsItIs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `git init -q; echo '*.txt' >.gitignore; git commit -qm outer --allow-empty
		mkdir -p src/empty src/cache src/lib; cd src
		printf 'a\r\n' >a.txt; touch run ':odd "name"' .env cache/x lib/code lib/x.log; chmod +x run; ln -s a.txt link; mkfifo pipe
		echo '* text' >.gitattributes; printf '.env\ncache/\n*.log\n' >.gitignore; git init -q lib`)
	repo := mustImport(t, dir, "src")
	equal(t, inBundle(t, repo, "git ls-tree -r main | cut -c 1-7,54-; git cat-file -s main:a.txt; git rev-list --count main"),
		`100644 .gitattributes 100644 .gitignore 100644 ":odd \"name\"" 100644 a.txt 100644 lib/code 120000 link 100755 run 3 1`)
	equal(t, strings.Join(repo.Notes, "\n"), `The firm doesn't get what the folder's .gitignore excludes: ".env", "cache", "lib/x.log".`+"\n"+
		`Git can't hold empty folders, special files or .git, so the firm doesn't get: "pipe", "empty", "lib/.git".`)

	shell(t, dir, "cp -a src copy; touch -t 200101010000 copy/run; chmod 600 copy/a.txt")
	equal(t, mustImport(t, dir, "copy").RefsDigest, repo.RefsDigest)
	equal(t, inBundle(t, repo, "git log --format='%an %ct'"), "The Board 1767225600")
}

func TestTheDigestFollowsCommitsAndTagsAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, shop)
	seen := []string{mustImport(t, dir, "shop").RefsDigest}
	shell(t, dir, "cd shop; git gc -q --aggressive; git branch more; git branch -m trunk master")
	equal(t, mustImport(t, dir, "shop").RefsDigest, seen[0])
	for _, change := range []string{"git tag v2 HEAD~", "git tag -f v2", "git tag -d v1", "git commit -qm 4 --allow-empty"} {
		shell(t, dir, "cd shop; "+change)
		digest := mustImport(t, dir, "shop").RefsDigest
		if slices.Contains(seen, digest) {
			t.Errorf("%s leaves the digest as it was", change)
		}
		seen = append(seen, digest)
	}
}

func TestTheUsersHooksAndSettingsHaveNoEffect(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, shop+`mkdir plain tmp git; printf 'a\r\n' >plain/a`)
	want := mustImport(t, dir, "shop").RefsDigest + mustImport(t, dir, "plain").RefsDigest
	shell(t, dir, `printf '#!/bin/sh\ntouch "%s/ran"\n' "$PWD" >hook; chmod +x hook; echo '*' >git/ignore
		git config --global core.autocrlf true; git config --global core.fsmonitor "$PWD/hook"
		cd shop; git config core.fsmonitor "$HOME/hook"; git config filter.x.clean "$HOME/hook"; echo '* filter=x' >.gitattributes; touch -t 200101010000 a
		for name in reference-transaction post-index-change post-checkout; do cp ../hook .git/hooks/$name; done`)
	for name, value := range map[string]string{"HOME": dir, "XDG_CONFIG_HOME": dir, "GIT_DIR": dir, "GIT_AUTHOR_NAME": "X", "TMPDIR": dir + "/tmp"} {
		t.Setenv(name, value)
	}
	equal(t, mustImport(t, dir, "shop").RefsDigest+mustImport(t, dir, "plain").RefsDigest, want)
	equal(t, shell(t, dir, "ls . tmp"), ".: git hook plain shop tmp tmp:")
}

func TestTheNewestReleaseGoesByNumberOrElseByDate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const tag = `tag() { GIT_COMMITTER_DATE="$2-01-01T00:00:00" git -C shop tag -am note "$1"; }; `
	shell(t, dir, tag+shop+"tag release-10 2020; tag release-9 2021")
	equal(t, mustImport(t, dir, "shop").Release, "release-10")
	shell(t, dir, tag+"tag release-spring 2022; tag release-autumn/fix 2023")
	equal(t, mustImport(t, dir, "shop").Release, "release-autumn/fix")
}

func TestContentThatIsKeptElsewhereIsNoted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, shop+`cd shop; printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n' >film.mp4; git add film.mp4
		mkdir theme; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),theme; git commit -qm more`)
	equal(t, strings.Join(mustImport(t, dir, "shop").Notes, " "),
		`Submodules are empty folders in the firm: "theme". Files in Git LFS are only pointers in the firm: "film.mp4".`)
}
