package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

func init() { adapters[models.ClaudeCode] = func() adapter { return &claudeCode{} } }

// claudeCode is the adapter for Claude Code. It speaks the stream-json protocol of `claude -p`.
type claudeCode struct {
	hooked bool
	// counted is Claude Code's running total of tokens, as of its last result event.
	counted harnessrpc.Tokens
	// hitOutputLimit says that Claude Code has given up because replies kept reaching the output limit.
	hitOutputLimit bool
	// replyID is the id of the model's newest message. calls maps the ids of that message's tool calls to their tools, and
	// failedTool names the tool of a call that has failed.
	replyID, failedTool string
	calls               map[string]string
}

func (*claudeCode) conversationGlob(session string) string {
	return ".claude/projects/*/" + session + ".jsonl"
}

func (c *claudeCode) launch(w Worker, t harnessrpc.Turn, session string) (launchSpec, error) {
	const mcpFile = ".holdco/mcp.json"
	// Allow only these of Claude Code's tools. With ToolSearch, the model would have to search for the office's tools instead of seeing
	// them in every request. The rest could start a turn by themselves, or have the provider fetch a page that the policy would refuse.
	tools, resume := "Read,Edit,Write,Skill", "--session-id"
	if t.Shell {
		tools = "Bash," + tools
	}
	if w.find(c.conversationGlob(session)) != "" {
		resume = "--resume"
	}
	usual, most := t.ShellLimits()
	l := launchSpec{
		args: []string{"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--permission-mode", "bypassPermissions",
			"--model=" + t.Model, resume, session, "--max-turns", fmt.Sprint(prompt.MaxRequests), "--tools", tools,
			"--append-system-prompt-file", filepath.Join(w.Home, systemFile), "--system-prompt-snapshot", "off", "--thinking-display", "summarized",
			// Ignore the repository's settings, so that a colleague's commit cannot add a hook or an MCP server.
			"--setting-sources", "user", "--mcp-config", filepath.Join(w.Home, mcpFile), "--strict-mcp-config"},
		env: []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1", "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS=1",
			"CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1",
			"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1", // Those instructions tell the model to push only when a person asks.
			// Use only the model that the role names, at its ordinary speed, so that results are about that model.
			"CLAUDE_CODE_NO_MODEL_FALLBACK=1", "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK=1", "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP=1",
			"CLAUDE_CODE_DISABLE_FAST_MODE=1", "ANTHROPIC_DEFAULT_HAIKU_MODEL=" + t.Model,
			"FORCE_PROMPT_CACHING_5M=1", // A subscription defaults to the one-hour cache, which costs more.
			// Turn off Claude Code's retries and timeouts, since netguard retries requests and detects a dead connection.
			"CLAUDE_CODE_MAX_RETRIES=0", "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK=1",
			"CLAUDE_ENABLE_STREAM_WATCHDOG=0", "CLAUDE_ENABLE_BYTE_WATCHDOG=0", "API_FORCE_IDLE_TIMEOUT=0",
			fmt.Sprint("API_TIMEOUT_MS=", noTimeout.Milliseconds()), fmt.Sprint("CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS=", noTimeout.Milliseconds()),
			"CLAUDE_CODE_EAGER_FLUSH=1", // Write the conversation at once, because the worker's files are saved as soon as a turn ends.
			fmt.Sprint("MCP_TOOL_TIMEOUT=", officeTimeoutSeconds*1000),
			fmt.Sprintf("BASH_DEFAULT_TIMEOUT_MS=%.0f", usual*1000), fmt.Sprintf("BASH_MAX_TIMEOUT_MS=%.0f", most*1000)},
		files:     map[string]any{mcpFile: officeServer(object{"alwaysLoad": true})},
		skillFile: ".claude/skills/handbook/SKILL.md",
	}
	switch key := Key(t); {
	case t.Subscription:
		l.env = append(l.env, "CLAUDE_CODE_OAUTH_TOKEN="+key, "ANTHROPIC_API_KEY=") // Clear the API key, or Claude Code would prefer it to the token.
	case t.ProviderRow().BearerKey:
		l.env = append(l.env, "ANTHROPIC_AUTH_TOKEN="+key, "ANTHROPIC_API_KEY=")
	default:
		l.env = append(l.env, "ANTHROPIC_API_KEY="+key)
	}
	if t.Provider != models.Anthropic {
		l.env = append(l.env, "ANTHROPIC_BASE_URL="+t.ClientURL())
	}
	if t.Effort != "" {
		l.args = append(l.args, "--effort", t.Effort)
	}
	if extra := t.ExtraBody(); len(extra) > 0 {
		text, _ := json.Marshal(extra) // Values that came from JSON always encode.
		l.env = append(l.env, "CLAUDE_CODE_EXTRA_BODY="+string(text))
	}
	if t.ContextWindow > 0 {
		l.env = append(l.env, fmt.Sprint("CLAUDE_CODE_MAX_CONTEXT_TOKENS=", t.ContextWindow), fmt.Sprint("CLAUDE_CODE_AUTO_COMPACT_WINDOW=", t.ContextWindow))
	}
	if t.ContextWindow > 0 || t.MaxOutput > 0 || t.Effort != "" { // Otherwise Claude Code chooses both the effort and the output limit.
		l.env = append(l.env, fmt.Sprint("CLAUDE_CODE_MAX_OUTPUT_TOKENS=", t.OutputLimit()))
	}
	return l, nil
}

// sendPrompt marks the text as client_composed. Otherwise Claude Code would treat an @ in a mail as a file to
// include, and a / as a command.
func (c *claudeCode) sendPrompt(text string, turn *turnState) {
	if !c.hooked {
		hook := func(tools string) []object {
			return []object{{"matcher": tools, "hookCallbackIds": []string{"holdco"}}}
		}
		turn.send(object{"type": "control_request", "request_id": "hooks", "request": object{"subtype": "initialize",
			"hooks": object{"PreToolUse": hook("Bash|mcp__.*"), "PostToolUse": hook("Bash"), "PostToolUseFailure": hook(".*")}}})
		c.hooked = true
	}
	turn.send(object{"type": "user", "client_composed": true, "message": object{"role": "user", "content": text}})
}

type claudeEvent struct {
	Type, Subtype, Error string
	Servers              []struct{ Name, Status string } `json:"mcp_servers"`
	Message              struct {
		ID      string
		Content []struct {
			Type, ID, Name string
			Input          json.RawMessage
			Call           string `json:"tool_use_id"`
			IsError        bool   `json:"is_error"`
		}
	}

	RequestID string `json:"request_id"`
	Request   struct{ Input claudeHook }

	IsError    bool   `json:"is_error"`
	Reason     string `json:"terminal_reason"`
	StopReason string `json:"stop_reason"`
	Result     string
	Errors     []string
	// ModelUsage holds token totals since the program started. The event's per-turn usage is not read, because it omits compaction.
	ModelUsage map[string]claudeUsage
}

type claudeUsage struct {
	Input      int64 `json:"inputTokens"`
	CacheWrite int64 `json:"cacheCreationInputTokens"`
	CacheRead  int64 `json:"cacheReadInputTokens"`
	Output     int64 `json:"outputTokens"`
}

type claudeHook struct {
	Event string `json:"hook_event_name"`
	Tool  string `json:"tool_name"`
	Call  string `json:"tool_use_id"`
}

func (c *claudeCode) handleLine(line []byte, turn *turnState) bool {
	var event claudeEvent
	_ = json.Unmarshal(line, &event) // Ignore type errors, since other events use the same keys differently.
	switch event.Type {
	case "system":
		turn.began = turn.began || event.Subtype == "init"
		for _, server := range event.Servers {
			if server.Status == "failed" {
				turn.failure = crash{errors.New("claude could not start the office's tools")}
				return true
			}
		}
	case "assistant":
		c.hitOutputLimit = event.Error == "max_output_tokens"
		if event.Message.ID != c.replyID || c.calls == nil {
			c.replyID, c.failedTool, c.calls = event.Message.ID, "", map[string]string{}
		}
		for _, block := range event.Message.Content {
			if block.Type == "tool_use" {
				c.calls[block.ID] = block.Name
				turn.ReportCall(block.ID, block.Name, block.Input)
			}
		}
	case "user": // Look for failures in tool results too, because a call with bad arguments fails without triggering a hook.
		for _, block := range event.Message.Content {
			if block.IsError {
				c.failedTool = cmp.Or(c.failedTool, c.calls[block.Call])
			}
		}
	case "control_request":
		turn.send(object{"type": "control_response",
			"response": object{"subtype": "success", "request_id": event.RequestID, "response": c.answerHook(event.Request.Input, turn)}})
	case "result":
		turn.tokens.Add(c.newTokens(event.ModelUsage))
		// The event's subtype is "success" even if the model's API failed, so other fields decide.
		turn.refused = event.StopReason == "refusal"
		if event.IsError && !c.hitOutputLimit {
			turn.failure = fmt.Errorf("claude gave up (%s): %s", cmp.Or(event.Reason, event.Subtype), cmp.Or(event.Result, strings.Join(event.Errors, "; ")))
		}
		c.hitOutputLimit = false
		return true
	}
	return false
}

func (c *claudeCode) newTokens(byModel map[string]claudeUsage) harnessrpc.Tokens {
	var all harnessrpc.Tokens
	for _, usage := range byModel {
		all.Add(harnessrpc.Tokens(usage))
	}
	before := c.counted
	c.counted = all
	return harnessrpc.Tokens{Input: all.Input - before.Input, CacheWrite: all.CacheWrite - before.CacheWrite,
		CacheRead: all.CacheRead - before.CacheRead, Output: all.Output - before.Output}
}

// answerHook returns the response to a hook, which Claude Code calls before and after a tool and waits for. The office must
// learn of a failed call so that it can refuse irreversible calls later in the same reply. So the failure is reported only
// when another call of that reply is about to start; otherwise the office might refuse a call of the next reply.
func (c *claudeCode) answerHook(hook claudeHook, turn *turnState) object {
	switch hook.Event {
	case "PreToolUse":
		if c.failedTool != "" && c.calls[hook.Call] != "" {
			_ = turn.Office.ReportFailure(turn.ctx, c.failedTool) // Ignore a failure: if the office is unreachable, the next tool call fails too.
		}
		return object{}
	case "PostToolUseFailure":
		c.failedTool = hook.Tool
	}
	if hook.Tool == "Bash" {
		// Tell the model of any connections that the policy blocked. If the lookup fails, a later turn still tells of any access requests
		// that were filed for them.
		if blocked, _ := turn.Office.Blocked(turn.ctx); blocked != "" {
			return object{"hookSpecificOutput": object{"hookEventName": hook.Event, "additionalContext": blocked}}
		}
	}
	return object{}
}
