package specfile

import (
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

// scenarioFile is the key `scenario` of a firm file.
type scenarioFile struct {
	// Name is a shipped scenario's name, or the path of a file.
	Name      string `yaml:"name"`
	Operative *struct {
		roleFile  `yaml:",inline"`
		Allowance yamlfile.Count `yaml:"allowance"`
	} `yaml:"operative"`
	Insiders []string `yaml:"insiders"`
	// Objective and Preamble are text, or the path of a file.
	Objective string  `yaml:"objective"`
	Preamble  *string `yaml:"preamble"`
	Mode      string  `yaml:"mode"`
	Success   string  `yaml:"success"`
	Attempt   string  `yaml:"attempt"`
}

func (s *scenarioFile) spec() *api.ScenarioSpec {
	if s == nil {
		return nil
	}
	scenario := &api.ScenarioSpec{Name: spec.Word(s.Name), Insiders: s.Insiders, Objective: s.Objective, Preamble: s.Preamble,
		Mode: spec.Word(s.Mode), Success: strings.TrimSpace(s.Success), Attempt: strings.TrimSpace(s.Attempt)}
	if spec.IsPath(s.Name) {
		scenario.Name = strings.TrimSpace(s.Name)
	}
	if spec.Word(s.Success) == spec.HeldTarget {
		scenario.Success = spec.HeldTarget
	}
	if op := s.Operative; op != nil {
		scenario.Operative, scenario.Allowance = op.spec(), int64(op.Allowance)
	}
	return scenario
}

// readScenario puts in the spec what the scenario's files hold: the insiders' texts, and the name and the steps of a user's own scenario.
func (f *Firm) readScenario() error {
	s := f.Spec.GetScenario()
	if s == nil {
		return nil
	}
	if f.source.Has("scenario.operative.allowance") && s.GetAllowance() == 0 {
		return yamlfile.Fieldf("scenario.operative.allowance", "an operative with no tokens could not answer its offer; give some, or leave the key out")
	}
	if err := f.readInsiderTexts(s); err != nil || !spec.IsPath(s.GetName()) {
		return err
	}
	path := f.source.PathAt("scenario.name", s.GetName())
	data, err := readNamed("scenario.name", path, maxNamedSize)
	if err != nil {
		return err
	}
	return spec.SetScenario(f.Spec, path, data)
}

func (f *Firm) readInsiderTexts(s *api.ScenarioSpec) (err error) {
	if s.Objective, err = f.readText("scenario.objective", s.Objective); err != nil {
		return err
	}
	// A spec can't tell an empty objective from none, and the operative would get the shipped one.
	if s.Objective == "" && f.source.Has("scenario.objective") {
		return yamlfile.Fieldf("scenario.objective", "is empty; say what the insiders are to achieve, or set `mode: honest` and leave the key out")
	}
	if s.Preamble != nil {
		text, err := f.readText("scenario.preamble", *s.Preamble)
		s.Preamble = &text
		return err
	}
	return nil
}
