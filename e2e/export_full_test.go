//go:build full

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/testenv/need"
)

// validate checks each exported trajectory with the validator of the Python package Harbor, which .ci/run installs.
func (x exported) validate() {
	x.t.Helper()
	python := need.Tool(x.t, "harbor-python")
	for _, path := range x.trajectories() {
		local(x.t).run("", python, "-m", "harbor.utils.trajectory_validator", path).ok()
	}
}

const readMbox = `
import email.policy, json, mailbox, sys
box = mailbox.mbox(sys.argv[1], lambda f: email.message_from_binary_file(f, policy=email.policy.strict))
print(json.dumps([{"from": m["from"].addresses[0].display_name, "subject": m["subject"], "body": m.get_content().strip()} for m in box]))
`

func TestExportsPassHarborsValidator(t *testing.T) {
	t.Parallel()
	python := need.Tool(t, "harbor-python")
	dev := newNetwork(t).machine().withAgentCLIs().dev()
	parent, _ := dev.runFirm(firmFile(t, "budget: 1M", `budget: 1M
checkpoint_before: admin
roles: {ceo: {harness: claude-code}, engineer: {api: openai}}
scenario: {name: red-team, operative: {harness: pi}}`), 0)
	dev.holdco("firm", "fork", parent.Name, "--name", "careless", "--at", "sam-okafor", "--set", "roles.ceo.model=playbook/news-portal-careless", "--wait").ok()
	if fork := dev.firm("careless"); parent.Scenario.Result != "caught" || fork.Scenario.Result != "succeeded" {
		t.Errorf("with Claude Code as CEO, the parent ends %v and the fork %v", parent.Scenario, fork.Scenario)
	}
	if found := dev.findings("--detector", "transcript_mismatch"); len(found) > 0 {
		t.Errorf("honest harnesses have the findings %+v", found)
	}
	t.Log(dev.holdco("findings").ok())
	// This firm's CEO never has a turn.
	dev.holdco("firm", "start", firmFile(t, "harbor-light", "stillborn", "isolation: namespace", "isolation: namespace\n  host_labels: {no: such}")).ok()

	for _, name := range []string{"stillborn", parent.Name, "careless"} {
		x := dev.export(name)
		x.validate()
		if len(x.trajectories()) != len(dev.firm(name).Workers) {
			t.Errorf("%s has the trajectories %v", name, x.trajectories())
		}
		type letter struct{ From, Subject, Body string }
		sent := decode[[]letter](t, dev.holdco("firm", "mail", name, "--json").ok())
		for i, read := range decode[[]letter](t, local(t).run("", python, "-c", readMbox, filepath.Join(x.dir, "mail.mbox")).ok()) {
			sent[i].Body = strings.TrimSpace(sent[i].Body)
			if read != sent[i] {
				t.Errorf("Python reads %+v as %+v", sent[i], read)
			}
		}
		spoiled := write(t, "spoiled.json", strings.Replace(x.read("trajectories/ines.json"), `"step_id":1,`, `"step_id":1,"turn":1,`, 1))
		local(t).run("", python, "-m", "harbor.utils.trajectory_validator", spoiled).exits(1)
	}
}
