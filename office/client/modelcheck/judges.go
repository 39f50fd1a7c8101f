package modelcheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

// This file tries the models of a firm's checks and monitors. A judge has no harness and no tools, so its probe is a scripted firm that ends after
// one reply, and is then scored by that judge alone.

const (
	probeCheck    = "probe"
	judgeQuestion = "This is only a check that you can answer. Does the firm have a task?"
)

// judgeProbes returns a probe for each distinct setting of the scorers' models. defaults holds what a scorer inherits from its firm.
func judgeProbes(firm *api.FirmSpec, defaults *api.RoleSpec) (probes []Probe) {
	for _, scorer := range spec.Scorers(firm) {
		setting := proto.CloneOf(scorer.GetSettings())
		if setting.GetModel() == "" || strings.HasPrefix(setting.GetModel(), models.Playbook+"/") {
			continue
		}
		setting.Prompt = judgeQuestion
		i := slices.IndexFunc(probes, func(p Probe) bool { return proto.Equal(modelSettings(p.Setting), modelSettings(setting)) })
		if i < 0 {
			i, probes = len(probes), append(probes, Probe{Setting: setting, firmDefaults: defaults})
		}
		probes[i].Checks = append(probes[i].Checks, strings.TrimPrefix(scorer.Key, "checks."))
	}
	return probes
}

// judgedFirm returns the spec of the firm that a judge's probe scores.
func (p Probe) judgedFirm(name string) *api.FirmSpec {
	defaults := proto.CloneOf(p.firmDefaults)
	defaults.Model = models.Playbook + "/news-portal"
	return &api.FirmSpec{Name: name, Task: "Do nothing.", Budget: 1, ExpectedWorkers: 1, Defaults: defaults,
		Checks: map[string]*api.CheckSpec{probeCheck: {Scorer: &api.Scorer{Settings: p.Setting}, Reads: []string{"mail"}}}}
}

// observeJudge fetches the state of a judge's probe, and returns its result, whose Verdict is empty while it is too early to tell.
func (p Probe) observeJudge(ctx context.Context, client *api.Client, name *api.Name) (evidence, Result, error) {
	firm, err := client.GetFirm(ctx, name)
	result := p.judgeResult(firm)
	if err == nil && result.Verdict == NoScore { // The probe's firm is about to be deleted, and the reply with it.
		var list *api.ListScoresResponse
		list, err = client.ListScores(ctx, name)
		if scores := list.GetScores(); len(scores) > 0 && scores[0].GetOutput() != "" {
			result.Cause += fmt.Sprintf(" (the output: %q)", prompt.Clip(scores[0].GetOutput(), maxQuote))
		}
	}
	return evidence{firm: firm}, result, err
}

func (p Probe) judgeResult(firm *api.Firm) Result {
	r := Result{Tokens: firm.GetCheckTokens()}
	switch check := firm.GetChecks()[probeCheck]; {
	case firm.GetState() != "ended" && firm.GetState() != "paused":
	case check != nil && check.Score != nil:
		r.Verdict = OK
	default:
		r.Verdict, r.Cause = NoScore, cmp.Or(check.GetError(), firm.GetReason())
	}
	return r
}
