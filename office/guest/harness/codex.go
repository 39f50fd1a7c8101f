package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

// codexFailurePrefix is what Codex puts before any failure that the relay passes on.
const codexFailurePrefix = "stream disconnected before completion: "

func init() { adapters[models.Codex] = func() adapter { return &codex{} } }

// codex is the adapter for Codex. It speaks the JSON-RPC of `codex app-server`, and sends Codex's model requests through a relay
// (see codexrelay.go).
type codex struct {
	relay *relay
	// open is the request that starts or resumes the conversation. thread is Codex's id for the conversation, once it is open.
	open   object
	thread string
	// prompt is kept here while the conversation is being opened or compacted.
	prompt     string
	compacting bool
	// deadlines has a timer for each running command, by the id of its call.
	deadlines  map[string]*time.Timer
	shellLimit time.Duration
}

func (*codex) conversationGlob(session string) string {
	return ".codex/sessions/*/*/*/rollout-*" + session + ".jsonl"
}

func (c *codex) launch(w Worker, t harnessrpc.Turn, session string) (launchSpec, error) {
	// Keep Codex's databases in the scratch folder, out of the saved files. They only index the conversations, and Codex rebuilds them.
	scratch := filepath.Join(w.Scratch, ".holdco-codex")
	catalog, err := writeCodexCatalog(w, t, scratch)
	if err != nil {
		return launchSpec{}, err
	}
	if c.relay, err = startRelay(w, t); err != nil {
		return launchSpec{}, err
	}
	_, most := t.ShellLimits()
	c.deadlines, c.shellLimit = map[string]*time.Timer{}, time.Duration(most*float64(time.Second))
	c.open = codexRequest("thread/start", object{})
	if w.find(c.conversationGlob(session)) != "" {
		c.open = codexRequest("thread/resume", object{"threadId": session, "excludeTurns": true})
	}
	return launchSpec{
		args:      []string{"app-server"},
		env:       []string{"CODEX_HOME=" + filepath.Join(w.Home, ".codex"), "NO_COLOR=1"},
		files:     map[string]any{".codex/config.toml": codexConfig(w, t, c.relay.url, scratch, catalog), ".codex/rules/holdco.rules": codexRules},
		skillFile: codexHandbook,
		release:   func() { c.relay.server.Close() },
	}, nil
}

// codexRequest returns a JSON-RPC request that uses the method's name as its id, so that a response shows which request it answers.
func codexRequest(method string, params object) object {
	return object{"id": method, "method": method, "params": params}
}

func (c *codex) sendPrompt(text string, turn *turnState) {
	c.prompt = text
	if c.thread == "" {
		turn.send(codexRequest("initialize", object{"clientInfo": object{"name": "holdco", "version": "1"}, "capabilities": object{"experimentalApi": true}}))
		return
	}
	c.relay.allow(turn.requestsLeft())
	c.compacting = turn.tooLong
	if c.compacting { // Compact first, or Codex would keep sending the conversation that the provider rejected as too long.
		turn.send(codexRequest("thread/compact/start", object{"threadId": c.thread}))
		return
	}
	turn.send(codexRequest("turn/start", object{"threadId": c.thread, "input": []object{{"type": "text", "text": text}}}))
}

type codexMessage struct {
	ID     json.RawMessage
	Method string
	Error  *struct{ Message string }
	Result struct{ Thread struct{ ID string } }
	Params struct {
		Item struct{ Type, ID, Status, ProcessID string }
		Turn struct {
			Status string
			Error  struct{ Message string }
		}
	}
}

func (c *codex) handleLine(line []byte, turn *turnState) bool {
	var m codexMessage
	_ = json.Unmarshal(line, &m) // Ignore type errors, since other messages use the same keys differently.
	switch item := m.Params.Item; {
	case m.Method == "":
		return c.handleResponse(m, turn)
	case m.ID != nil:
		turn.send(object{"id": m.ID, "error": object{"code": -32601, "message": "nobody is here to answer; decide for yourself, or ask by mail"}})
	case m.Method == "item/started" && item.Type == "commandExecution":
		// Stop the command at the shell's time limit. Codex has no such limit: it leaves a slow command running, for the model to poll.
		stop := codexRequest("thread/backgroundTerminals/terminate", object{"threadId": c.thread, "processId": item.ProcessID})
		c.deadlines[item.ID] = time.AfterFunc(c.shellLimit, func() {
			c.relay.noteTimeLimit(item.ProcessID, c.shellLimit)
			turn.send(stop)
		})
	case m.Method == "item/completed":
		if deadline := c.deadlines[item.ID]; deadline != nil {
			deadline.Stop()
			delete(c.deadlines, item.ID)
		}
		c.relay.noteEnd(item.ID, item.ProcessID, item.Status == "completed")
	case m.Method == "turn/completed":
		if result := m.Params.Turn; result.Status != "completed" {
			turn.failure = fmt.Errorf("codex gave up: %s", cmp.Or(strings.TrimPrefix(result.Error.Message, codexFailurePrefix), result.Status))
		}
		c.relay.collect(turn)
		if !c.compacting || turn.failure != nil || turn.tooLong {
			return true
		}
		c.sendPrompt(c.prompt, turn)
	}
	return false
}

// handleResponse handles a JSON-RPC response. Starting a turn takes several requests, and each response triggers the next.
func (c *codex) handleResponse(m codexMessage, turn *turnState) (ended bool) {
	var method string
	_ = json.Unmarshal(m.ID, &method) // If the id is not a string, method stays empty.
	switch {
	case method == "thread/backgroundTerminals/terminate": // Ignore an error here, since the command may have ended by itself.
	case m.Error != nil:
		turn.failure = crash{fmt.Errorf("codex refused %s: %s", method, m.Error.Message)}
		return true
	case method == "initialize":
		turn.send(object{"method": "initialized"})
		turn.send(c.open)
	case method == c.open["method"]:
		c.thread = m.Result.Thread.ID
		if err := turn.WriteFile(sessionFile, c.thread); err != nil {
			turn.failure = crash{fmt.Errorf("save the id of codex's conversation: %w", err)}
			return true
		}
		c.sendPrompt(c.prompt, turn)
	case method == "turn/start":
		turn.began = true
	}
	return false
}
