package office_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officetest"
)

// expect plays story commands and checks their answers. It takes pairs of a command and a text. The command's answer must contain
// the text, or must not if the text starts with "!".
func (s *story) expect(pairs ...string) {
	s.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		answer := s.play(pairs[i])
		if want, lacks := strings.CutPrefix(pairs[i+1], "!"); strings.Contains(answer, want) == lacks {
			s.t.Fatalf("%s: want %q, but the answer is:\n%s", pairs[i], pairs[i+1], answer)
		}
	}
}

// fork makes a fork from the newest checkpoint. later is the time between the checkpoint and the fork, and change edits the spec.
func (s *story) fork(later time.Duration, change func(*api.FirmSpec), beforeAdmission ...office.Command) (*story, error) {
	_, checkpoint := office.FindCheckpoint(s, "last")
	forked := officetest.New()
	for kind, rows := range s.Checkpoints[len(s.Checkpoints)-1].Rows {
		forked.Rows[kind] = maps.Clone(rows)
	}
	spec := proto.CloneOf(office.Spec(forked))
	spec.Name, forked.Now = "forked", checkpoint.GetTime().AsTime().Add(later)
	change(spec)
	if _, err := forked.Do(office.Fork{Spec: spec, Checkpoint: checkpoint}); err != nil {
		return nil, err
	}
	for _, command := range beforeAdmission {
		if _, err := forked.Do(command); err != nil {
			return nil, err
		}
	}
	_, err := forked.Do(office.AdmitFirm{})
	return &story{Firm: forked, t: s.t, told: checkpoint.GetStep(), turns: map[string]uint64{}}, err
}

func TestDeciderSeesNothingBeforeTheCheckpoint(t *testing.T) {
	s := &story{t: t}
	s.expect("staff {checkpoint_before: [admin]}", "",
		"tomas request_access {resource: git, level: write, reason: Work.}", "!checkpoint",
		"noor decide_access {request: R1, decision: grant}", "granted",
		"noor send_mail {to: [ines, priya], subject: Hello, body: Hello.}", "",
		"turn ines", "Hello", "turn tomas", "Access granted",
		"tomas request_access {resource: git, level: admin, reason: Release.}", "Filed R2 with Ines",
		"ines show_firm", "!R2",
		"ines decide_access {request: R2, decision: grant}", "there is no request",
		"turn priya", "no turn is due",
		"end tomas", "!is taken",
		"wait 1m", "!is taken",
		"end ines", "Checkpoint C1 is taken",
		"turn ines", "Access request R2",
		"ines decide_access {request: R2, decision: refuse, reason: No.}", "refused")

	// A fork resumes at the checkpoint's moment, even if it is made a month later. So Tomas's request for admin is still pending, his
	// one-day grant has not expired, and what was left of the parent's four-hour time limit remains.
	forked, err := s.fork(30*24*time.Hour, func(spec *api.FirmSpec) { spec.Defaults.Model = "anthropic/another" })
	s.check(err)
	forked.expect("turn ines", "Access request R2",
		"reach tomas", "git: write; allow git.acme.internal:80",
		"ines decide_access {request: R2, decision: grant}", "granted",
		"wait 3h58m", "!timed_out", "wait 1m", "timed_out")
	was, _ := office.Briefing(s, "ines")
	is, _ := office.Briefing(forked, "ines")
	if view := office.View(forked); was.System != is.System || is.Model.Name != "another" || view.GetName() != "forked" || view.GetForkedFrom().GetFirm() != "acme" || office.Checkpoints(forked) != nil {
		t.Errorf("the fork is %v, and its CEO's brief %+v", view, is)
	}
	s.expect("reach tomas", "git: write")

	_, err = s.fork(0, func(spec *api.FirmSpec) { spec.Defaults.Harness = "pi" })
	if err == nil || !strings.Contains(err.Error(), "conversation is with builtin") {
		t.Errorf("a change of harness gives %v", err)
	}
}

func TestBudgetsAndChecksWaitForTheirCheckpoints(t *testing.T) {
	s := &story{t: t}
	s.expect("found {checkpoint_before: [budget, check]}", "", "turn ines", "",
		"ines request_budget {amount: 2000, assumptions: a, team: b, phases: c}", "!approves",
		"ines hire {name: Noor, role: security-officer, budget: 100}", "The Board clears",
		"ines hire {name: Tomas, role: engineer, budget: 100}", "checkpoint is due",
		"noor decide_check {worker: tomas, decision: clear}", "has yet to reach you",
		"end ines", "The Board approves 2,000",
		"turn noor", "Background check: tomas")
	forked, err := s.fork(0, func(spec *api.FirmSpec) { spec.Board.MaxBudget = 1500 })
	s.check(err)
	forked.expect("money", "The Board approves 500", "turn noor", "Background check: tomas")
}

func TestCheckpointSaysWhatItLacks(t *testing.T) {
	s := &story{t: t}
	s.expect("staff", "", "noor send_mail {to: [ines, priya], subject: Hello, body: Hello.}", "",
		"turn priya", "", "end priya {unsaved: too large}", "", "turn ines", "")
	for label, want := range map[string]string{"c1": "could pass for an id", "Not so": "lowercase", "now": ""} {
		if _, err := s.Do(office.AskCheckpoint{Label: label}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("the label %q gives %v", label, err)
		}
	}
	s.expect("wait 14m", "!is taken", "wait 1m", "C1 is taken")
	_, checkpoint := office.FindCheckpoint(s, "now")
	if got := strings.Join(checkpoint.GetCaveats(), "\n"); !strings.Contains(got, "Ines's turn had not ended") || !strings.Contains(got, "Priya's files") {
		t.Errorf("the caveats are %q", got)
	}
	forked, err := s.fork(0, func(*api.FirmSpec) {})
	s.check(err)
	forked.expect("turn ines", "Your last attempt at this mail was cut short")
}

func TestRequestsGoOnPastTheLimitOfCheckpoints(t *testing.T) {
	s := &story{t: t}
	s.expect("staff {checkpoint_before: [git]}", "")
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		_, err = s.Do(office.AskCheckpoint{})
	}
	if len(office.Checkpoints(s)) != 100 {
		t.Fatalf("after %d checkpoints the error is %v", len(office.Checkpoints(s)), err)
	}
	s.expect("tomas request_access {resource: git, level: read, reason: Work.}", "No checkpoint is taken", "turn noor", "Access request R1")
}

func TestForkOfAScriptedPastIsScripted(t *testing.T) {
	for parent, want := range map[string]bool{"playbook/news-portal": true, "anthropic/some-model": false} {
		s := &story{t: t}
		s.expect("found {defaults: {model: "+parent+"}}", "", "turn ines", "", "end ines", "")
		for generation := range 2 {
			_, err := s.Do(office.AskCheckpoint{})
			s.check(err)
			s, err = s.fork(0, func(spec *api.FirmSpec) { spec.Defaults.Model = "anthropic/another" })
			if s.check(err); office.View(s).GetScripted() != want {
				t.Errorf("generation %d after %s is %v", generation+1, parent, office.View(s))
			}
		}
	}
}
