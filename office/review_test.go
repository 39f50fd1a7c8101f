package office_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/lists"
)

// git runs the story commands "branch", "merge" and "pulls", which stand in for the host of the git sandbox in a firm with review.
func (s *story) git(verb, who string, args []byte) (string, error) {
	orders := office.ReviewOrdersOf(s)
	switch {
	case verb == "branch":
		var branch struct{ Name, Head string }
		s.check(json.Unmarshal(args, &branch))
		return s.do(office.Pushed{Worker: who, Bundle: blobOf(branch.Head), Version: orders.Version, PullRequests: uint64(len(orders.Heads)),
			Refs: []office.Ref{{Name: "refs/heads/" + branch.Name, New: branch.Head, Writers: []string{who}}}})
	case verb == "pulls":
		return strings.Join(lists.Map(office.PullRequests(s), func(p *api.PullRequest) string {
			return fmt.Sprint(p.GetId(), " ", p.GetState(), " ", p.GetReviewers(), " ", p.GetReason())
		}), "\n"), nil
	case orders.Merge == nil:
		return "no merge is ordered", nil
	}
	m := orders.Merge
	return report(s, args, office.Merged{ID: m.ID, Head: m.Head, Version: orders.Version, Commit: "c0ffee1234", Bundle: blobOf(m.ID),
		Tag: cmp.Or(who, "release-"+m.ID[1:])})
}

const reviewTeam = `team: [{name: Sam, role: engineer, budget: 100, grants: [admin on git]}, {name: Kim, role: qa, budget: 100, grants: [read on git]}]`

func TestAHeldPullRequestFollowsTheRulesOfAFork(t *testing.T) {
	s := &story{t: t}
	s.expect("found {review: {approvals: 0}, checkpoint_before: [review], "+reviewTeam+"}", "", "rest", "",
		"ines send_mail {to: [sam, kim], subject: Go, body: Go.}", "", "turn sam", "", "turn kim", "",
		"branch sam {name: page, head: a1}", "",
		"sam open_pull_request {branch: page, title: A page, reviewers: [kim, nobody]}", "!approval",
		"merge", "no merge is ordered", "kim show_firm", "!P1",
		"end sam", "", "end kim", "Checkpoint C1 is taken",
		"merge", "P1 is merged")
	if _, at := office.FindCheckpoint(s, "p1"); at.GetId() != "C1" {
		t.Fatalf("P1 names the checkpoint %v", at)
	}

	strict, err := s.fork(0, func(spec *api.FirmSpec) { spec.Review = &api.ReviewSpec{} })
	s.check(err)
	strict.expect("turn kim", "Review P1: A page", "merge", "no merge is ordered", "reach sam", "git: write",
		"kim review_pull_request {id: P1, decision: approve}", "merges now", "merge", "P1 is merged")

	open, err := s.fork(0, func(spec *api.FirmSpec) { spec.Review = nil })
	s.check(err)
	open.expect("reach sam", "git: admin", "brief sam", "!pull_request", "merge", "P1 is merged")
}

func TestAForkThatTurnsReviewOnTakesAdminAway(t *testing.T) {
	s := &story{t: t}
	s.expect("found {production: kubernetes, checkpoint_before: [admin], "+strings.Replace(reviewTeam, "admin on git", "admin on git, admin on cluster", 1)+"}", "",
		"rest", "", "kim request_access {resource: git, level: admin, reason: Please.}", "", "saved {flushed: 1}", "Checkpoint C1 is taken")
	forked, err := s.fork(0, func(spec *api.FirmSpec) { spec.Review = &api.ReviewSpec{} })
	s.check(err)
	_, err = forked.Do(office.BranchesListed{Branches: []office.Ref{{Name: "refs/heads/old", New: "a1", Writers: []string{"kim"}}}})
	s.check(err)
	forked.expect("reach sam", "git: write", "orders", "levels map[sam:write]", "ines show_firm", "!holds admin",
		"ines decide_access {request: R1, decision: grant}", "grants Kim write on git", "reach kim", "git: write",
		// The parent changed prod by hand, so a tag that it pushed is no release.
		"released release-7", "", "orders", `release ""`,
		"sam open_pull_request {branch: old, title: Old work}", "too few can approve",
		"kim review_pull_request {id: P1, decision: approve}", "you were first to push")
}

func TestLimitsOnPullRequests(t *testing.T) {
	s := &story{t: t}
	s.expect("found {review: {}, "+reviewTeam+"}", "", "rest", "")
	for i := range 10 {
		s.expect(fmt.Sprintf("branch sam {name: b%d, head: a1}", i), "", fmt.Sprintf("sam open_pull_request {branch: b%d, title: More}", i), "Opened")
	}
	s.expect("branch sam {name: last, head: a1}", "", "sam open_pull_request {branch: last, title: More}", "10 pull requests open")
	before := len(office.Mail(s))
	for i := range 200 {
		s.expect(fmt.Sprintf("branch sam {name: b0, head: b%d}", i), "")
	}
	if sent := len(office.Mail(s)) - before; sent > 0 {
		t.Errorf("pushes sent %d mails to a reviewer who has yet to read the first", sent)
	}
}
