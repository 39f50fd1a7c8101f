package gitserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"holdco/office"
)

func TestAPushThatIsNotStoredIsUndone(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("public/index.html", "one")
	w.ok("git push origin main HEAD:refs/heads/old")
	before := w.ok("git ls-remote origin")

	second := w.commit("public/index.html", "two")
	const push = "git push origin main :old HEAD:refs/tags/release-1"
	f.on("Pushed", func() error { return errors.New("no quorum") })
	w.fails(push, "could not be stored", "push again")
	equal(t, w.ok("git ls-remote origin"), before)
	equal(t, len(f.releases), 0)

	f.on("", nil)
	w.ok(push)
	equal(t, f.release().commit, second)
	equal(t, f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin"), w.ok("git ls-remote origin"))
}

func TestAStoredPushWhoseAnswerIsLostIsKeptAndReleased(t *testing.T) {
	f := newFirm(t)
	ada, bo := f.hire("ada", "admin"), f.hire("bo", "write")
	commit := ada.commit("public/index.html", "one")
	f.on("the answer to Pushed", func() error { return errors.New("the leader is lost") })
	ada.fails("git push origin main HEAD:refs/tags/release-1", "push again")
	select {
	case release := <-f.releases:
		equal(t, release.commit, commit)
	case <-time.After(time.Minute):
		t.Fatal("the stored tag was never released")
	}

	f.on("", nil)
	bo.commit("f", "x")
	bo.ok("git push origin HEAD:refs/heads/later")
	contains(t, f.reopenElsewhere().hire("cy", "read").ok("git ls-remote origin"), commit+"\trefs/heads/main", commit+"\trefs/tags/release-1", "refs/heads/later")
}

func TestAPushIsStoredWholeIfItsWorkerHangsUp(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	id := w.commit("f", "x")
	body := packet(noObject+" "+id+" "+mainBranch+"\x00report-status") + flushPacket
	w.ok("echo HEAD | git pack-objects -q --revs --stdout > .git/all.pack")
	body += readFile(t, w.dir+"/.git/all.pack")

	storing, hungUp := make(chan struct{}), make(chan struct{})
	f.on("Pushed", func() error { close(storing); <-hungUp; return nil })
	conn := dial(t, w.address)
	fmt.Fprintf(conn, "POST %s/git-receive-pack HTTP/1.1\r\nHost: git\r\nAuthorization: Basic OmFkYS1wYXNzd29yZA==\r\nContent-Length: %d\r\n\r\n%s",
		Path, len(body), body)
	<-storing
	conn.Close()
	close(hungUp)
	contains(t, w.ok("git ls-remote origin"), id)
	contains(t, f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin"), id)
}

func TestRestoring(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "write")
	w.commit("a", "1")
	w.ok("git push origin HEAD:refs/heads/early")
	contains(t, f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin"), "refs/heads/early")

	w.ok("git push origin :early")
	equal(t, f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin"), "")

	f.grant("ada", "admin")
	w.commit("b", "2")
	w.ok("git tag -am note v1 && git tag blob HEAD:a && git push --tags origin main HEAD~:refs/heads/deep/branch")
	moved := f.reopenElsewhere().hire("bo", "admin")
	equal(t, moved.ok("git ls-remote origin"), w.ok("git ls-remote origin"))
	moved.ok("git pull origin main && git fsck --strict")
	moved.commit("c", "3")
	moved.ok("git push origin main")

	// Opening the same sandbox again, as after an agent's restart, discards the repository that it held.
	equal(t, openFirm(t, f.guest, nil).hire("bo", "read").ok("git ls-remote origin"), "")

	for _, damaged := range []io.Reader{strings.NewReader("not a bundle"), bytes.NewReader(f.bundle[:len(f.bundle)-30])} {
		if _, err := Open(t.Context(), f.guest, f.fakeOffice, Settings{ReleaseFolder: SiteFolder}, damaged); err == nil {
			t.Error("a damaged bundle was opened")
		}
	}
}

func TestPushesAtOnceAreAllInTheLastBundle(t *testing.T) {
	f := newFirm(t)
	var pushing sync.WaitGroup
	for i := range 5 {
		w := f.hire(fmt.Sprint("w", i), "write")
		w.commit("f", fmt.Sprint(i))
		pushing.Go(func() {
			if out, err := w.shell(fmt.Sprint("git push origin HEAD:refs/heads/b", i)); err != nil {
				t.Error(out)
			}
		})
	}
	pushing.Wait()
	equal(t, strings.Count(f.reopenElsewhere().hire("bo", "read").ok("git ls-remote origin"), "refs/heads/b"), 5)
}

func TestWhatGitDeclinesIsReportedAndTheRestIsStored(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	w.commit("f", "x")
	w.ok("git push origin main")
	w.fails("git push origin :main HEAD:refs/heads/kept", "deletion of the current branch")
	w.fails(`tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:f) | git mktree)
		git push origin $(git commit-tree -m bad $tree):refs/heads/bad`, "hasDotgit")
	pushes, refusals := f.reports()
	equal(t, pushes, "ada refs/heads/main\nada refs/heads/kept")
	equal(t, refusals, "ada: git itself declines refs/heads/main\nada: git itself declines refs/heads/bad")
}

func TestObjectsThatNoRefLeadsToAreCollected(t *testing.T) {
	f := newFirm(t)
	w := f.hire("ada", "admin")
	kept := w.commit("f", "1")
	dropped := w.commit("f", "2")
	w.ok("git push origin HEAD~:refs/heads/main HEAD:refs/heads/gone && git push origin :gone")
	must(t, f.git.withRefLock(t.Context(), func() error { f.git.bytesSinceGC = maxPush; return nil }))
	w.ok("git clone $GIT_URL copy")
	for id, want := range map[string]string{kept: kept, dropped: ""} {
		got, err := f.git.repo.resolve(t.Context(), id+"^{commit}")
		must(t, err)
		equal(t, got, want)
	}
}

func TestTheNumberOfRefsIsLimited(t *testing.T) {
	id := strings.Repeat("a", 40)
	full := state{releases: []ref{{"release-1", id}}}
	for i := range maxRefs {
		full.visible = append(full.visible, ref{fmt.Sprint(branchPrefix, i), id})
	}
	for update, allowed := range map[*office.Ref]bool{
		{Name: branchPrefix + "new", New: id}:     false,
		{Name: branchPrefix + "7", New: id}:       true,
		{Name: branchPrefix + "7", New: noObject}: true,
	} {
		equal(t, new(Git).preReceive(levelWrite, []office.Ref{*update}, full) == nil, allowed)
	}
}

func TestAChangeThatNobodyAskedForFailsThePush(t *testing.T) {
	asked := []office.Ref{{Name: branchPrefix + "work", Old: noObject, New: "b"}}
	before := []ref{{mainBranch, "a"}}
	for _, after := range [][]ref{
		{{mainBranch, "b"}, {branchPrefix + "work", "b"}},
		{{branchPrefix + "work", "b"}},
		{{mainBranch, "a"}, {branchPrefix + "work", "c"}},
		{{mainBranch, "a"}, {tagPrefix + "release-1", "b"}},
	} {
		if _, _, err := classifyUpdates(asked, before, after); err == nil {
			t.Errorf("%v passed", after)
		}
	}
}
