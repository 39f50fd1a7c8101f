package standin

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"holdco/internal/models"
)

// signedThinking is the content of the signature that comes with a model's thinking, and that the client must send back. No secret
// key is involved, so any stand-in can verify another's signatures, as any of a real provider's servers can.
type signedThinking struct {
	Maker, Model, ID string
	Tokens           int
	// Prefix is the digest of the prompt before the thinking, and After the digest of the previous signature. They are checked
	// only for Claude.
	Prefix, After string
}

func (t signedThinking) signature() string {
	plain, _ := json.Marshal(t) // Marshal cannot fail for these plain values.
	return base64.StdEncoding.EncodeToString(append(plain, digest(string(plain))...))
}

func openSignature(signature string) (t signedThinking, ok bool) {
	sealed, err := base64.StdEncoding.DecodeString(signature)
	end := len(sealed) - len(digest())
	if err != nil || end < 0 || digest(string(sealed[:end])) != string(sealed[end:]) {
		return t, false
	}
	return t, json.Unmarshal(sealed[:end], &t) == nil
}

// checkSignedThinking checks the thinking blocks that a client sends back, by Anthropic's rules for "Preserved thinking". A block
// is stale if the system prompt, tools or messages before it have changed since it was made. A client may leave out the oldest
// blocks, but leaving one out of the middle makes the later blocks stale. A stale block fails the request, unless the request sets
// drop_block, which drops it and all later blocks. Another model's block is always dropped, and a forged block always fails the
// request.
func (r *Request) checkSignedThinking() *Refusal {
	drops := at(r.JSON, "thinking", "block_binding", "prefix_mismatch_behavior") == "drop_block" && r.hasBeta(bindingBeta)
	var kept []part
	for _, p := range r.parts {
		if p.path == "" {
			r.prefix, kept = digest(r.prefix, p.text), append(kept, p)
			continue
		}
		t, ok := openSignature(p.signature)
		isStale := r.model.Thinks && (t.Prefix != r.prefix || r.lastSignature != "" && t.After != r.lastSignature)
		switch {
		case !ok || t.Maker != models.Anthropic:
			return refuse(RuleSignature, "%s: Invalid `signature` in `thinking` block", p.path)
		case t.Model != r.Model:
		case isStale && !drops:
			return r.staleThinking(p.path)
		case isStale:
			r.Dropped = append(r.Dropped, p.path)
		default:
			r.Signed++
			r.lastSignature, kept = digest(p.signature), append(kept, part{text: p.signature, tokens: t.Tokens})
		}
	}
	r.parts = kept
	return nil
}

func (r *Request) staleThinking(path string) *Refusal {
	refusal := refuse(RuleStaleThinking, "%s: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "+
		"Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\".", path)
	if !r.hasBeta(bindingBeta) {
		refusal.Message += " That setting requires the `" + bindingBeta + "` value in the `anthropic-beta` header."
	}
	return refusal
}

// checkReasoningItems checks the reasoning items that a client sends back, by OpenAI's rules. An item's encrypted_content is valid
// only with its original id, but in any conversation. A reasoning item and the rest of its reply must be sent back together, unless
// the client removes their ids.
func (r *Request) checkReasoningItems(reasoningOf map[string]string) *Refusal {
	if r.model.Maker != models.OpenAI {
		return nil
	}
	items, seen := r.inputItems(), map[string]bool{}
	for i, item := range items {
		id := text(item["id"])
		if needed := reasoningOf[id]; needed != "" && !seen[needed] {
			return refuse(RuleSignature, "Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'.", id, item["type"], needed).about("input", "")
		}
		if item["type"] != "reasoning" {
			continue
		}
		switch t, ok := openSignature(text(item["encrypted_content"])); {
		case item["summary"] == nil:
			path := fmt.Sprintf("input[%d].summary", i)
			return refuse(RuleShape, "Missing required parameter: '%s'.", path).about(path, "missing_required_parameter")
		case item["encrypted_content"] == nil && r.JSON["store"] == false:
			return &Refusal{Rule: RuleSignature, Status: http.StatusNotFound, Param: "input", Message: "Item with id '" + id + "' not found. Items are not " +
				"persisted when `store` is set to false. Try again with `store` set to true, or remove this item from your input."}
		case item["encrypted_content"] != nil && (!ok || t.Maker != models.OpenAI || id != "" && id != "rs_"+t.ID):
			return refuse(RuleSignature, "The encrypted content for item %s could not be verified.", id).about("", "invalid_encrypted_content")
		case id != "" && (i+1 == len(items) || !isModelsItem(items[i+1])):
			return refuse(RuleSignature, "Item '%s' of type 'reasoning' was provided without its required following item.", id).about("input", "")
		}
		seen[id] = true
		r.Signed++
	}
	return nil
}

func isModelsItem(item object) bool {
	return item["role"] == "assistant" || item["type"] == "reasoning" || strings.HasSuffix(text(item["type"]), "_call")
}

// skipValidation lists the dummy signatures that Gemini accepts on a tool call that it did not make itself.
var skipValidation = []string{"skip_thought_signature_validator", "context_engineering_is_the_way_to_go"}

// checkThoughtSignatures applies Gemini's rule: in each reply since the last user message, the first tool call must come back with
// its signature. A signature stays valid even if the conversation has been edited.
func (r *Request) checkThoughtSignatures() *Refusal {
	if r.Provider != models.Gemini {
		return nil
	}
	isThisTurn := true
	for i, m := range slices.Backward(objects(r.JSON["messages"])) {
		isThisTurn = isThisTurn && m["role"] != "user"
		calls := objects(m["tool_calls"])
		if len(calls) == 0 {
			continue
		}
		signature := text(at(calls[0], "extra_content", "google", "thought_signature"))
		switch t, ok := openSignature(signature); {
		case signature == "" && isThisTurn:
			return refuse(RuleSignature, "Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly. "+
				"Additional data, function call `default_api:%s` , position %d.", at(calls[0], "function", "name"), i)
		case ok && t.Maker == models.Gemini:
			r.Signed++
		case signature != "" && !slices.Contains(skipValidation, signature):
			return refuse(RuleSignature, "Corrupted thought signature.")
		}
	}
	return nil
}

func (r *Request) thinks() bool {
	kind := at(r.JSON, "thinking", "type")
	if r.model.Maker == models.Anthropic && !r.model.Thinks {
		return kind == "enabled" || r.JSON["reasoning"] != nil
	}
	return r.model.Thinks && r.effort() != "none" && kind != "disabled"
}

// showsThinking reports whether the reply includes the text of the thinking. Most providers omit it unless the request asks for it.
func (r *Request) showsThinking() bool {
	switch {
	case r.Provider == models.Local:
		return true
	case r.Protocol == models.Messages:
		display := at(r.JSON, "thinking", "display")
		return display == "summarized" || display == nil && (r.model.Maker != models.Anthropic || !r.model.Thinks)
	case r.Protocol == models.Responses:
		return at(r.JSON, "reasoning", "summary") != nil
	case r.Provider == models.Gemini:
		return at(r.JSON, "extra_body", "google", "thinking_config", "include_thoughts") == true
	}
	return r.Provider == models.OpenRouter && at(r.JSON, "reasoning", "exclude") != true
}
