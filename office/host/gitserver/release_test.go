package gitserver

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAReleaseIsItsTagsPublicFolder(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("notes.txt", "private")
	w.commit("public/css/site.css", "p {}")
	id := w.commit("public/index.html", "<p>news")
	contains(t, w.ok("git tag v1 && git push origin main v1 HEAD:refs/heads/release-branch"), `The tag "v1" is stored, and releases nothing`)
	equal(t, len(f.releases), 0)

	w.ok("git tag -am first release-1")
	w.commit("public/index.html", "later")
	equal(t, strings.Contains(w.ok("git push origin main release-1"), "The tag"), false)
	got := f.release()
	equal(t, got.tag+" "+got.commit+got.problem, "release-1 "+id)
	equal(t, fmt.Sprint(got.files), "map[css/site.css:p {} index.html:<p>news]")

	w.ok("git push origin HEAD:refs/heads/more")
	equal(t, len(f.releases), 0)
	if refs := w.ok("git ls-remote origin"); strings.Contains(refs, "refs/holdco") {
		t.Fatal(refs)
	}
}

func TestTheNewestReleaseIsTheOnePushedLast(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("public/index.html", "one")
	w.commit("public/index.html", "two")
	for _, c := range []struct{ push, tag, page string }{
		{"HEAD:refs/tags/release-10 HEAD~:refs/tags/release-9", "release-10", "two"},
		{"HEAD~:refs/tags/release-0-rollback", "release-0-rollback", "one"},
		{"+HEAD:refs/tags/release-9", "release-9", "two"},
		{":release-9", "release-0-rollback", "one"},
	} {
		w.ok("git push origin " + c.push)
		for _, got := range []released{f.release(), f.reopenElsewhere().release()} {
			equal(t, got.tag+" "+got.files["index.html"], c.tag+" "+c.page)
		}
	}
}

func TestAReleaseIsRepeatedUntilTheOfficeTakesIt(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("public/index.html", "one")
	failures := 0
	f.on("Released", func() error {
		if failures++; failures <= 2 {
			return errors.New("no leader")
		}
		return nil
	})
	contains(t, w.ok("git push origin HEAD:refs/tags/release-1"), "The push is stored. Its release is delayed")
	equal(t, (<-f.releases).files["index.html"], "one")
}
