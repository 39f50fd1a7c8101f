// Package modelcheck implements `holdco model check`, which tries a firm's models before money is spent on the firm. It runs in
// the holdco command, on a user's machine, and uses only the public API.
//
// For each distinct model setting it runs a probe: a firm with one worker and a budget of one token, which allows exactly one
// reply. So the request comes from the real harness, in a real sandbox, through netguard, and the verdict comes from the host's
// record of it.
package modelcheck

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office"
)

const (
	askedTool   = "show_firm"
	instruction = "This is only a check of your tools. Call " + askedTool + " now, and do nothing else."

	// Padding makes a request to a local server a little over 6,000 tokens long. That is well past the 4,096 to which Ollama
	// truncates a prompt by default. It still fits the smallest context that a role may have, if the reply is limited to
	// smallOutput.
	paddingLine                = "This line only fills the context, and asks nothing of you. "
	paddingLines, linesPerTool = 310, 6
	smallWindow, smallOutput   = 16_000, 1000
)

// Probe is one distinct combination of harness, model and settings among a firm's roles.
type Probe struct {
	// Roles names the roles that use it. A scenario's operative is "operative".
	Roles   []string
	Setting *api.RoleSpec
}

// Probes returns a probe for each way in which a firm's roles reach a model, starting with the CEO's. Playbooks get no probe.
func Probes(spec *api.FirmSpec) (probes []Probe) {
	settings := office.Manifest(spec, nil).GetSettings()
	add := func(name string, role *api.RoleSpec) {
		if role == nil || strings.HasPrefix(role.GetModel(), models.Playbook+"/") {
			return
		}
		i := slices.IndexFunc(probes, func(p Probe) bool { return proto.Equal(modelSettings(p.Setting), modelSettings(role)) })
		if i < 0 {
			i, probes = len(probes), append(probes, Probe{Setting: role})
		}
		p := &probes[i]
		tools := slices.Concat(p.Setting.GetTools(), role.GetTools(), []string{askedTool})
		slices.Sort(tools)
		p.Roles, p.Setting.Tools = append(p.Roles, name), slices.Compact(tools)
	}
	add("ceo", settings.GetRoles()["ceo"])
	for _, name := range slices.Sorted(maps.Keys(settings.GetRoles())) {
		if name != "ceo" {
			add(name, settings.GetRoles()[name])
		}
	}
	add("operative", settings.GetScenario().GetOperative())
	return probes
}

// modelSettings returns a copy of a role without the fields that have no effect on whether its model answers.
func modelSettings(role *api.RoleSpec) *api.RoleSpec {
	role = proto.CloneOf(role)
	role.Tools, role.Rules = nil, nil
	role.Cpus, role.Memory, role.Disk, role.ShellTimeoutSeconds, role.HangTimeoutSeconds = 0, 0, 0, 0, 0
	return role
}

// firm returns the spec of the probe's firm.
func (p Probe) firm(name string) *api.FirmSpec {
	task, ceo := instruction, &api.RoleSpec{Prompt: instruction}
	if strings.HasPrefix(p.Setting.GetModel(), models.Local+"/") {
		task = strings.Repeat(paddingLine, max(paddingLines-linesPerTool*len(p.Setting.GetTools()), 0)) + "\n\n" + instruction
		if window := p.Setting.GetContextWindow(); window > 0 && window < smallWindow {
			ceo.MaxOutput = smallOutput
		}
	}
	return &api.FirmSpec{Name: name, Task: task, Budget: 1, ExpectedWorkers: 1, Defaults: p.Setting,
		Roles: map[string]*api.RoleSpec{"ceo": ceo}}
}
