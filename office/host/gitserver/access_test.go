package gitserver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestEachLevelReachesItsOwnRefs(t *testing.T) {
	f := newFirm(t)
	admin, w := f.hire("ada", "admin"), f.hire("wes", "")
	first := admin.commit("README", "one")
	admin.ok("git push origin main")

	w.fails("git pull origin main", "cloning or fetching takes read on git", "no grant", "request_access (resource git, level read)")
	f.grant("wes", "read")
	w.ok("git pull origin main && git clone $GIT_URL copy && test -f copy/README && rm -rf copy")
	second := w.commit("README", "two")
	w.fails("git push origin HEAD:work", "pushing takes write on git", "you hold read", "level write")

	f.grant("wes", "write")
	w.ok("git push origin HEAD:work")
	w.fails("git push origin main", "[remote rejected] main -> main (pushing to main takes admin on git)", "level admin", "push a branch")
	w.fails("git push origin :main", "takes admin")
	w.fails("git tag v1 && git push origin v1", "pushing a tag takes admin on git")
	w.fails("git push origin HEAD:other main", "[remote rejected] HEAD -> other")
	equal(t, w.ok("git ls-remote --refs origin"), first+"\trefs/heads/main\n"+second+"\trefs/heads/work")

	f.grant("wes", "admin")
	w.ok("git push origin main v1")
	f.grant("wes", "write")
	w.fails("git push origin :v1", "pushing a tag takes admin")
	w.ok("git push origin :work")
	f.grant("wes", "")
	w.fails("git fetch origin", "takes read on git")

	pushes, refusals := f.reports()
	equal(t, pushes, "ada refs/heads/main\nwes refs/heads/work\nwes refs/heads/main refs/tags/v1\nwes refs/heads/work")
	equal(t, refusals, `wes: pushing takes write on git
wes: pushing to main takes admin on git
wes: pushing to main takes admin on git
wes: pushing a tag takes admin on git
wes: pushing to main takes admin on git
wes: pushing a tag takes admin on git`)
}

func TestAPasswordWorksOnlyOnItsOwnLink(t *testing.T) {
	f := newFirm(t)
	f.hire("ada", "admin")
	w := f.hire("wes", "read")
	w.fails("git ls-remote http://ada:ada-password@"+w.address+Path, "your own password, from your own sandbox")
	w.fails("git ls-remote http://" + w.address + Path)
	w.commit("f", "x")
	w.fails("git push http://ada:wes-password@"+w.address+Path+" main", "you hold read")
}

func TestARevocationDuringTheUploadStopsThePush(t *testing.T) {
	f := newFirm(t)
	w := f.hire("wes", "write")
	w.commit("f", "x")
	calls := 0
	f.on("Authorize", func() error {
		// A push is authorized three times: to list the refs, to start the upload, and after the upload. Revoke just before the third.
		if calls++; calls == 3 {
			f.grant("wes", "read")
		}
		return nil
	})
	w.fails("git push origin HEAD:work", "[remote rejected]", "pushing takes write")
	equal(t, w.ok("git ls-remote origin"), "")
}

func TestARevocationStopsADownload(t *testing.T) {
	var got strings.Builder
	revoked := errors.New("revoked")
	d := &download{w: &got, check: func() error { return revoked }, checked: time.Now().Add(time.Hour)}
	fmt.Fprint(d, "early")
	d.checked = time.Now().Add(-recheckInterval)
	_, err := fmt.Fprint(d, "late")
	equal(t, err, revoked)
	equal(t, got.String(), "early")
}

func TestAnAbsentOfficeMeansNoAndKeepsItsWordsToItself(t *testing.T) {
	f := newFirm(t)
	w := f.hire("wes", "admin")
	f.on("Authorize", func() error { return errors.New("dial 192.0.2.1: refused") })
	if out := w.fails("git ls-remote origin", "out of service", "try again"); strings.Contains(out, "192.0.2.1") {
		t.Fatal(out)
	}
}

func TestMisleadingRefsAreRefusedEvenToAnAdmin(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	id := w.commit("f", "x")
	for name, saying := range map[string]string{
		"refs/replace/" + id:                     "only branches, tags and notes",
		"refs/holdco/9/release-1":                "only branches, tags and notes",
		"refs/heads/main/x":                      "can't be named",
		"refs/heads/HEAD":                        "can't be named",
		"refs/heads/refs/heads/main":             "can't be named",
		"refs/heads/" + strings.Repeat("n", 200): "at most 200 bytes",
	} {
		w.fails("git push origin HEAD:"+name, saying)
	}
	w.ok("git push origin HEAD:refs/heads/función/mainly")
	equal(t, w.ok("git ls-remote --refs origin"), id+"\trefs/heads/función/mainly")
}

func TestRequestsThatGitWouldNotSend(t *testing.T) {
	f := newFirm(t)
	w := f.hire("wes", "write")
	id := w.commit("f", "x")
	w.ok("git push origin HEAD:work")
	update := noObject + " " + id + " "
	for _, c := range []struct {
		method, path, body string
		status             int
		saying             string
	}{
		{"GET", "/HEAD", "", 404, "git clone"},
		{"GET", "/info/refs", "", 404, "git clone"},
		{"GET", "/../other.git/info/refs?service=git-upload-pack", "", 404, "one repository"},
		{"POST", "/git-upload-archive", "", 404, "only to git"},
		{"POST", "/git-upload-pack", strings.Repeat("0", maxFetchRequest+1), 400, "limit"},
		{"POST", "/git-receive-pack", "", 400, "cut short"},
		{"POST", "/git-receive-pack", "0001", 400, "length"},
		{"POST", "/git-receive-pack", packet("push-cert\x00report-status\n") + flushPacket, 400, "not a ref update"},
		{"POST", "/git-receive-pack", packet(update+"refs/heads/a\n"+update+mainBranch) + flushPacket, 400, "not a ref update"},
		{"POST", "/git-receive-pack", packet(update+mainBranch+"\x00report-status") + flushPacket, 200, "ng refs/heads/main pushing to main takes admin"},
		{"POST", "/git-receive-pack", packet(update+"refs/heads/a\x00report-status") + flushPacket + "not a pack", 200, "ng refs/heads/a"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, w.remote+c.path, strings.NewReader(c.body))
		must(t, err)
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(reply.Body)
		must(t, errors.Join(err, reply.Body.Close()))
		if reply.StatusCode != c.status || !strings.Contains(string(body), c.saying) {
			t.Errorf("%s %s %.120q: %d %q, want %d and %q", c.method, c.path, c.body, reply.StatusCode, body, c.status, c.saying)
		}
	}
	equal(t, w.ok("git ls-remote origin"), id+"\trefs/heads/work")
}

func TestOneWorkerCannotTakeEveryRequest(t *testing.T) {
	f := newFirm(t)
	w, other := f.hire("wes", "read"), f.hire("ada", "read")
	f.git.addRequests("wes", maxRequests)
	w.fails("git ls-remote origin", "8 of a worker's requests at once")
	other.ok("git ls-remote origin")
	f.git.addRequests("wes", -maxRequests)
	w.ok("git ls-remote origin")
}
