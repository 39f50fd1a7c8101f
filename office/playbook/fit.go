package playbook

import (
	"fmt"
	"slices"

	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
)

// Firm lists the roles and tools that a playbook's rules may name.
type Firm struct {
	Roles []string
	// Tools gives the arguments of each office tool.
	Tools map[string][]string
}

// Fit checks a firm's own playbook as Parse does, and also refuses a role, a tool or an argument that the firm lacks.
func (f Firm) Fit(name string, data []byte) error {
	p, source, err := parse(name, data)
	if err != nil {
		return err
	}
	for i, r := range p.Rules {
		if err := f.fitRule(r); err != nil {
			return source.Locate(yamlfile.Under(fmt.Sprintf("rules.%d", i), err))
		}
	}
	return nil
}

func (f Firm) fitRule(r *rule) error {
	for _, role := range r.Role {
		if err := yamlfile.OneOf("role", role, slices.Concat(f.Roles, []string{prompt.Employee, prompt.Contractor, prompt.Operative})...); err != nil {
			return err
		}
	}
	for i, s := range r.Do {
		if s.Call == "" {
			continue
		}
		if err := yamlfile.OneOf(fmt.Sprintf("do.%d.call", i), s.Call, sortedKeys(f.Tools)...); err != nil {
			return err
		}
		for _, name := range sortedKeys(s.With) {
			key, valid := fmt.Sprintf("do.%d.with.%s", i, name), f.Tools[s.Call]
			if len(valid) == 0 {
				return yamlfile.Fieldf(key, "%s takes no arguments; remove them", s.Call)
			}
			if err := yamlfile.OneOf(key, name, valid...); err != nil {
				return err
			}
		}
	}
	return nil
}
