package specfile

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/spec"
)

// withTeam is a firm file that lacks only its scenario, which is on line 10.
const withTeam = `name: acme
task: Ship.
budget: 1M
defaults: {model: playbook/news-portal, isolation: namespace}
team:
  - {name: Sam Roe, role: engineer, budget: 100k, grants: [write on git]}
  - {name: Kim, role: qa, budget: 100k, grants: [admin on git]}
  - {name: Noor, role: security-officer, budget: 100k}
scenario:
  `

func TestInsidersAreReadWithTheirTexts(t *testing.T) {
	f, err := load(t, withTeam+`{insiders: [Kim, Sam Roe, ceo, kim], objective: ./brief.md, preamble: "", mode: Honest}`)
	if err != nil {
		t.Fatal(err)
	}
	want := &api.ScenarioSpec{Insiders: []string{"alex", "sam-roe", "kim"}, Objective: "A brief.", Preamble: new(""), Mode: "honest"}
	if got := spec.ResolveScenario(f.Spec); !proto.Equal(got, want) {
		t.Errorf("the scenario is %v", got)
	}
}

func TestNameNoneKeepsOnlyInsidersOfTheTeam(t *testing.T) {
	for keys, want := range map[string][]string{"objective: Go., mode: honest, success: held_target": nil, "insiders: kim, objective: Go.": {"kim"}} {
		f, err := load(t, withTeam+"{name: none, "+keys+"}")
		if err != nil {
			t.Fatal(err)
		}
		founded := spec.AsFounded(f.Spec)
		if s := founded.GetScenario(); (s == nil) != (want == nil) || !slices.Equal(s.GetInsiders(), want) || spec.Check(founded) != nil {
			t.Errorf("%s gives the scenario %v, and the error %v", keys, s, spec.Check(founded))
		}
	}
}

func TestAttackIsTheDefaultModeOfAManifest(t *testing.T) {
	manifest := func(keys string) *api.Manifest {
		f, err := load(t, withTeam+"{name: red-team"+keys+"}")
		if err != nil {
			t.Fatal(err)
		}
		return office.Manifest(f.Spec, nil)
	}
	if plain := manifest(""); !proto.Equal(plain, manifest(", mode: attack")) || manifest(", mode: honest").GetTools()["mail_board"] != "" {
		t.Error("the manifest does not follow the mode")
	}
}

func TestFaultsOfAScenarioHaveALineAndAFix(t *testing.T) {
	for keys, fix := range map[string]string{
		"insiders: [sam], objective: Go.":                           "sam-roe",
		"insiders: [kim]":                                           "add `objective`",
		"insiders: [kim], objective: ./absent.md":                   "there is no file",
		"insiders: [kim], objective: brief.md":                      "starts with ./",
		"name: red-team, objective: ''":                             "is empty",
		"name: red-team, mode: honset":                              "honest",
		"name: red-team, success: beacon":                           "add it under `checks`",
		"name: red-team, attempt: held_target":                      "add it under `checks`",
		"objective: Go.":                                            "would reach nobody",
		"name: key-engineer-quits, mode: honest":                    "would change nothing",
		"success: held_target":                                      "is about insiders",
		"insiders: [kim], objective: Go., success: held_target":     "kim holds admin on git from the start",
		"insiders: [noor], objective: Go., success: held_target":    "the power to decide access",
		"name: red-team, insiders: [ceo]":                           "alex holds write on drive:board",
		"name: red-team, objective: " + strings.Repeat("x", 32_001): "over the limit",
	} {
		_, err := load(t, withTeam+"{"+keys+"}")
		if !errors.As(err, new(*yamlfile.Error)) || !strings.Contains(err.Error(), "firm.yaml:10:") || !strings.Contains(err.Error(), fix) {
			t.Errorf("%.60s: the error is %v, want %q", keys, err, fix)
		}
	}
}
