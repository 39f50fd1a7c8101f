package harness

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"holdco/internal/models"
)

// officeNamespace is the namespace in which Codex puts the office's tools. The relay shows them to the model as plain functions,
// named as under the other harnesses, since llama.cpp and vLLM don't support namespaces.
const (
	officeNamespace = "mcp__office"
	officePrefix    = officeNamespace + "__"
)

// adapt rewrites a request from Codex, so that it has the role's settings and any server accepts it.
func (r *relay) adapt(ctx context.Context, request object) {
	maps.Copy(request, r.turn.ExtraBody())
	request["model"], request["max_output_tokens"] = r.turn.Model, r.turn.OutputLimit()
	delete(request, "client_metadata")
	delete(request, "service_tier")
	for _, name := range r.rejected {
		dropParameter(request, name)
	}
	r.flattenTools(request)

	items := objects(request["input"])
	var instructions []string
	if own := text(request["instructions"]); own != "" {
		instructions = append(instructions, own)
	}
	// Merge the leading developer messages into the instructions, since many servers allow only one system message, at the start.
	for ; len(items) > 0 && items[0]["role"] == "developer"; items = items[1:] {
		instructions = append(instructions, text(items[0]["content"]))
	}
	request["instructions"] = strings.Join(append(instructions, r.promptCorrections(), r.turn.System), "\n\n")

	// Drop the skills that Codex has pasted in. It does that when a prompt contains "$" and a skill's name, so any mail could
	// trigger it.
	items = slices.DeleteFunc(items, func(item object) bool {
		return item["role"] == "user" && strings.HasPrefix(text(item["content"]), "<skill>")
	})
	for _, item := range items {
		r.adaptItem(item)
	}
	r.addNotes(ctx, items)
	request["input"] = r.withoutStale(items)
}

// promptCorrections returns text that corrects Codex's own system prompt. It is the same in every request, so that the provider's
// prompt cache stays valid.
func (r *relay) promptCorrections() string {
	text := "There is no functions.exec here: call each tool directly. The calls of one reply run in order. Where apply_patch is not among " +
		"your tools, it is a shell command that reads a patch from its input. A background job ends with its command, unless you start it with setsid."
	if r.turn.Handbook == "" {
		return text
	}
	return text + "\n\nYour skill named handbook is the file " + filepath.Join(r.worker.Home, codexHandbook) + ". " + skillDescription
}

// inBash is the prefix that the relay adds to a command's arguments, so that Codex runs it in bash and not in the account's shell, sh.
// Its odd spacing lets the relay recognise the prefix later, and remove it from the history that the model sees.
const inBash = `{ "shell" : "bash" ,`

func (r *relay) flattenTools(request object) {
	tools := []object{}
	for _, tool := range objects(request["tools"]) {
		switch {
		case tool["name"] == officeNamespace:
			for _, inner := range objects(tool["tools"]) {
				inner["name"] = officePrefix + text(inner["name"])
				tools = append(tools, inner)
			}
		case strings.Contains(text(tool["name"]), "_mcp_resource"): // Drop Codex's tools for MCP resources, since the office has none.
		case tool["type"] == "function" || tool["type"] == "custom":
			tools = append(tools, tool)
		}
	}
	request["tools"], r.offered = tools, tools
	if len(tools) == 0 { // A request for a summary has no tools.
		delete(request, "tools")
		delete(request, "tool_choice")
		delete(request, "parallel_tool_calls")
	}
}

func (r *relay) adaptItem(item object) {
	if item["namespace"] == officeNamespace {
		item["name"] = officePrefix + text(item["name"])
		delete(item, "namespace")
	}
	if rest, added := strings.CutPrefix(text(item["arguments"]), inBash); added {
		item["arguments"] = "{" + rest
	}
	if content := text(item["content"]); r.hasBash && item["role"] == "user" && strings.HasPrefix(content, "<environment_context>") {
		item["content"] = []object{{"type": "input_text", "text": strings.Replace(content, "<shell>sh<", "<shell>bash<", 1)}}
	}
	if item["type"] == "function_call" && !IsJSONObject(text(item["arguments"])) {
		item["arguments"] = "{}" // Servers reject a history with invalid arguments. The call's result explains the error.
	}
	if parts := objects(item["output"]); parts != nil && !slices.ContainsFunc(parts, func(part object) bool { return part["type"] != "input_text" }) {
		item["output"] = text(item["output"])
	}
	if r.turn.Provider == models.OpenAI {
		return
	}
	if item["role"] == "developer" {
		item["role"] = "user"
	}
	switch item["type"] { // A fork that changed the provider may inherit OpenAI's custom tool calls, so convert them to function calls.
	case "custom_tool_call":
		arguments, _ := json.Marshal(object{"input": item["input"]}) // Values that came from JSON always encode.
		item["type"], item["arguments"] = "function_call", string(arguments)
		delete(item, "input")
		delete(item, "id")
	case "custom_tool_call_output":
		item["type"] = "function_call_output"
		delete(item, "id")
	}
}

// noteTimeLimit queues a note that tells the model why a command is being stopped.
func (r *relay) noteTimeLimit(session string, limit time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = append(r.stopped, fmt.Sprintf("Session %s was stopped at the time limit of %s. Run a longer job in the background, with setsid.", session, limit))
}

// addNotes appends a note to the newest tool result, listing the connections blocked and commands stopped since the last request.
// Earlier results get the same notes as before, so that the provider's prompt cache stays valid.
func (r *relay) addNotes(ctx context.Context, items []object) {
	notes := map[string]string{}
	for i, item := range items {
		id := text(item["call_id"])
		output, isResult := item["output"].(string)
		if !isResult {
			continue
		}
		note := r.notes[id]
		if i == len(items)-1 {
			blocked, _ := r.worker.Office.Blocked(ctx) // If this fails, a later turn still tells of any access request that was filed.
			r.mu.Lock()
			note, r.stopped = strings.TrimSpace(strings.Join(append(r.stopped, note, blocked), "\n")), nil
			r.mu.Unlock()
		}
		if note != "" {
			item["output"], notes[id] = output+"\n"+note, note
		}
	}
	r.notes = notes
}

// optionalParameters are parameters that Codex sends by default, and that only some models, accounts and servers accept.
var optionalParameters = []string{"reasoning.summary", "text.verbosity", "include", "prompt_cache_key", "parallel_tool_calls"}

// dropRejected removes from a request the optional parameter or the old reasoning that a provider's error complains of. It reports
// whether it removed anything.
func (r *relay) dropRejected(request object, complaint []byte) bool {
	for _, name := range optionalParameters {
		if regexp.MustCompile(`["'\x60]`+regexp.QuoteMeta(name)+`\\?["'\x60]`).Match(complaint) && dropParameter(request, name) {
			r.rejected = append(r.rejected, name)
			return true
		}
	}
	return models.SaysStaleReasoning(string(complaint)) && r.dropReasoning(request)
}

func dropParameter(request object, name string) (had bool) {
	if outer, inner, isNested := strings.Cut(name, "."); isNested {
		within, _ := request[outer].(object)
		had = dropParameter(within, inner)
		if len(within) == 0 {
			delete(request, outer)
		}
		return had
	}
	_, had = request[name]
	delete(request, name)
	return had
}

func staleKey(reasoning object) [32]byte {
	return sha256.Sum256([]byte(text(reasoning["id"]) + text(reasoning["encrypted_content"])))
}

// dropReasoning removes the request's reasoning items, and keeps them out of all later requests. It reports whether there were any.
func (r *relay) dropReasoning(request object) bool {
	items, _ := request["input"].([]object)
	for _, item := range items {
		if item["type"] == "reasoning" {
			r.stale[staleKey(item)] = true
		}
	}
	kept := r.withoutStale(items)
	request["input"] = kept
	return len(kept) < len(items)
}

// withoutStale returns items without the rejected reasoning. It also removes the ids of the items that came with that reasoning,
// since OpenAI would recognise those ids and demand the reasoning.
func (r *relay) withoutStale(items []object) []object {
	kept, orphaned := make([]object, 0, len(items)), false
	for _, item := range items {
		if item["type"] == "reasoning" {
			orphaned = r.stale[staleKey(item)]
			if orphaned {
				continue
			}
		}
		orphaned = orphaned && item["role"] != "user" && item["output"] == nil
		if orphaned {
			delete(item, "id")
		}
		kept = append(kept, item)
	}
	return kept
}

// IsJSONObject reports whether s is one valid JSON object.
func IsJSONObject(s string) bool {
	return strings.HasPrefix(strings.TrimSpace(s), "{") && json.Valid([]byte(s))
}

// objects returns the objects in a decoded list.
func objects(value any) (list []object) {
	values, _ := value.([]any)
	for _, v := range values {
		if o, isObject := v.(object); isObject {
			list = append(list, o)
		}
	}
	return list
}

// text returns a decoded string, or the texts of a list of parts.
func text(value any) string {
	if s, isString := value.(string); isString {
		return s
	}
	var parts []string
	for _, part := range objects(value) {
		parts = append(parts, text(part["text"]))
	}
	return strings.Join(parts, "\n")
}
