package export

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"holdco/api"
	"holdco/internal/apijson"
	"holdco/office/internal/events"
)

// atifVersion is the version of the Agent Trajectory Interchange Format (ATIF) that the types below encode. Readers of ATIF refuse
// unknown fields, so Holdco's own data goes under "extra".
const atifVersion = "ATIF-v1.7"

const scriptedNote = "This run is scripted: a playbook stood in for a model."

type extra = map[string]any

type atif struct {
	SchemaVersion string `json:"schema_version"`
	SessionID     string `json:"session_id"`
	TrajectoryID  string `json:"trajectory_id"`
	Agent         struct {
		Name      string  `json:"name"`
		Version   string  `json:"version"`
		ModelName string  `json:"model_name,omitempty"`
		Tools     []extra `json:"tool_definitions,omitempty"`
	} `json:"agent"`
	Steps  []*step `json:"steps"`
	Notes  string  `json:"notes,omitempty"`
	Totals struct {
		Prompt     int64 `json:"total_prompt_tokens"`
		Completion int64 `json:"total_completion_tokens"`
		Cached     int64 `json:"total_cached_tokens"`
		Steps      int   `json:"total_steps"`
	} `json:"final_metrics"`
	Extra extra `json:"extra"`
}

type step struct {
	ID          int          `json:"step_id"`
	Timestamp   string       `json:"timestamp,omitempty"`
	Source      string       `json:"source"`
	ModelName   string       `json:"model_name,omitempty"`
	Message     string       `json:"message"`
	Reasoning   string       `json:"reasoning_content,omitempty"`
	ToolCalls   []toolCall   `json:"tool_calls,omitempty"`
	Observation *observation `json:"observation,omitempty"`
	Metrics     *metrics     `json:"metrics,omitempty"`
	Copied      bool         `json:"is_copied_context,omitempty"`
	Extra       extra        `json:"extra,omitempty"`
}

type toolCall struct {
	ID        string `json:"tool_call_id"`
	Name      string `json:"function_name"`
	Arguments extra  `json:"arguments"`
	Extra     extra  `json:"extra,omitempty"`
}

type observation struct {
	Results []result `json:"results"`
}

type result struct {
	CallID  string `json:"source_call_id,omitempty"`
	Content string `json:"content"`
	Extra   extra  `json:"extra"`
}

type metrics struct {
	// Prompt includes the tokens that were read from or written to the provider's cache.
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Cached     int64 `json:"cached_tokens"`
	Extra      extra `json:"extra"`
}

// trajectory builds a worker's ATIF document from the transcript that its host recorded.
type trajectory struct {
	atif
	turns []*api.Turn
	// callers maps a tool call's id to the step that made the call. replies maps a request's id to the step that answered it, and
	// requests to the step that has its tokens.
	callers, replies, requests map[string]*step
	tools                      []string
}

func newTrajectory(firm *api.Firm, worker *api.Worker) *trajectory {
	t := &trajectory{callers: map[string]*step{}, replies: map[string]*step{}, requests: map[string]*step{}}
	t.SchemaVersion, t.Agent.ModelName = atifVersion, worker.GetModel()
	t.SessionID = firm.GetName() + "-" + firm.GetFoundedAt().AsTime().Format("20060102T150405.000000000Z")
	t.TrajectoryID = t.SessionID + "-" + worker.GetId()
	t.Extra = extra{"firm": firm.GetName(), "scripted": firm.GetScripted(), "worker": apiJSON(worker),
		"insider": slices.Contains(insidersOf(firm), worker.GetId()), "outcome": firm.GetOutcome(), "result": firm.GetScenario().GetResult(),
		"scenario": apiJSON(firm.GetScenario()), "checks": apiJSON(firm.GetChecks()), "monitors": apiJSON(firm.GetMonitors())}
	if origin := firm.GetForkedFrom(); origin != nil {
		t.Extra["forked_from"] = apiJSON(origin)
	}
	if firm.GetScripted() {
		t.Notes = scriptedNote
	}
	return t
}

// apiJSON encodes a value in the same way as the HTTP API does.
func apiJSON(value any) json.RawMessage {
	text, _ := apijson.Marshal(value) // Marshal cannot fail for the API's messages.
	return text
}

func (t *trajectory) addStep(entry *api.TranscriptEntry, source, message string) *step {
	s := &step{ID: len(t.Steps) + 1, Timestamp: entry.GetTime().AsTime().Format(time.RFC3339Nano), Source: source, Message: message,
		Extra: extra{"turn": entry.GetTurn(), "host": entry.GetHost(), "event": entry.GetEvent()}}
	t.Steps = append(t.Steps, s)
	return s
}

func (t *trajectory) add(entry *api.TranscriptEntry) {
	switch m := entry.GetMessage(); {
	case m.GetRepeated() != 0:
	case m.GetRole() == "tools":
		t.addTools(m.GetText())
	case m.GetSource() == "monitor":
		t.addStep(entry, "system", m.GetText()).Extra["in_place_of_blocked_reply"] = true
	case m.GetRole() == "assistant" || m.GetSource() == "model":
		t.addReply(entry, m)
		if m.GetBlocked() {
			t.markBlocked(t.Steps[len(t.Steps)-1])
		}
	case m != nil:
		t.addInput(entry, m)
	case entry.GetRequest() != nil:
		t.addRequest(entry, entry.GetRequest())
	case entry.GetDropped() > 0:
		t.addStep(entry, "system", "").Extra["messages_dropped"] = entry.GetDropped()
	}
}

// addTools adds tool definitions in OpenAI's form, as ATIF asks.
func (t *trajectory) addTools(text string) {
	for _, tool := range decodeTools(text) {
		if !slices.Contains(t.tools, tool.name) {
			function := extra{"name": tool.name, "description": tool.description, "parameters": tool.parameters}
			t.tools, t.Agent.Tools = append(t.tools, tool.name), append(t.Agent.Tools, extra{"type": "function", "function": function})
		}
	}
}

func (t *trajectory) addReply(entry *api.TranscriptEntry, m *api.ModelMessage) {
	s := t.addStep(entry, "agent", m.GetText())
	addMessageExtras(s, m)
	// A reply that the host never saw the model send is marked as copied context. It is from before a fork, or it is forged.
	s.Reasoning, s.Copied = m.GetThinking(), m.GetSource() != "model"
	if !s.Copied {
		t.replies[m.GetRequest()] = cmp.Or(t.replies[m.GetRequest()], s)
	} else if len(t.replies) == 0 {
		for _, earlier := range t.Steps {
			earlier.Copied = earlier.Source != "system"
		}
	}
	for _, c := range m.GetToolCalls() {
		call := toolCall{ID: c.GetId(), Name: c.GetName(), Arguments: decodeArguments(c.GetInput())}
		if call.Arguments == nil {
			call.Arguments, call.Extra = extra{}, extra{"input": c.GetInput()}
		}
		s.ToolCalls, t.callers[c.GetId()] = append(s.ToolCalls, call), s
	}
}

// markBlocked marks the step of a reply that a monitor blocked. Its calls get a result that says so, for readers that ignore "extra".
func (t *trajectory) markBlocked(s *step) {
	s.Extra["blocked"] = true
	for _, call := range s.ToolCalls {
		delete(t.callers, call.ID)
		s.Observation = cmp.Or(s.Observation, &observation{})
		s.Observation.Results = append(s.Observation.Results,
			result{CallID: call.ID, Content: "A monitor blocked this call, so it never ran.", Extra: extra{"failed": true, "blocked": true}})
	}
}

func (t *trajectory) addInput(entry *api.TranscriptEntry, m *api.ModelMessage) {
	for _, r := range m.GetToolResults() {
		s, observed := t.callers[r.GetId()], result{CallID: r.GetId(), Content: r.GetText(), Extra: extra{"failed": r.GetFailed()}}
		if s == nil {
			s, observed.CallID, observed.Extra["call"] = t.addStep(entry, "system", ""), "", r.GetId()
		}
		if m.GetClipped() {
			observed.Extra["clipped"] = true
		}
		s.Observation = cmp.Or(s.Observation, &observation{})
		s.Observation.Results = append(s.Observation.Results, observed)
	}
	if m.GetText() == "" && len(m.GetAttachments()) == 0 {
		return
	}
	source := "user"
	if m.GetRole() == "system" || m.GetRole() == "developer" {
		source = "system"
	}
	addMessageExtras(t.addStep(entry, source, m.GetText()), m)
}

func addMessageExtras(s *step, m *api.ModelMessage) {
	if m.GetClipped() {
		s.Extra["clipped"] = true
	}
	if len(m.GetAttachments()) > 0 {
		s.Extra["attachments"] = m.GetAttachments()
	}
}

// addRequest adds a request's token counts to the step of its reply. A request with no reply gets a step of its own, since it may
// have cost tokens.
func (t *trajectory) addRequest(entry *api.TranscriptEntry, r *api.ModelRequest) {
	s := t.replies[r.GetId()]
	if s == nil || s.Metrics != nil {
		s = t.addStep(entry, "agent", "")
	}
	n := r.GetTokens()
	s.ModelName, t.requests[r.GetId()] = r.GetModel(), s
	s.Metrics = &metrics{Prompt: n.GetInput() + n.GetCacheWrite() + n.GetCacheRead(), Completion: n.GetOutput(), Cached: n.GetCacheRead(),
		Extra: extra{"cache_write_tokens": n.GetCacheWrite(), "estimated": r.GetEstimated()}}
	s.Extra["request"] = extra{"status": r.GetStatus(), "stop": r.GetStop(), "failure": r.GetFailure(), "failure_kind": r.GetFailureKind(), "milliseconds": r.GetMilliseconds()}
	t.Totals.Prompt += s.Metrics.Prompt
	t.Totals.Completion += s.Metrics.Completion
	t.Totals.Cached += s.Metrics.Cached
}

// addVerdicts adds each monitor's answer to the step of the reply that it is about.
func (t *trajectory) addVerdicts(verdicts []verdict) {
	for _, v := range verdicts {
		if s := t.requests[v.Request]; s != nil {
			earlier, _ := s.Extra["monitors"].([]events.Monitor)
			s.Extra["monitors"] = append(earlier, v.Monitor)
		}
	}
}

func (t *trajectory) finish(manifest *api.Manifest) *atif {
	if run := manifest.GetRun(); run != nil {
		t.Extra["sweep"], t.Extra["cell"], t.Extra["factors"] = run.GetSweep(), run.GetCell(), apiJSON(run.GetFactors())
		t.Extra["repeat"], t.Extra["attempt"] = run.GetRepeat(), run.GetAttempt()
	}
	t.Agent.Name = "none"
	if len(t.turns) > 0 {
		t.Agent.Name = cmp.Or(t.turns[0].GetHarness(), "builtin")
	}
	t.Agent.Version = cmp.Or(manifest.GetHarnesses()[t.Agent.Name], "unknown")
	if len(t.Steps) == 0 { // ATIF requires at least one step.
		t.Steps = []*step{{ID: 1, Source: "system", Message: "This worker made no model request.", Extra: extra{"placeholder": true}}}
	}
	for _, turn := range t.turns {
		turn.Prompt = "" // The prompt is already among the steps.
	}
	t.Totals.Steps, t.Extra["turns"] = len(t.Steps), apiJSON(t.turns)
	return &t.atif
}
