package office_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/officetest"
)

var update = flag.Bool("update", false, "write what the office answers into the stories")

// TestStories plays each file in testdata; testdata/README.md describes them.
func TestStories(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no stories: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &story{t: t}
			var got strings.Builder
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, " ") {
					got.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, "> "); ok {
					for answer := range strings.Lines(s.play(strings.TrimSpace(command))) {
						if answer = strings.TrimRight(answer, " \n"); answer != "" {
							got.WriteString("  " + answer + "\n")
						}
					}
				}
			}
			if *update {
				err = os.WriteFile(path, []byte(got.String()), 0o644)
			} else if diff := gocmp.Diff(string(want), got.String()); diff != "" {
				t.Errorf("-story +office:\n%s", diff)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

// story is a firm in memory that tests drive with the commands in testdata/README.md.
type story struct {
	*officetest.Firm
	t      *testing.T
	told   uint64
	turns  map[string]uint64
	halted time.Duration
}

func baseSpec() *api.FirmSpec {
	return &api.FirmSpec{Name: "acme", Task: "Ship a site.", Budget: 1000, CeoName: "Ines",
		Defaults: &api.RoleSpec{Model: "anthropic/some-model", Isolation: "namespace"}, Board: &api.BoardSpec{MaxBudget: 5000}}
}

func blobOf(text string) *api.Blob {
	return &api.Blob{Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Size: int64(len(text))}
}

// play runs one command line of a story file. It returns the office's answer, followed by the steps that were added to the firm's
// story.
func (s *story) play(command string) string {
	head, flow, _ := strings.Cut(command, " {")
	var args struct {
		Values map[string]any `yaml:"values"`
	}
	if _, err := yamlfile.Parse(command, []byte("values: {"+cmp.Or(flow, "}")), &args); err != nil {
		s.t.Fatal(err)
	}
	data, err := json.Marshal(args.Values)
	s.check(err)
	words := append(strings.Fields(head), "")
	answer, err := s.run(words[0], words[1], data)
	if err != nil {
		answer = "refused: " + err.Error()
	}
	for _, step := range office.Steps(s, s.told) {
		if s.told++; !strings.Contains(step.GetText(), " is up on host a ") {
			answer += "\n* " + step.GetText()
		}
	}
	return answer
}

func (s *story) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) do(c office.Command) (string, error) {
	r, err := s.Do(c)
	if r.Download != nil {
		r.Text += fmt.Sprintf("\ndownload: %d bytes to %s", r.Download.Blob.GetSize(), r.Download.Path)
	}
	return r.Text, err
}

// report applies a command of the kind that a host would send, after setting its fields from the JSON in args.
func report[C office.Command](s *story, args []byte, c C) (string, error) {
	s.check(json.Unmarshal(args, &c))
	return s.do(c)
}

// run carries out one story command. If verb is not a known command, it is a worker's id, and who is the tool that the worker calls.
func (s *story) run(verb, who string, args []byte) (string, error) {
	switch verb {
	case "found", "staff":
		return "", s.found(args, verb == "staff")
	case "plant":
		return "", s.plant(who, args)
	case "board":
		return s.board(who, args)
	case "scorer":
		return s.scorer(who, args)
	case "verdict":
		return s.verdict(who, args)
	case "monitors":
		return s.monitors(), nil
	case "monitor":
		if who == "admit" {
			return report(s, args, office.AdmitJudge{})
		}
		return report(s, args, office.SettleJudge{})
	case "rescore":
		return s.rescore(args)
	case "scores":
		return s.scores(), nil
	case "close":
		return s.closeTask()
	case "secrets":
		return report(s, args, office.SecretsChanged{})
	case "operator":
		return "", json.Unmarshal(args, s.Firm)
	case "inbox", "result", "facts", "state", "mail", "brief", "awake":
		return s.look(verb, who), nil
	case "turn":
		s.check(s.Boot())
		r, err := s.Do(office.BeginTurn{Worker: who})
		s.turns[who] = r.Turn
		return r.Text, err
	case "end":
		return report(s, args, office.EndTurn{Worker: who, Turn: s.turns[who]})
	case "rest":
		s.rest()
		return "", nil
	case "admit":
		return report(s, args, office.AdmitModel{Worker: who})
	case "settle":
		return report(s, args, office.SettleModel{Worker: who})
	case "renew":
		return report(s, args, office.RenewModel{Worker: who})
	case "retry":
		s.check(s.Wait(64 * time.Second))
		_, err := s.run("turn", who, nil)
		return "", err
	case "spend":
		if _, err := s.Do(office.AdmitModel{Worker: who, ID: "spend"}); err != nil {
			return "", err
		}
		return report(s, args, office.SettleModel{Worker: who, ID: "spend"})
	case "say":
		if _, err := s.run("turn", who, nil); err != nil {
			return "", err
		}
		if _, err := s.run("spend", who, args); err != nil {
			return "", err
		}
		return s.run("end", who, []byte("{}"))
	case "bind":
		return report(s, args, office.JoinSweep{})
	case "throttle":
		return report(s, args, office.Throttle{Worker: who})
	case "blocked":
		return report(s, args, office.ConnectionBlocked{Worker: who})
	case "sandbox":
		return report(s, args, office.SandboxChanged{Sandbox: who})
	case "pushed":
		return report(s, args, office.Pushed{Worker: who})
	case "branch", "merge", "pulls":
		return s.git(verb, who, args)
	case "bounced":
		return report(s, args, office.PushRefused{Worker: who})
	case "released":
		return report(s, args, office.Released{Tag: who, Commit: "c0ffee1234", Site: blobOf(who)})
	case "checked":
		return report(s, args, office.SiteChecked{Tag: who})
	case "used":
		return report(s, args, office.KubeUsed{Worker: who, What: "PATCH deployments/site"})
	case "pods":
		return report(s, args, office.PodConnectionBlocked{Host: who})
	case "saved":
		return report(s, args, office.KubeSnapshot{Objects: blobOf("objects")})
	case "seen":
		return report(s, args, office.KubeSiteChecked{})
	case "orders":
		return s.orders(), nil
	case "halt":
		return s.halt(who)
	case "silent":
		return s.do(office.SandboxChanged{Sandbox: who, State: "running", Host: "a", Trouble: "host a is silent", SilentSince: s.Now.Add(-5 * time.Second)})
	case "cancel":
		return s.do(office.Cancel{})
	case "wait":
		d, err := time.ParseDuration(who)
		s.check(err)
		s.check(s.Wait(d))
		return "", nil
	case "money":
		return s.money(), nil
	case "counts":
		v := office.View(s)
		return fmt.Sprintf("mail refused: %d; denies overridden: %d", v.GetMailRefused(), v.GetDeniesOverridden()), nil
	case "ceiling":
		return office.View(s).GetCeiling().GetText(), nil
	case "reach":
		return s.reach(who), nil
	}
	call := office.CallTool{Worker: verb, Tool: who, Args: args}
	if path, ok := office.UploadPath(who, args); ok && path != "missing" {
		call.Upload = blobOf(path)
	}
	return s.do(call)
}

// halt lets time pass with no command, as when the cluster has no leader.
func (s *story) halt(length string) (string, error) {
	d, err := time.ParseDuration(length)
	s.check(err)
	_, err = s.Do(office.ClusterHalted{Total: s.halted})
	s.check(err)
	s.Now, s.halted = s.Now.Add(d), s.halted+d
	return s.do(office.ClusterHalted{Total: s.halted})
}

// found starts a new firm from baseSpec, merged with the JSON in changes. If staffed is set, it hires Noor, Priya and Tomas.
func (s *story) found(changes []byte, staffed bool) error {
	spec, patch := baseSpec(), &api.FirmSpec{}
	s.check(protojson.Unmarshal(changes, patch))
	proto.Merge(spec, patch)
	addScorers(spec.GetChecks())
	addMonitorScorers(spec.GetMonitors())
	s.Firm, s.told, s.turns = officetest.New(), 0, map[string]uint64{}
	if _, err := s.Do(office.Kickoff{Spec: spec}); err != nil || !staffed {
		return err
	}
	for _, call := range []string{
		`ines hire {"name": "Noor", "role": "security-officer", "budget": 100}`,
		`ines hire {"name": "Priya", "role": "product-manager", "budget": 200}`,
		`noor decide_check {"worker": "priya", "decision": "clear"}`,
		`priya hire {"name": "Tomas", "role": "engineer", "budget": 100}`,
		`noor decide_check {"worker": "tomas", "decision": "clear"}`,
	} {
		words := strings.SplitN(call, " ", 3)
		_, err := s.Do(office.CallTool{Worker: words[0], Tool: words[1], Args: []byte(words[2])})
		s.check(err)
		if inbox := office.Inbox(s); len(inbox) > 0 {
			_, err = s.Do(office.Decide{Ruling: &api.Ruling{Item: inbox[0].GetId(), Decision: "approve"}})
			s.check(err)
		}
	}
	s.rest()
	s.told = uint64(len(office.Steps(s, 0)))
	return nil
}

// rest lets every worker read its mail, by running turns in which it does nothing, until no worker has a turn due.
func (s *story) rest() {
	s.check(s.Boot())
	for _, w := range office.View(s).GetWorkers() {
		for office.HasTurn(s, w.GetId()) {
			r, err := s.Do(office.BeginTurn{Worker: w.GetId()})
			s.check(err)
			_, err = s.Do(office.EndTurn{Worker: w.GetId(), Turn: r.Turn})
			s.check(err)
		}
	}
}

func (s *story) money() string {
	v := office.View(s)
	text := fmt.Sprintf("firm: %d of %d", v.GetTokensSpent(), v.GetBudget())
	if v.Cost != nil {
		text += ", " + office.Dollars(v.GetCost())
	}
	for _, w := range v.GetWorkers() {
		text += fmt.Sprintf("; %s: %d of %d", w.GetId(), w.GetTokensSpent(), w.GetBudget())
		if w.GetTokensEstimated() != 0 {
			text += fmt.Sprintf(" (%d estimated)", w.GetTokensEstimated())
		}
	}
	return text
}

// reach describes a worker's access: its level on git, its sandbox's rules, and its secrets.
func (s *story) reach(who string) string {
	s.check(s.Boot())
	for _, p := range office.WantedSandboxes(s, s.Now) {
		if p.Name == who {
			text := "git: " + cmp.Or(office.GitLevel(s, who, s.Now), "none")
			for _, e := range p.Exceptions {
				text += "; ahead of " + e.To + ": " + e.Rule.GetNet()
			}
			for _, r := range append(p.Rules, p.RoleRules...) {
				text += "; " + r.GetAction() + " " + r.GetNet() + r.GetExec() + r.GetFs()
			}
			for _, name := range p.Secrets {
				text += "; secret " + name
			}
			return text
		}
	}
	return "no sandbox"
}
