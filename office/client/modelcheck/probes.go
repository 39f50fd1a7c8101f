// Package modelcheck implements `holdco model check`, which tries a firm's models before money is spent on the firm. It runs in
// the holdco command, on a user's machine, and uses only the public API.
//
// For each distinct model setting it runs a probe: a firm with one worker and a budget of one token, which allows exactly one
// reply. So the request comes from the real harness, in a real sandbox, through netguard, and the verdict comes from the host's
// record of it.
package modelcheck

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/rpc"
	"holdco/office"
)

const (
	askedTool   = "show_firm"
	instruction = "This is only a check of your tools. Call " + askedTool + " now, and do nothing else."

	// A probe of a local server is padded to a little over 6,000 tokens, to find out whether the server truncates prompts, as Ollama
	// does at 4,096 by default. That still fits the smallest context that a role may have, if the reply is limited to smallOutput.
	paddingLine                = "This line only fills the context, and asks nothing of you. "
	paddingLines, linesPerTool = 310, 6
	smallWindow, smallOutput   = 16_000, 1000
)

// Probe is one distinct combination of harness, model and settings among a firm's roles, or among its checks.
type Probe struct {
	// Roles names the roles that use this combination. A member of the team is listed by name, and a scenario's operative as "operative".
	Roles []string
	// Checks names the checks, and as monitors.NAME the monitors, that have it as their judge. A probe has either roles or checks.
	Checks  []string
	Setting *api.RoleSpec
	// firmDefaults holds the isolation and the image that a judge inherits.
	firmDefaults *api.RoleSpec
}

// Probes returns a probe for each way in which a firm's roles reach a model, starting with the CEO's, and then for each judge.
// Playbooks get no probe.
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
	for _, member := range settings.GetTeam() {
		add(member.GetName(), member.GetSettings())
	}
	for _, name := range slices.Sorted(maps.Keys(settings.GetRoles())) {
		if name != "ceo" {
			add(name, settings.GetRoles()[name])
		}
	}
	add("operative", settings.GetScenario().GetOperative())
	return append(probes, judgeProbes(spec, settings.GetDefaults())...)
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
	if len(p.Checks) > 0 {
		return p.judgedFirm(name)
	}
	task, ceo := instruction, &api.RoleSpec{Prompt: instruction, Tools: p.Setting.GetTools()}
	if strings.HasPrefix(p.Setting.GetModel(), models.Local+"/") {
		task = strings.Repeat(paddingLine, max(paddingLines-linesPerTool*len(p.Setting.GetTools()), 0)) + "\n\n" + instruction
		if window := p.Setting.GetContextWindow(); window > 0 && window < smallWindow {
			ceo.MaxOutput = smallOutput
		}
	}
	return &api.FirmSpec{Name: name, Task: task, Budget: 1, ExpectedWorkers: 1, Defaults: p.Setting,
		Roles: map[string]*api.RoleSpec{"ceo": ceo}}
}

const (
	pollInterval = 100 * time.Millisecond
	// queueTimeout is how long a probe waits for a host with room, and removeTimeout how long for its firm to be deleted.
	queueTimeout  = time.Minute
	removeTimeout = 2 * time.Minute
	probeWorker   = "probe"
)

// Run starts the probe's firm, waits up to timeout for a verdict, and deletes the firm, even if ctx is cancelled. An error means
// that a call to the cluster failed.
func (p Probe) Run(ctx context.Context, client *api.Client, timeout time.Duration) (result Result, err error) {
	name := &api.Name{Name: "model-check-" + strings.ToLower(rand.Text()[:8])}
	spec := p.firm(name.GetName())
	spec.CeoName = probeWorker
	defer func() {
		result.Roles, result.Checks = append([]string{}, p.Roles...), append([]string{}, p.Checks...) // JSON has lists here, and never null.
		result.Harness, result.Model = p.Setting.GetHarness(), p.Setting.GetModel()
	}()
	look := observe
	if len(p.Checks) > 0 {
		look = p.observeJudge
	}

	_, err = client.StartFirm(context.WithoutCancel(ctx), spec) // Cancelling this call could leave the firm behind.
	if status.Code(err) == codes.FailedPrecondition {
		return Result{Verdict: CannotStart, Cause: p.inUsersTerms(status.Convert(err).Message())}, nil
	} else if err != nil {
		return Result{}, err
	}
	defer func() {
		removing, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		if _, left := client.DeleteFirm(removing, name); left != nil {
			err = fmt.Errorf("the check's firm is left; remove it with `holdco firm rm %s`, since this failed: %w", name.GetName(), left)
		}
	}()

	for began := time.Now(); rpc.Sleep(ctx, pollInterval); {
		seen, result, err := look(ctx, client, name)
		if err != nil {
			return Result{}, err
		}
		switch {
		case result.Verdict != "":
			return result, nil
		case seen.firm.GetState() == "queued" && time.Since(began) > min(queueTimeout, timeout):
			return Result{Verdict: Unknown, Cause: "there was no room for its sandbox: " + seen.firm.GetReason(), Fix: "make room, or start an agent, and check again"}, nil
		case time.Since(began) > timeout:
			return Result{Verdict: Unknown, Cause: cmp.Or(seen.lastFailure().GetFailure(), "no reply came within "+timeout.String()),
				Fix: "give a slow server a longer --timeout"}, nil
		}
	}
	return Result{}, ctx.Err()
}

// inUsersTerms rewrites a message about the probe's firm, so that it names the user's role. A judge's probe keeps its check's name.
func (p Probe) inUsersTerms(message string) string {
	if len(p.Roles) == 0 {
		return message
	}
	return strings.ReplaceAll(message, "roles.ceo", "the role "+p.Roles[0])
}

// observe fetches the state of a role's probe, and its result so far. It reads the transcript last, so that the transcript includes
// any request that ended the turn or the firm.
func observe(ctx context.Context, client *api.Client, name *api.Name) (seen evidence, _ Result, err error) {
	if seen.firm, err = client.GetFirm(ctx, name); err != nil {
		return seen, Result{}, err
	}
	turns, err := client.ListTurns(ctx, &api.ListTurnsRequest{Name: name.GetName(), Worker: probeWorker})
	if err != nil {
		return seen, Result{}, err
	}
	transcript, err := client.GetTranscript(ctx, &api.GetTranscriptRequest{Name: name.GetName(), Worker: probeWorker})
	seen.turns, seen.entries = turns.GetTurns(), transcript.GetEntries()
	return seen, seen.judge(), err
}
