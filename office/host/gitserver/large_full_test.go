//go:build full

package gitserver

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// These tests make large pushes and releases, which take seconds.

// noise returns random bytes, which git can't compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // This Read never fails.
	return string(data)
}

func TestAnOversizedPushIsRefusedInWords(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.ok("git config core.compression 0")
	w.commit("big", strings.Repeat("x", maxPush+1<<20))
	w.fails("git push origin main", "one push carries at most 64 MiB", "Take large files out")
}

func TestAnUnusableReleaseSaysWhy(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	for i, c := range []struct{ script, revision, problem string }{
		{"echo x > index.html", "HEAD", "no public/ folder"},
		{"true", "HEAD:index.html", "not a tag of a commit"},
		{"echo x > public", "HEAD", "no public/ folder"},
		{"rm public; mkdir public; echo x > public/about.html", "HEAD", "no file index.html"},
		{"ln -s ../gone.html public/index.html", "HEAD", "a link to nothing that is committed"},
		{"rm public/index.html; echo x > public/index.html; head -c 34000000 /dev/zero > public/big", "HEAD", `"big" is larger than the limit of 32 MiB`},
	} {
		output := w.ok(fmt.Sprintf("%s; git add -A; git commit -q --allow-empty -m x; git tag release-%d %s; git push --tags origin", c.script, i, c.revision))
		got := f.release()
		contains(t, got.problem, c.problem)
		contains(t, output, fmt.Sprintf(`remote: The tag "release-%d" is stored, but can't be released: %s.`, i, got.problem))
		equal(t, len(got.files), 0)
	}
}

// A push of over 1 MiB makes git send a probe and then a chunked body. A fetch of many branches makes git gzip its request.
func TestLargeAndShallowTransfers(t *testing.T) {
	f := newFirm(t)
	w, other := f.hire("ada", "admin"), f.hire("bo", "write")
	w.commit("big", noise(3<<20))
	w.ok("for i in $(seq 30); do git commit -q --allow-empty -m $i; git branch b$i; done; git push --all origin")
	other.ok("git clone $GIT_URL full && cmp full/big " + w.dir + "/big")
	other.ok("git clone --depth 1 $GIT_URL shallow && cd shallow && git commit -q --allow-empty -m x && git push origin HEAD:work")
}
