package gitbundle

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/api"
)

// workTree is a real git repository. The tests compare what this package reads from its bundle with what git itself says.
type workTree struct {
	t   testing.TB
	dir string
}

func newWorkTree(t testing.TB) workTree {
	w := workTree{t, t.TempDir()}
	w.sh("git init -q && git checkout -q -b main")
	return w
}

func (w workTree) sh(script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr = w.dir, w.t.Output()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=a@firm.example", "GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=a@firm.example"}
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v", script, err)
	}
	return string(out)
}

func (w workTree) bundle() []byte { return []byte(w.sh("git bundle create -q - --all")) }

func (w workTree) read() *Repository {
	w.t.Helper()
	r, err := Read(bytes.NewReader(w.bundle()))
	if err != nil {
		w.t.Fatal(err)
	}
	return r
}

func (w workTree) diff(r *Repository, revision string) *api.Diff {
	w.t.Helper()
	diff, err := r.Diff(strings.TrimSpace(w.sh("git rev-parse " + revision)))
	if err != nil {
		w.t.Fatal(err)
	}
	return diff
}

// The files change a little in each commit, so that git packs them as chains of deltas.
func TestHistoryAgreesWithGit(t *testing.T) {
	w, random := newWorkTree(t), rand.New(rand.NewPCG(1, 2))
	files := map[string][]string{}
	w.sh("mkdir -p a/b")
	for n := range 12 {
		name := []string{"top", "a/mid", "a/b/deep"}[random.IntN(3)]
		for range 40 {
			files[name] = slices.Insert(files[name], random.IntN(len(files[name])+1), fmt.Sprintf("line %d of commit %d\n", random.Int(), n))
		}
		files[name] = slices.Delete(files[name], 3, 7)
		if err := os.WriteFile(filepath.Join(w.dir, name), []byte(strings.Join(files[name], "")), 0o644); err != nil {
			t.Fatal(err)
		}
		w.sh(fmt.Sprintf("git add -A; GIT_COMMITTER_DATE='%d +0000' git commit -q -m 'Commit %d'", 1_700_000_000+2*n, n))
	}
	w.sh(`git checkout -q -b side main~5; echo side > side; git add -A; GIT_COMMITTER_DATE='1700000017 +0000' git commit -q -m Side
		git checkout -q main; git merge -q --no-edit side; git tag -a -m Release release-1; git update-ref refs/holdco/1 HEAD`)
	r := w.read()

	var refs, log string
	for _, ref := range r.Refs() {
		refs += ref.GetName() + " " + ref.GetCommit().GetId() + "\n"
	}
	if want := w.sh(`for ref in heads/main heads/side tags/release-1; do echo refs/$ref $(git rev-parse "$ref^{commit}"); done`); refs != want {
		t.Errorf("the refs are\n%swant\n%s", refs, want)
	}
	for offset, more := 0, true; more; offset += 4 {
		var commits []*api.Commit
		commits, more, _ = r.Log("refs/tags/release-1", offset, 4)
		for _, c := range commits {
			log += fmt.Sprintf("%s %s %d %s", c.GetId(), c.GetAuthor(), c.GetTime().GetSeconds(), c.GetMessage())
		}
	}
	if want := w.sh("git log --format='%H %an %ct %s'"); log != want {
		t.Errorf("the log is\n%swant\n%s", log, want)
	}
	for back := range 11 {
		commit := fmt.Sprint("main~", back)
		var patch strings.Builder
		for _, f := range w.diff(r, commit).GetFiles() {
			from := "a/" + f.GetPath()
			if f.GetOldMode() == "" {
				from = "/dev/null"
			}
			fmt.Fprintf(&patch, "--- %s\n+++ b/%s\n%s", from, f.GetPath(), f.GetPatch())
		}
		if err := os.WriteFile(filepath.Join(w.dir, ".git/patch"), []byte(patch.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		w.sh(fmt.Sprintf(`git read-tree %s^; git apply --cached .git/patch; test $(git write-tree) = $(git rev-parse '%[1]s^{tree}')`, commit))
	}
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	w := newWorkTree(t)
	w.sh(`echo x > run; echo x > swap; echo x > link; git add -A; git commit -q -m First
		ln -sf run link; chmod +x run; rm swap; mkdir swap; echo y > swap/in; printf 'a\0b' > binary; printf 'caf\351\n' > latin; yes | head -c 3000000 > large; git add -A
		git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,module; git commit -q -m Second`)
	var got string
	for _, f := range w.diff(w.read(), "HEAD").GetFiles() {
		_, lines, _ := strings.Cut(f.GetPatch(), "\n")
		got += fmt.Sprintf("%s %s>%s %s%s|", f.GetPath(), f.GetOldMode(), f.GetNewMode(), f.GetOmitted(), strings.TrimSpace(lines))
	}
	if want := `binary >100644 binary|large >100644 too_large|latin >100644 +caf\xe9|link 100644> -x|link >120000 +run` + "\n" + `\ No newline at end of file|module >160000 submodule|run 100644>100755 |swap 100644> -x|swap/in >100644 +y|`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTreesThatHoldBillionsOfPaths(t *testing.T) {
	for _, leaf := range []string{`printf '100644 blob %s\tf\n' $(echo x | git hash-object -w --stdin)`, "true"} {
		w := newWorkTree(t)
		w.sh(`tree=$(` + leaf + ` | git mktree)
			for level in $(seq 12); do tree=$(for n in $(seq 10); do printf '040000 tree %s\td%s\n' $tree $n; done | git mktree); done
			git update-ref refs/heads/main $(git commit-tree -m Many $tree)`)
		if diff := w.diff(w.read(), "main"); !diff.GetIncomplete() || len(diff.GetFiles()) > maxFiles {
			t.Errorf("incomplete is %v, with %d files", diff.GetIncomplete(), len(diff.GetFiles()))
		}
	}
}

func TestADeltaOfAnySizeIsLeftOut(t *testing.T) {
	for _, size := range []uint64{maxObject, math.MaxUint64} {
		if o, err := applyDelta(object{blobType, []byte("x")}, binary.AppendUvarint([]byte{1}, size), maxObject); o.kind != 0 || err != nil {
			t.Errorf("a delta to %d bytes gives %v, with the error %v", size, o, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	w := newWorkTree(f)
	w.sh("for n in 100 101 102; do seq $n > count; git add -A; git commit -q -m $n; done")
	whole := w.bundle()
	for at := 0; at < len(whole); at += 7 {
		changed := slices.Clone(whole)
		changed[at] ^= 0xa5
		f.Add(whole[:at])
		f.Add(changed)
	}
	f.Fuzz(func(t *testing.T, bundle []byte) {
		r, err := Read(bytes.NewReader(bundle))
		if err != nil {
			return
		}
		for _, ref := range r.Refs() {
			if _, err := r.Diff(ref.GetCommit().GetId()); (err == nil) != (ref.GetCommit() != nil) {
				t.Errorf("%v gives %v", ref, err)
			}
		}
	})
}

func TestAHistoryFarLargerThanTheCacheIsShown(t *testing.T) {
	w := newWorkTree(t)
	w.sh(`seq 200000 >.git/lines; for n in $(seq 60); do
			printf 'commit refs/heads/main\ncommitter A <a@firm.example> %d +0000\ndata 0\n' $n
			printf 'M 644 inline app\ndata <<END\n'; cat .git/lines; printf 'edit %d\nEND\n' $n
		done | git -c core.compression=1 fast-import --quiet
		git reset -q --hard; head -c 20M /dev/zero >huge; echo small >small; git add -A; git commit -qm Huge`)
	r := w.read()
	if commits, _, err := r.Log("refs/heads/main", 0, 100); len(commits) != 61 || r.cachedBytes > 1<<20 {
		t.Errorf("the log has %d commits, with the error %v, and took %d bytes", len(commits), err, r.cachedBytes)
	}
	if files := w.diff(r, "main").GetFiles(); len(files) != 2 || files[0].GetOmitted() != "too_large" || !strings.Contains(files[1].GetPatch(), "+small") {
		t.Errorf("the newest diff is %v", files)
	}
	for revision, want := range map[string]string{"main~1": "+edit 60", "main~59": "+edit 2"} {
		if files := w.diff(r, revision).GetFiles(); len(files) != 1 || !strings.Contains(files[0].GetPatch(), want) || r.cachedBytes > maxCached {
			t.Errorf("the diff of %s is %v, with %d bytes cached", revision, files, r.cachedBytes)
		}
	}
}

func TestAShallowHistoryEndsAsInGit(t *testing.T) {
	w := newWorkTree(t)
	w.sh(`for n in 1 2; do echo $n >a; git add a; git commit -qm $n; done
		git rev-parse HEAD >.git/shallow; git update-ref refs/holdco/shallow/$(cat .git/shallow) HEAD`)
	if diff := w.diff(w.read(), "main"); diff.GetIncomplete() || len(diff.GetCommit().GetParents()) > 0 || len(diff.GetFiles()) != 1 {
		t.Errorf("the diff is %v", diff)
	}
}
