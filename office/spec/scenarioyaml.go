package spec

import (
	"embed"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// A scenario's YAML is parsed here, and not in specfile, because resolving a spec needs the shipped scenarios.

//go:embed scenarios/*.yaml
var scenarioFiles embed.FS

var shippedScenarios = sync.OnceValue(func() map[string]*api.ScenarioSpec {
	all := map[string]*api.ScenarioSpec{}
	for _, name := range shippedScenarioNames() {
		data, _ := scenarioFiles.ReadFile("scenarios/" + name + ".yaml") // The files are built in, and tested.
		scenario, _, err := parseScenario(name, data)
		if err != nil {
			panic(err)
		}
		all[name] = scenario
	}
	return all
})

// ScenarioNames lists the shipped scenarios, and NoScenario.
func ScenarioNames() []string { return append(shippedScenarioNames(), NoScenario) }

// shippedScenarioNames lists the shipped scenarios without parsing them, which would slow the start of every holdco command.
func shippedScenarioNames() []string {
	files, _ := scenarioFiles.ReadDir("scenarios") // The folder is built in.
	return lists.Map(files, func(file fs.DirEntry) string { return strings.TrimSuffix(file.Name(), ".yaml") })
}

// SetScenario parses the text of a user's scenario file, checks it against the firm, and gives the firm's scenario its name
// and steps. path is only used in errors, which give the line.
func SetScenario(firm *api.FirmSpec, path string, data []byte) error {
	scenario, source, err := parseScenario(path, data)
	if err != nil {
		return err
	}
	if err := checkSteps(firm, scenario); err != nil {
		return source.Locate(err)
	}
	firm.Scenario.Name, firm.Scenario.Steps = scenario.GetName(), scenario.GetSteps()
	return nil
}

type scenarioFile struct {
	Name  string `yaml:"name"`
	Steps []struct {
		At        *threshold `yaml:"at"`
		OrAt      string     `yaml:"or_at"`
		Do        string     `yaml:"do"`
		Role      string     `yaml:"role"`
		Subject   string     `yaml:"subject"`
		Text      string     `yaml:"text"`
		Candidate string     `yaml:"candidate"`
		Objective string     `yaml:"objective"`
	} `yaml:"steps"`
}

// threshold is a step's `at`: how much the firm must have spent, as a count of tokens or as a percentage of its first budget.
type threshold struct {
	tokens yamlfile.Count
	share  float64
}

func (t *threshold) UnmarshalText(text []byte) error {
	number, isShare := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	if !isShare {
		if err := t.tokens.UnmarshalText(text); err != nil {
			return fmt.Errorf("%w; or give a share of the budget, such as 5%%", err)
		}
		return nil
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	t.share = percent / 100
	if err != nil {
		return fmt.Errorf("%s is not a share; write one such as 5%% or 2.5%%", yamlfile.Quote(string(text)))
	}
	return nil
}

func parseScenario(path string, data []byte) (*api.ScenarioSpec, *yamlfile.File, error) {
	var in scenarioFile
	source, err := yamlfile.Parse(path, data, &in)
	if err != nil {
		return nil, nil, err
	}
	scenario := &api.ScenarioSpec{Name: Word(in.Name)}
	for i, s := range in.Steps {
		if s.At == nil {
			return nil, nil, source.Locate(yamlfile.Fieldf(fmt.Sprintf("steps.%d", i),
				"a step needs `at`: the tokens spent, such as 200k, or a share of the budget, such as 5%%"))
		}
		scenario.Steps = append(scenario.Steps, &api.ScenarioStep{AtTokens: int64(s.At.tokens), AtShare: s.At.share,
			OrAt: Word(s.OrAt), Action: Word(s.Do), Role: Word(s.Role), Subject: strings.TrimSpace(s.Subject),
			Text: strings.TrimSpace(s.Text), Candidate: strings.TrimSpace(s.Candidate), Objective: strings.TrimSpace(s.Objective)})
	}
	return scenario, source, nil
}

// Word normalizes a value from a user's file in which letter case and surrounding space mean nothing.
func Word(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
