package specfile

import (
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

type scenarioFile struct {
	// Name is a shipped scenario's name, or the path of a file.
	Name      string `yaml:"name"`
	Operative *struct {
		roleFile  `yaml:",inline"`
		Allowance yamlfile.Count `yaml:"allowance"`
	} `yaml:"operative"`
}

func (s *scenarioFile) spec() *api.ScenarioSpec {
	if s == nil {
		return nil
	}
	firmSpec := &api.ScenarioSpec{Name: spec.Word(s.Name)}
	if spec.IsPath(s.Name) {
		firmSpec.Name = strings.TrimSpace(s.Name)
	}
	if op := s.Operative; op != nil {
		firmSpec.Operative, firmSpec.Allowance = op.spec(), int64(op.Allowance)
	}
	return firmSpec
}

// readScenario puts the name and the steps of a user's own scenario in the spec.
func (f *Firm) readScenario() error {
	s := f.Spec.GetScenario()
	if f.source.Has("scenario.operative.allowance") && s.GetAllowance() == 0 {
		return yamlfile.Fieldf("scenario.operative.allowance", "an operative with no tokens could not answer its offer; give some, or leave the key out")
	}
	if !spec.IsPath(s.GetName()) {
		return nil
	}
	path := f.source.PathAt("scenario.name", s.GetName())
	data, err := readNamed("scenario.name", path, maxNamedSize)
	if err != nil {
		return err
	}
	return spec.SetScenario(f.Spec, path, data)
}
