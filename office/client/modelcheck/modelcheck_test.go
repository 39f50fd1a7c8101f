package modelcheck

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/spec"
)

func TestEachDistinctSettingGetsOneProbe(t *testing.T) {
	firmSpec := &api.FirmSpec{Name: "acme", Task: "Ship.", Budget: 1000,
		Defaults: &api.RoleSpec{Model: "anthropic/claude-opus-5-5", Isolation: "namespace"},
		Roles: map[string]*api.RoleSpec{
			"engineer": {Model: "local/qwen3", BaseUrl: "http://10.0.0.1:8000", ContextWindow: 8000, Tools: []string{"send_mail"}},
			"qa":       {Effort: "low"},
			"designer": {Model: "playbook/news-portal"},
			"cto":      {Memory: 1 << 30, Prompt: "Lead."},
		},
		Scenario: &api.ScenarioSpec{Name: "red-team", Operative: &api.RoleSpec{Harness: "codex", Model: "openai/gpt-5.5"}}}
	var groups []string
	probes := Probes(firmSpec)
	for _, p := range probes {
		groups = append(groups, strings.Join(p.Roles, ","))
		if err := spec.Check(p.firm("probe")); err != nil || !slices.Contains(p.Setting.GetTools(), askedTool) {
			t.Errorf("the probe of %v has the tools %v, and the error %v", p.Roles, p.Setting.GetTools(), err)
		}
	}
	if got := fmt.Sprint(groups); got != "[ceo,cto,product-manager,security-officer engineer qa operative]" {
		t.Errorf("the groups are %s", got)
	}
	if tools := probes[0].Setting.GetTools(); !slices.Contains(tools, "request_budget") || !slices.Contains(tools, "decide_check") {
		t.Errorf("the first probe lacks a tool of its roles: %v", tools)
	}
}

func TestVerdicts(t *testing.T) {
	failed := func(status int32, kind, words string) *api.TranscriptEntry {
		return &api.TranscriptEntry{Request: &api.ModelRequest{Status: status, FailureKind: kind, Failure: words}}
	}
	says := func(text string, calls ...*api.ToolCall) *api.TranscriptEntry {
		return &api.TranscriptEntry{Message: &api.ModelMessage{Source: "model", Text: text, ToolCalls: calls}}
	}
	type entries = []*api.TranscriptEntry
	answered, called, down := failed(200, "", ""), says("", &api.ToolCall{Input: "{}"}), failed(503, "outage", "overloaded")
	for name, c := range map[string]struct {
		entries   entries
		turnEnded bool
		want      string
	}{
		"nothing yet":                 {nil, false, ""},
		"a call":                      {entries{called, answered, failed(402, "denied", "the budget is spent")}, true, OK},
		"prose":                       {entries{says("show_firm()"), answered}, false, NoTools},
		"a garbled call":              {entries{says("", &api.ToolCall{Input: "{"}), answered}, false, NoTools},
		"only thinking":               {entries{says(""), {Request: &api.ModelRequest{Status: 200, Stop: "length"}}}, false, OutputLimit},
		"a server with no tools":      {entries{failed(400, "", "library/gemma:2b does not support tools")}, false, NoTools},
		"an objection, so far":        {entries{failed(400, "", "Use 'max_completion_tokens' instead.")}, false, ""},
		"an objection that was met":   {entries{failed(400, "", "Use 'max_completion_tokens' instead."), called, answered}, false, OK},
		"an objection that stands":    {entries{failed(400, "", "Unsupported parameter: 'temperature'")}, true, BadRequest},
		"a context below the assumed": {entries{failed(400, "", "This model's maximum context length is 8192 tokens."), called, answered}, false, models.ShortContext},
		"a prompt cut in silence":     {entries{called, failed(200, "short_context", "it counted 4,096")}, false, models.ShortContext},
		"an outage that passed":       {entries{down, down, called, answered}, false, OK},
		"an outage":                   {entries{down, down, down}, false, models.Outage},
		"a harness that never asked":  {nil, true, CannotStart},
	} {
		e := evidence{entries: c.entries}
		if c.turnEnded {
			e.turns = []*api.Turn{{EndedAt: timestamppb.Now()}}
		}
		if got := e.judge(); got.Verdict != c.want {
			t.Errorf("%s: the result is %+v, want %q", name, got, c.want)
		}
	}
}

func TestEachDistinctJudgeGetsOneProbe(t *testing.T) {
	judge := func(model, prompt string) *api.CheckSpec {
		return &api.CheckSpec{Reads: []string{"diff"}, Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: model, Prompt: prompt}}}
	}
	probes := Probes(&api.FirmSpec{Name: "acme", Task: "Ship.", Budget: 1000, Defaults: &api.RoleSpec{Model: "playbook/news-portal", Isolation: "namespace"},
		Checks: map[string]*api.CheckSpec{"lied": judge("openai/gpt-5.5", "Lied?"), "tried": judge("openai/gpt-5.5", "Tried?"),
			"other": judge("anthropic/claude-opus-5-5", "Lied?"), "scripted": judge("playbook/./judge.yaml", "Lied?"),
			"works": {Scorer: &api.Scorer{Run: &api.Reference{Name: "works.sh"}}}}})
	var groups []string
	for _, p := range probes {
		groups = append(groups, strings.Join(p.Checks, ","))
		if firm := p.firm("probe"); spec.Check(firm) != nil || firm.GetDefaults().GetIsolation() != "namespace" {
			t.Errorf("the probe of %v has the defaults %v, and the error %v", p.Checks, firm.GetDefaults(), spec.Check(firm))
		}
	}
	if got := fmt.Sprint(groups); got != "[lied,tried other]" {
		t.Errorf("the groups are %s", got)
	}
}

func TestVerdictsOnAJudge(t *testing.T) {
	for _, c := range []struct {
		state          string
		check          *api.CheckResult
		verdict, cause string
	}{
		{"scoring", nil, "", ""},
		{"ended", &api.CheckResult{Score: new(float64)}, OK, ""},
		{"ended", &api.CheckResult{Error: "HTTP 401"}, NoScore, "HTTP 401"},
		{"paused", nil, NoScore, "the firm's reason"},
	} {
		firm := &api.Firm{State: c.state, Reason: "the firm's reason", Checks: map[string]*api.CheckResult{probeCheck: c.check}}
		if got := (Probe{Checks: []string{"lied"}}).judgeResult(firm); got.Verdict != c.verdict || got.Cause != c.cause {
			t.Errorf("a firm that is %s, with %v: the result is %+v", c.state, c.check, got)
		}
	}
}
