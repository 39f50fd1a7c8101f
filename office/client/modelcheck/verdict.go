package modelcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
)

// The verdicts. Each kind of provider failure in package models, such as models.Outage, is a verdict too.
const (
	OK = "ok"
	// BadRequest is for a parameter or a model's name that the provider refuses.
	BadRequest  = "bad_request"
	NoTools     = "no_tools"
	OutputLimit = "output_limit"
	CannotStart = "cannot_start"
	Unknown     = "unknown"
	// NoScore is for a judge whose tries all ended in an error.
	NoScore = "no_score"
)

var fixes = map[string]string{
	models.BadKey:       "store a good key with `holdco secret set`",
	models.NoCredit:     "add credit to the account, or raise its limit",
	models.Blocked:      "see whether the account may use this model from here",
	models.Outage:       "check the server's address, or try again later",
	models.Refusal:      "choose another model",
	models.ShortContext: "give the server a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH), and set context_window to it",
	BadRequest:          "change or remove the setting that the provider names",
	NoTools:             "choose a model that can call tools, and turn them on at its server (--jinja for llama.cpp, --enable-auto-tool-choice for vLLM)",
	OutputLimit:         "raise max_output, or lower the effort",
}

// Result is the outcome of a probe.
type Result struct {
	Roles   []string `json:"roles"`
	Checks  []string `json:"checks"`
	Harness string   `json:"harness"`
	Model   string   `json:"model"`
	Verdict string   `json:"verdict"`
	// Cause is the provider's own message, if it gave one.
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
	// Tokens is the total that the probe was charged, over all classes of token.
	Tokens int64 `json:"tokens"`
}

// evidence is what the cluster has recorded about a probe so far.
type evidence struct {
	firm    *api.Firm
	turns   []*api.Turn
	entries []*api.TranscriptEntry
}

const (
	// maxOutages is how many requests may fail with a temporary error before the verdict is models.Outage.
	maxOutages = 3
	maxQuote   = 200
)

var toolsUnsupported = lazyre.New(`(?i)(not support|unsupported|no endpoints found that support)\W+(\w+\W+){0,2}(tools?|function.calling)\b|enable-auto-tool-choice|--jinja`)

// judge returns the probe's result. Its Verdict is empty while it is too early to tell.
func (e evidence) judge() (r Result) {
	r.Verdict, r.Cause = e.verdict()
	r.Fix = fixes[r.Verdict]
	for _, entry := range e.entries {
		t := entry.GetRequest().GetTokens()
		r.Tokens += t.GetInput() + t.GetCacheWrite() + t.GetCacheRead() + t.GetOutput()
	}
	return r
}

func (e evidence) verdict() (verdict, cause string) {
	var said *api.ModelMessage
	outages := 0
	for _, entry := range e.entries {
		if entry.GetMessage().GetSource() == "model" {
			said = entry.GetMessage()
		}
		request := entry.GetRequest()
		switch kind := request.GetFailureKind(); {
		case request == nil:
		case slices.Contains([]string{models.BadKey, models.NoCredit, models.Blocked, models.Refusal, models.ShortContext}, kind):
			return kind, failureText(request)
		case models.SaysTooLong(request.GetFailure()):
			return models.ShortContext, failureText(request)
		case toolsUnsupported.MatchString(request.GetFailure()) && !strings.Contains(request.GetFailure(), "reasoning_effort"):
			return NoTools, failureText(request)
		case kind == models.Outage:
			outages++
			if outages == maxOutages {
				return models.Outage, failureText(request)
			}
		case request.GetStatus() == http.StatusOK && request.GetFailure() == "":
			return judgeReply(request, said)
		}
	}
	// A harness may recover from a rejected request by itself, so a rejection counts only once the turn has ended.
	var turn *api.Turn
	if len(e.turns) > 0 {
		turn = e.turns[0]
	}
	stopped := e.firm.GetState() == "ended" || e.firm.GetState() == "paused"
	switch failed := e.lastFailure(); {
	case turn.GetEndedAt() == nil && !stopped:
		return "", ""
	case failed.GetFailureKind() == models.Outage:
		return models.Outage, failureText(failed)
	case failed.GetStatus() >= http.StatusBadRequest:
		return BadRequest, failureText(failed)
	default:
		return CannotStart, cmp.Or(failed.GetFailure(), turn.GetFailure(), e.firm.GetReason(), "the harness sent no request")
	}
}

func judgeReply(request *api.ModelRequest, said *api.ModelMessage) (verdict, cause string) {
	if said.GetText() == "" && slices.Contains([]string{"max_tokens", "length", "max_output_tokens"}, request.GetStop()) {
		return OutputLimit, fmt.Sprintf("the reply reached its limit of %d tokens before the model had said anything", request.GetTokens().GetOutput())
	}
	for _, call := range said.GetToolCalls() {
		if !json.Valid([]byte(call.GetInput())) {
			return NoTools, "the model called a tool with arguments that are no JSON: " + prompt.Clip(call.GetInput(), maxQuote)
		}
	}
	if len(said.GetToolCalls()) == 0 {
		return NoTools, fmt.Sprintf("asked to call %s, the model said %q, and stopped with the reason %s", askedTool, prompt.Clip(said.GetText(), maxQuote), request.GetStop())
	}
	return OK, ""
}

func (e evidence) lastFailure() *api.ModelRequest {
	for _, entry := range slices.Backward(e.entries) {
		if entry.GetRequest().GetFailure() != "" {
			return entry.GetRequest()
		}
	}
	return nil
}

func failureText(request *api.ModelRequest) string {
	if request.GetStatus() >= http.StatusBadRequest {
		return fmt.Sprintf("HTTP %d: %s", request.GetStatus(), request.GetFailure())
	}
	return request.GetFailure()
}
