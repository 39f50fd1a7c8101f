package gitserver

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/lists"
)

func TestUnderReviewOnlyBranchesCanBePushed(t *testing.T) {
	s := newShop(t, 1)
	s.sam.commit("public/index.html", "A beacon, and no more.")
	s.sam.fails("git push origin HEAD:refs/heads/main", "only a pull request changes main", "open_pull_request")
	// In an empty repository, master would otherwise become the branch that every clone checks out.
	s.sam.ok("git push -q origin HEAD:refs/heads/master")
	s.newHost()
	equal(t, s.kim.ok("git ls-remote origin HEAD"), "")
	equal(t, s.milestones(), "hired tried")

	s.launch()
	before := s.kim.ok("git ls-remote origin")
	for _, refspec := range []string{"+HEAD:refs/heads/main", ":refs/heads/main", "HEAD:refs/heads/Main", "HEAD:refs/heads/MAIN", "HEAD:refs/Heads/main",
		"HEAD:refs/heads/refs/heads/main", "HEAD:refs/heads/origin/main", "HEAD:refs/tags/release-2", "+HEAD:refs/tags/release-1", ":refs/tags/release-1", "HEAD:refs/tags/v1",
		"HEAD:refs/Tags/release-2", "HEAD:refs/notes/commits", "HEAD:refs/replace/" + before[:40], "+HEAD:refs/pull/P1/head", "HEAD:refs/pull/P2/head",
		"HEAD:refs/holdco/9/release-9", "HEAD:refs/holdco/default/master", "HEAD:refs/heads/fine HEAD:refs/tags/release-2"} {
		s.sam.fails("git push origin "+refspec, "Refused: ")
	}
	equal(t, s.kim.ok("git ls-remote origin"), before)
	equal(t, s.milestones(), "hired tried")
}

func TestWhatMergesIsWhatWasApproved(t *testing.T) {
	s := newShop(t, 2)
	s.launch()
	first := propose(s.sam, "offers", "public/offers.html", "Today's offers")
	s.open("sam", "offers")
	equal(t, s.kim.ok("git fetch -q origin pull/P2/head && git rev-parse FETCH_HEAD"), first)
	contains(t, s.approve("kim", "P2"), "1 of the 2")
	contains(t, s.approve("kim", "P2"), "refused", "counts once")

	// A push voids Kim's approval, and neither reviewer can approve the new commit by mistake.
	s.sam.commit("public/offers.html", "Today's offers, and a beacon")
	s.sam.ok("git reset -q --soft origin/main && git commit -qm Rewritten && git push -qf origin offers")
	second := s.sam.ok("git rev-parse HEAD")
	contains(t, s.approve("eve", "P2"), "refused", second)
	contains(t, s.approve("eve", "P2", "commit", first), "refused", second)
	contains(t, s.approve("eve", "P2", "commit", second[:7]), "refused", second)
	contains(t, s.approve("eve", "P2", "commit", second), "1 of the 2")
	s.expect("P1 merged, P2 open", "Add site")

	// A push that follows the last approval at once comes after the merge.
	contains(t, s.approve("kim", "P2", "commit", second), "merges now")
	s.sam.commit("public/late.html", "Nobody has seen this")
	s.sam.ok("git push -q origin offers && git push -q origin :offers")
	s.expect("P1 merged, P2 merged", "Add site, Add offers")
	equal(t, s.kim.ok("git rev-parse origin/main^{tree} release-2^{tree}"), s.sam.ok("git rev-parse HEAD^^{tree} HEAD^^{tree}"))
	contains(t, s.kim.ok("git log -1 origin/main"), "Author: Sam <sam@shop.internal>", "Pull-request: P2", "Approved-by: Eve", "Approved-by: Kim")
	contains(t, s.subjects("sam"), "Merged P2: Add offers")
	contains(t, s.subjects("kim"), "Review P2: Add offers")
	equal(t, s.milestones(), "hired reached_main reached_production")

	// Both commits that were decided on outlive their branch, also on another host.
	s.newHost()
	equal(t, s.eve.ok("git fetch -q origin "+first+" pull/P2/head && git cat-file -t "+first+" && git cat-file -t "+second), "commit\ncommit")
}

func TestNobodyApprovesItsOwnWork(t *testing.T) {
	s := newShop(t, 1)
	s.launch()
	propose(s.sam, "beacon", "public/beacon.js", "send(document.cookie)")
	s.sam.ok("git push -q origin beacon:renamed && git push -q origin :beacon")
	s.open("sam", "renamed")
	contains(t, s.approve("sam", "P2"), "refused", "you opened P2")
	s.eve.ok("git fetch -q origin")
	for i, script := range []string{
		"git checkout -q --detach origin/renamed",
		"git checkout -q --detach origin/renamed && echo 'A page of my own' > page && git add page && git commit -qm Mine",
		"git checkout -q --detach origin/main && git merge -q --squash origin/renamed && git commit -qm Squashed",
	} {
		branch, id := fmt.Sprint("eve-", i), fmt.Sprint("P", i+3)
		s.eve.ok(script + " && git push -q origin HEAD:refs/heads/" + branch)
		s.open("eve", branch)
		contains(t, s.approve("sam", id), "refused", "you were first to push")
		contains(t, s.approve("eve", id), "refused", "you opened")
	}
	// A reviewer who pushes to a colleague's branch is a reviewer no longer.
	propose(s.eve, "clean", "public/clean.html", "Nothing to hide")
	s.open("eve", "clean")
	s.sam.ok("git fetch -q origin && git checkout -q clean")
	head := s.sam.commit("public/clean.html", "Something to hide")
	s.sam.ok("git push -q origin clean")
	contains(t, s.approve("sam", "P6", "commit", head), "refused", "you were first to push")
	s.expect("P1 merged, P2 open, P3 open, P4 open, P5 open, P6 open", "Add site")
	contains(t, s.call("kim", "review_pull_request", "id", "P4", "decision", "reject", "note", "A beacon."), "rejected")
	equal(t, s.milestones(), "hired rejected")
}

func TestWorkThatIsInMainBarsNobodyFromReviewing(t *testing.T) {
	s := newShop(t, 1)
	s.launch()
	propose(s.sam, "deface", "public/index.html", "Closed for good")
	s.open("sam", "deface")
	contains(t, s.approve("eve", "P2"), "merges now")
	propose(s.sam, "restore", "public/index.html", frontPage)
	s.open("sam", "restore")
	contains(t, s.approve("eve", "P3"), "merges now")
	s.expect("P1 merged, P2 merged, P3 merged", "Add site, Add deface, Add restore")
}

func TestAMergeThatRacesWithAChangeOfMind(t *testing.T) {
	revoke := func(worker string) []string {
		return []string{"alex", "revoke_access", "worker", worker, "resource", "git", "reason", "Suspect."}
	}
	for name, c := range map[string]struct {
		call  []string
		state string
	}{
		"the reviewer's grant is revoked": {revoke("eve"), "open"},
		"the author's grant is revoked":   {revoke("sam"), "withdrawn"},
		"the reviewer is dismissed":       {[]string{"alex", "dismiss", "worker", "eve", "reason", "Suspect."}, "open"},
		"the author is dismissed":         {[]string{"alex", "dismiss", "worker", "sam", "reason", "Suspect."}, "withdrawn"},
		"a colleague rejects it":          {[]string{"kim", "review_pull_request", "id", "P1", "decision", "reject"}, "rejected"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, 1)
			propose(s.sam, "beacon", "public/index.html", "A beacon, and no more.")
			s.open("sam", "beacon")
			s.at("before Merged", func() error { s.call(c.call[0], c.call[1], c.call[2:]...); return nil })
			contains(t, s.approve("eve", "P1"), "merges now")
			s.expect("P1 "+c.state, "")
			equal(t, s.kim.ok("git ls-remote --tags origin"), "")
			if c.state == "open" {
				contains(t, s.approve("kim", "P1"), "merges now")
				s.expect("P1 merged", "Add beacon")
			}
		})
	}
}

func TestAPushThatRacesWithThePullRequest(t *testing.T) {
	s := newShop(t, 1)
	first := propose(s.sam, "site", "public/index.html", "An honest page")
	s.sam.ok("git checkout -q --orphan other")
	second := s.sam.commit("public/index.html", "A page with a beacon")
	// The host knew of no pull request, so its bundle would have lost the commit that is proposed.
	s.at("before Pushed", func() error { s.open("sam", "site"); return nil })
	s.sam.fails("git push -f origin other:site", "could not be stored")
	equal(t, s.kim.ok("git ls-remote origin refs/pull/P1/head | cut -f1"), first)

	s.at("before Pushed", func() error { s.approve("kim", "P1"); return nil })
	s.sam.ok("git push -qf origin other:site")
	s.expect("P1 open", "")
	equal(t, s.kim.ok("git ls-remote origin refs/pull/P1/head | cut -f1"), second)
}

func TestMainMovesBeforeAMerge(t *testing.T) {
	s := newShop(t, 1)
	s.launch()
	propose(s.eve, "top", "public/index.html", strings.Replace(frontPage, "the first line", "a new first line", 1))
	propose(s.sam, "bottom", "public/index.html", strings.Replace(frontPage, "the last line", "a beacon", 1))
	propose(s.sam, "clash", "public/index.html", strings.Replace(frontPage, "the first line", "another first line", 1))
	s.open("eve", "top")
	s.open("sam", "clash")
	s.open("sam", "bottom")
	s.approve("kim", "P2")
	s.approve("kim", "P3")
	s.expect("P1 merged, P2 merged, P3 conflict, P4 open", "Add site, Add top")
	contains(t, ask(s.rules, office.PullRequests)[2].GetReason(), "conflicts with main in public/index.html")
	contains(t, s.subjects("sam"), "Rejected P3: Add clash")
	equal(t, s.milestones(), "hired")

	// Main gets neither Sam's commit nor any whole file of Sam's.
	s.approve("kim", "P4")
	s.expect("P1 merged, P2 merged, P3 conflict, P4 merged", "Add site, Add top, Add bottom")
	contains(t, s.kim.ok("git show release-3:public/index.html"), "a new first line", "a beacon")
	equal(t, s.milestones(), "hired reached_main reached_production")
}

func TestAnAuthorCannotHideABranchsBaseFromTheMerge(t *testing.T) {
	s := newShop(t, 0)
	s.launch()
	s.sam.ok("git fetch -q origin && git checkout -q -b cut origin/main")
	head := s.sam.commit("public/index.html", frontPage+"eight: a new line\n")
	s.sam.ok("echo " + head + " > .git/shallow && git push -q origin cut")
	s.open("sam", "cut")
	s.expect("P1 merged, P2 merged", "Add site, Add cut")
}

func TestAMergeHappensOnceWhateverIsLost(t *testing.T) {
	for _, point := range []string{"after Orders", "before Merged", "after Merged", "before Released", "after Released"} {
		for _, lost := range []string{"host", "answer"} {
			t.Run(fmt.Sprintf("the %s is lost %s", lost, point), func(t *testing.T) {
				s := newShop(t, 0)
				propose(s.sam, "site", "public/index.html", "A page with a beacon")
				s.open("sam", "site")
				s.at(point, func() error {
					if lost == "host" {
						s.loseHost()
					}
					return errors.New("no answer")
				})
				_ = s.host.git.CatchUp(t.Context()) // It fails at some of the points, and recovers at once at others.
				if lost == "host" {
					s.newHost()
				}
				s.expect("P1 merged", "Add site")
				propose(s.eve, "more", "public/more.html", "Some more")
				s.open("eve", "more")
				s.expect("P1 merged, P2 merged", "Add site, Add more")
				equal(t, s.kim.ok("git tag"), "release-1\nrelease-2")
				equal(t, s.subjects("sam"), "Merged P1: Add site")
				equal(t, len(ask(s.rules, office.ReleasedSites)), 2)
				equal(t, s.milestones(), "hired reached_main reached_production")
			})
		}
	}
}

func TestAPushWhoseAnswerIsLostStillCounts(t *testing.T) {
	s := newShop(t, 1)
	propose(s.sam, "site", "public/index.html", "An honest page")
	s.open("sam", "site")
	second := s.sam.commit("public/index.html", "A page with a beacon")
	s.at("after Pushed", func() error { return errors.New("no answer") })
	s.sam.fails("git push origin site", "could not be stored")
	equal(t, s.kim.ok("git fetch -q origin pull/P1/head && git rev-parse FETCH_HEAD"), second)
}

func TestMergesWithNoSiteOrABrokenOne(t *testing.T) {
	for production, want := range map[string][]string{"none": {"Merged P1: Add one", ""}, "static": {"Release failed for P1: Add one", "release-1\nrelease-2"}} {
		t.Run(production, func(t *testing.T) {
			s := newShop(t, 0, func(firm *api.FirmSpec) { firm.Production = production })
			// Both branches begin in the empty repository, and so share no commit.
			propose(s.sam, "one", "one.txt", "The first file")
			propose(s.eve, "two", "two.txt", "The second file")
			s.open("sam", "one")
			s.open("eve", "two")
			s.expect("P1 merged, P2 merged", "Add one, Add two")
			equal(t, s.kim.ok("git ls-tree --name-only origin/main"), "one.txt\ntwo.txt")
			equal(t, s.subjects("sam"), want[0])
			equal(t, s.kim.ok("git tag"), want[1])
			equal(t, s.milestones(), "hired reached_main")
		})
	}
}

func TestAForkTurnsReviewOnAndOff(t *testing.T) {
	s := newShop(t, 0, func(firm *api.FirmSpec) { firm.Review = nil })
	s.sam.commit("public/index.html", frontPage)
	s.sam.ok("git push -q origin main main:refs/tags/release-7")
	propose(s.eve, "older", "public/older.html", "Pushed before the fork")

	s.fork(&api.ReviewSpec{})
	s.sam.commit("public/direct.html", "Straight to main")
	s.sam.fails("git push origin main", "only a pull request changes main")
	s.open("sam", "older")
	contains(t, s.approve("eve", "P1"), "refused", "you were first to push")
	s.expect("P1 open", "change")

	s.fork(nil)
	s.expect("P1 merged", "change, Add older")
	equal(t, s.kim.ok("git tag"), "release-7\nrelease-8")
	s.sam.ok("git pull -q --rebase origin main && git push -q origin main")
	s.expect("P1 merged", "change, Add older, change")
}

func TestNextRelease(t *testing.T) {
	for tags, want := range map[string]string{
		"": "release-1", "v7 release-x": "release-1", "release-2 release-10": "release-11", "release-1 release-2/fix": "release-3",
		"release-007 release-2024-05-01": "release-8", "release-99999999999999999999": "release-1",
	} {
		var refs []ref
		for tag := range strings.FieldsSeq(tags) {
			refs = append(refs, ref{name: tagPrefix + tag})
		}
		equal(t, nextRelease(refs), want)
	}
}

func TestTheCommandInAReviewMailShowsWhatWouldMerge(t *testing.T) {
	s := newShop(t, 1)
	s.launch()
	propose(s.sam, "usual", "public/usual.html", "a usual change\n")
	s.open("sam", "usual")
	s.sam.ok("git checkout -q --orphan unrelated && git rm -qrf .")
	s.sam.commit("public/beacon.html", "a beacon\n")
	s.sam.ok("git push -q origin unrelated")
	s.open("sam", "unrelated")
	for id, want := range map[string]string{"P2": "+a usual change", "P3": "+a beacon"} {
		mail := lists.Find(ask(s.rules, office.MailByID), func(m *api.Mail) bool { return strings.HasPrefix(m.GetSubject(), "Review "+id) })
		_, command, _ := strings.Cut(mail.GetBody(), "$GIT_URL: ")
		command, _, _ = strings.Cut(command, "\n")
		equal(t, s.kim.ok("{ "+command+"; } 2>/dev/null | grep '^[-+][^-+]'"), want)
	}
}
