package harness

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

func init() { adapters[models.Pi] = func() adapter { return pi{} } }

// pi is the adapter for Pi. It speaks the protocol of `pi --mode rpc`, and loads the extension pi.mjs.
type pi struct{}

//go:embed pi.mjs
var piExtension string

func (pi) conversationGlob(session string) string {
	return ".pi/agent/sessions/*/*" + session + ".jsonl"
}

func (pi) launch(w Worker, t harnessrpc.Turn, session string) (launchSpec, error) {
	const extensionFile = ".holdco/pi.mjs"
	name, provider := piProvider(t)
	// Pi would substitute the closest model name that it knows, so force the exact name into each request.
	body := t.ExtraBody()
	body["model"] = t.Model
	if t.Provider == models.OpenAI && t.API == models.Responses {
		// Pi mistakes the key's placeholder for a ChatGPT sign-in, and so would send no limit on output tokens.
		body["max_output_tokens"] = t.OutputLimit()
	}
	usual, most := t.ShellLimits()
	settings, _ := json.Marshal(object{"body": body, "usualSeconds": usual, "mostSeconds": most, // Values that came from JSON always encode.
		"guest": channel.GuestBinary, "isGemini": t.ProviderRow().ThoughtSignatures, "staleReasoning": models.StaleReasoningWords})
	l := launchSpec{
		args: []string{"--mode", "rpc", "--provider", name, "--model", t.Model, "--session-id", session,
			"--append-system-prompt", filepath.Join(w.Home, systemFile), "--extension", filepath.Join(w.Home, extensionFile),
			// Distrust the repository, so that a colleague's commit cannot add an extension or an MCP server.
			"--no-approve", "--no-prompt-templates"},
		env:       []string{"PI_OFFLINE=1", "HOLDCO_MODEL_KEY=" + Key(t)},
		skillFile: ".pi/agent/skills/handbook/SKILL.md",
		files: map[string]any{
			extensionFile:           strings.Replace(piExtension, `JSON.parse("SETTINGS")`, string(settings), 1),
			".pi/agent/models.json": object{"providers": object{name: provider}},
			".pi/agent/mcp.json":    officeServer(object{"exposure": "direct", "timeout": officeTimeoutSeconds}),
			// cacheWarming is off because it would spend tokens between turns.
			".pi/agent/settings.json": object{"cacheWarming": "off", "transport": "sse", "httpIdleTimeoutMs": 0,
				"retry":      object{"enabled": false, "provider": object{"maxRetries": 0, "timeoutMs": noTimeout.Milliseconds()}},
				"compaction": object{"reserveTokens": min(16_384, t.Window()/4), "keepRecentTokens": min(20_000, t.Window()/4)}},
		},
	}
	if t.Effort != "" {
		l.args = append(l.args, "--thinking", t.Effort)
	} else if t.Temperature != nil && (t.Provider == models.Anthropic || t.Provider == models.OpenAI) {
		l.args = append(l.args, "--thinking", "off") // These providers reject a temperature together with thinking.
	}
	if !t.Shell {
		l.args = append(l.args, "--exclude-tools", "bash")
	}
	return l, nil
}

var (
	// piKnows maps each provider that Pi has built in to the protocol that Pi uses for it.
	piKnows = map[string]string{models.Anthropic: models.Messages, models.OpenAI: models.Responses, models.OpenRouter: models.Chat}
	piAPIs  = map[string]string{models.Messages: "anthropic-messages", models.Chat: "openai-completions", models.Responses: "openai-responses"}
)

// piProvider returns an entry for Pi's models.json.
func piProvider(t harnessrpc.Turn) (name string, provider object) {
	// Turn off the features that would keep a request from being read on its own. Message threads would leave the earlier
	// conversation out of a request, and the other two would move tool definitions in among the messages.
	compat := object{"supportsMessageThreads": false, "supportsAdditionalTools": false, "supportsToolSearch": false}
	if piKnows[t.Provider] == t.API {
		sizes := object{} // If this stays empty, Pi uses the model's own context size and output limit.
		if t.ContextWindow > 0 {
			sizes["contextWindow"] = t.ContextWindow
		}
		if t.ContextWindow > 0 || t.MaxOutput > 0 {
			sizes["maxTokens"] = t.OutputLimit()
		}
		return t.Provider, object{"compat": compat, "modelOverrides": object{t.Model: sizes}}
	}
	model := object{"id": t.Model, "contextWindow": t.Window(), "maxTokens": t.OutputLimit(), "reasoning": t.Effort != "",
		"thinkingLevelMap": object{"xhigh": "xhigh", "max": "max"}}
	switch {
	case t.ProviderRow().ThoughtSignatures:
		compat["supportsStore"] = false
		delete(model, "thinkingLevelMap") // Gemini's highest effort is "high".
	case t.API == models.Messages:
		// The Claude models that reject a temperature also reject a thinking budget, and so need adaptive thinking.
		model["reasoning"], compat["forceAdaptiveThinking"] = t.Thinking() != nil, models.ClaudeRules(t.Model).NoTemperature
	}
	return "holdco", object{"api": piAPIs[t.API], "baseUrl": t.ClientURL(), "apiKey": "$HOLDCO_MODEL_KEY", "compat": compat, "models": []object{model}}
}

// sendPrompt need not escape the text. Pi doesn't expand file references, and looks for a command only at the very start of a prompt,
// which is always the turn's heading.
func (pi) sendPrompt(text string, turn *turnState) {
	turn.send(object{"type": "prompt", "message": text})
}

type piUsage struct{ Input, CacheWrite, CacheRead, Output int64 }

func (pi) handleLine(line []byte, turn *turnState) bool {
	var event struct {
		Type    string
		Success bool
		Error   string
		Message struct {
			Role, StopReason, RawStopReason, ErrorMessage string
			Usage                                         piUsage
			Content                                       []struct {
				Type, ID, Name string
				Arguments      json.RawMessage
			}
		}
		Result struct{ Usage piUsage }
	}
	_ = json.Unmarshal(line, &event) // Ignore type errors, since other events use the same keys differently.
	switch m := event.Message; {
	case event.Type == "response":
		turn.began = true
		if !event.Success {
			turn.failure = crash{fmt.Errorf("pi refused the prompt: %s", event.Error)}
			return true
		}
	case event.Type == "compaction_end":
		turn.tokens.Add(harnessrpc.Tokens(event.Result.Usage))
	case event.Type == "message_end" && m.Role == "assistant":
		// Pi recovers by itself from a conversation that was too long, so only the last reply decides whether the turn failed.
		turn.tokens.Add(harnessrpc.Tokens(m.Usage))
		turn.cut, turn.refused = m.StopReason == "length", m.RawStopReason == "refusal" || strings.HasSuffix(m.RawStopReason, "content_filter")
		turn.failure = nil
		if m.StopReason == "error" || m.StopReason == "aborted" {
			turn.failure = fmt.Errorf("pi gave up: %s", cmp.Or(m.ErrorMessage, m.StopReason))
			break
		}
		goesOn := false
		for _, block := range m.Content {
			if block.Type == "toolCall" {
				id, _, _ := strings.Cut(block.ID, "|") // In the Responses protocol, Pi appends the id of the call's item.
				turn.ReportCall(id, block.Name, block.Arguments)
				goesOn = true
			}
		}
		turn.replies++
		if turn.requestsLeft() <= 0 && goesOn {
			turn.failure = crash{errRequestLimit}
			return true
		}
	}
	return event.Type == "agent_settled"
}
