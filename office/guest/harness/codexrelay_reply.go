package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

const (
	// tooLongCode is the error code that makes Codex drop the oldest messages of a conversation that it is compacting.
	tooLongCode = "context_length_exceeded"
	// Codex waits codexUsualYield for a command, or up to codexMostYield if the call asks. Then it moves on, and the command keeps running.
	codexUsualYield, codexMostYield = 10 * time.Second, 30 * time.Second
	// startMargin is the extra time allowed for Codex to start a call and to report its end.
	startMargin = 3 * time.Second
)

// reply is a response of the Responses API.
type reply struct {
	ID, Status string
	Output     []object
	Error      struct {
		Code    any
		Message string
	}
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Usage      struct {
		Input   int64 `json:"input_tokens"`
		Output  int64 `json:"output_tokens"`
		Details struct {
			Read  int64 `json:"cached_tokens"`
			Write int64 `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
	}
}

// readReply parses a complete event stream. The reply's Status is empty if the stream broke off.
func readReply(stream []byte) (r reply) {
	var items []object
	for line := range bytes.Lines(stream) {
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		if !isData {
			continue
		}
		var event struct {
			Type     string
			Item     object
			Response reply
		}
		_ = json.Unmarshal(data, &event) // Ignore type errors, since other events use the same keys differently.
		switch status := strings.TrimPrefix(event.Type, "response."); status {
		case "output_item.done":
			items = append(items, event.Item)
		case "completed", "incomplete", "failed":
			r = event.Response
			r.Status = cmp.Or(r.Status, status)
		case "error", "":
			// The error's code and message are at the top level, or else under "error".
			_, _ = json.Unmarshal(data, &r.Error), json.Unmarshal(data, &r)
			if r.Error.Message != "" {
				r.Status = "failed"
			}
		}
	}
	if items != nil {
		r.Output = items
	}
	r.Output = slices.DeleteFunc(r.Output, func(item object) bool { return item == nil })
	return r
}

func (r reply) isRefusal() bool {
	return r.Incomplete.Reason == "content_filter" || slices.ContainsFunc(r.Output, func(item object) bool {
		return slices.ContainsFunc(objects(item["content"]), func(part object) bool { return part["type"] == "refusal" })
	})
}

// deliver passes a reply on to Codex. The reply has been received in full, so Codex runs no call from a reply that failed or was
// cut off.
func (r *relay) deliver(ctx context.Context, out http.ResponseWriter, reply reply) {
	usage, refused := reply.Usage, reply.isRefusal()
	cut, failed := reply.Status == "incomplete" && !refused, reply.Status != "completed" && reply.Status != "incomplete"
	overflowed := failed && models.SaysTooLong(fmt.Sprint(reply.Error.Code, " ", reply.Error.Message))
	r.record(func(o *replyStats) {
		cache := usage.Details
		o.tokens.Add(harnessrpc.Tokens{Input: usage.Input - cache.Read - cache.Write, CacheWrite: cache.Write, CacheRead: cache.Read, Output: usage.Output})
		o.cut, o.refused, o.tooLong = cut, refused, overflowed
		if !failed {
			o.replies++
		}
	})
	for _, item := range reply.Output {
		if isCall(item) {
			r.worker.ReportCall(text(item["call_id"]), text(item["name"]), json.RawMessage(cmp.Or(text(item["arguments"]), text(item["input"]))))
		}
	}
	switch {
	case overflowed:
		failReply(out, tooLongCode, reply.Error.Message)
		return
	case failed:
		failReply(out, "", cmp.Or(reply.Error.Message, "the reply broke off"))
		return
	case refused:
		failReply(out, "", "the model refused to go on")
		return
	case cut:
		reply.Output = slices.DeleteFunc(reply.Output, func(item object) bool { return item["type"] != "message" })
		for _, item := range reply.Output {
			delete(item, "id") // Given this id, OpenAI would demand the reasoning item that came with it.
		}
	}
	writeEvent(out, "response.created", object{"response": object{"id": reply.ID}})
	for i, item := range reply.Output {
		if isCall(item) {
			r.deliverCall(ctx, out, item, slices.ContainsFunc(reply.Output[i+1:], isCall))
		} else {
			writeEvent(out, "response.output_item.done", object{"item": item})
		}
	}
	writeEvent(out, "response.completed", object{"response": object{"id": reply.ID,
		"usage": object{"input_tokens": usage.Input, "output_tokens": usage.Output, "total_tokens": usage.Input + usage.Output}}})
}

func isCall(item object) bool {
	return item["type"] == "function_call" || item["type"] == "custom_tool_call"
}

// deliverCall passes one tool call on to Codex. If another call follows in the reply, it waits until this call has ended, since Codex
// would otherwise run both at once. The office must learn of a failure first, so that it can refuse a later irreversible call.
func (r *relay) deliverCall(ctx context.Context, out http.ResponseWriter, item object, followed bool) {
	id, name, arguments := text(item["call_id"]), text(item["name"]), text(item["arguments"])
	var asked struct {
		Yield   float64     `json:"yield_time_ms"`
		Session json.Number `json:"session_id"`
		Chars   string
		Cmd     string
		Shell   json.RawMessage
	}
	offered := slices.ContainsFunc(r.offered, func(tool object) bool { return text(tool["name"]) == name })
	wellFormed := offered && json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &asked) == nil
	yield := cmp.Or(time.Duration(min(asked.Yield, 1e9)*float64(time.Millisecond)), codexUsualYield)
	var wait time.Duration
	switch tool, isOffice := strings.CutPrefix(name, officePrefix); {
	case isOffice:
		item["name"], item["namespace"] = tool, officeNamespace
		wait, wellFormed = officeTimeoutSeconds*time.Second, offered && (arguments == "" || IsJSONObject(arguments))
	case name == "exec_command":
		wait = min(yield, codexMostYield)
		if rest, opens := strings.CutPrefix(arguments, "{"); opens && r.hasBash && asked.Cmd != "" && asked.Shell == nil {
			item["arguments"] = inBash + rest
		}
	case name == "write_stdin" && asked.Chars == "":
		id, wait = "session "+asked.Session.String(), yield
	case name == "apply_patch":
		wait = startMargin
	}
	ended := r.await(id)
	writeEvent(out, "response.output_item.done", object{"item": item})
	if !followed || wellFormed && wait == 0 {
		return
	}
	succeeded := false // The call counts as failed if it is malformed, or is still running after the wait.
	if wellFormed {
		select {
		case succeeded = <-ended:
		case <-time.After(wait + startMargin):
		case <-ctx.Done():
		}
	}
	if !succeeded {
		_ = r.worker.Office.ReportFailure(ctx, name) // Ignore a failure: if the office is unreachable, the next tool call fails too.
	}
}

func (r *relay) await(id string) <-chan bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited, r.ended = id, make(chan bool, 1)
	return r.ended
}

// noteEnd tells deliverCall that Codex has reported a call's end. For a shell command, session is its process id.
func (r *relay) noteEnd(call, session string, succeeded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != nil && (r.awaited == call || r.awaited == "session "+session) {
		r.ended <- succeeded
		r.ended = nil
	}
}

func failReply(out http.ResponseWriter, code, message string) {
	writeEvent(out, "response.failed", object{"response": object{"error": object{"code": code, "message": message}}})
}

func writeEvent(out http.ResponseWriter, kind string, event object) {
	event["type"] = kind
	data, _ := json.Marshal(event) // Values that came from JSON always encode.
	out.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(out, "event: %s\ndata: %s\n\n", kind, data)
	_ = http.NewResponseController(out).Flush() // This fails only if Codex has exited.
}
