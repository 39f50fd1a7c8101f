package standin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"holdco/internal/models"
	"holdco/internal/replies"
)

const (
	usualThinking = 12
	// ThinkingText starts the text of all thinking that is shown.
	ThinkingText = "The stand-in thinks."
)

// buildReply turns the Answerer's reply into the provider's reply, and bills it.
func (s *Server) buildReply(e *Exchange, id string) replies.Reply {
	r := e.Request
	s.mu.Lock()
	defer s.mu.Unlock()
	usage, forAnHour := s.useCache(r)
	out := r.withinLimit(e.Reply, usage)
	out.ID, out.Model = id, r.Model
	e.Usage, e.Cost = out.Usage, r.cost(out.Usage, forAnHour)
	if out.Usage.Thinking > 0 {
		r.addThinking(&out)
	}
	r.addOwnFields(&out, e.Cost, forAnHour)
	if r.Protocol == models.Responses && out.Signature != "" {
		for _, item := range replies.Protocols[r.Protocol].Whole(out)["output"].([]object)[1:] {
			s.reasoningOf[text(item["id"])] = "rs_" + id
		}
	}
	return out
}

// withinLimit counts a reply's output, and cuts it where it reaches the request's limit.
func (r *Request) withinLimit(said Reply, u replies.Usage) replies.Reply {
	out := replies.Reply{Stop: said.Stop, Usage: u}
	limit := min(cmp.Or(r.maxOutput(), r.model.Output), r.model.Output)
	take := func(tokens int) int {
		if room := limit - out.Usage.Output; tokens > room {
			tokens, out.Stop = room, replies.OutOfTokens
		}
		out.Usage.Output += tokens
		return tokens
	}
	write := func(s string) string {
		room := take((len(s)+bytesPerToken-1)/bytesPerToken) * bytesPerToken
		return strings.ToValidUTF8(s[:min(len(s), room)], "")
	}
	if r.thinks() {
		out.Usage.Thinking = take(cmp.Or(said.Thinking, usualThinking))
	}
	out.Text = write(said.Text)
	for _, call := range said.Calls {
		if take(1) == 1 {
			call.Arguments = write(cmp.Or(call.Arguments, "{}"))
			out.Calls = append(out.Calls, call)
		}
	}
	return out
}

// addThinking adds the model's thinking and its signature to a reply, in the fields that the request's provider uses for them.
func (r *Request) addThinking(out *replies.Reply) {
	signature := signedThinking{Maker: r.model.Maker, Model: r.Model, ID: out.ID, Tokens: out.Usage.Thinking, Prefix: r.prefix, After: r.lastSignature}.signature()
	shown := ""
	if r.showsThinking() {
		shown = ThinkingText + strings.Repeat(" Hm.", max(0, out.Usage.Thinking-len(ThinkingText)/bytesPerToken))
	}
	switch {
	case r.Protocol != models.Chat:
		out.Thinking, out.Signature = shown, signature
	case r.Provider == models.Local:
		out.MessageExtra = object{"reasoning_content": shown}
	case r.Provider == models.OpenRouter:
		detail := object{"type": "reasoning.text", "text": shown, "format": "unknown", "index": 0}
		if r.model.Maker == models.Anthropic {
			detail["signature"], detail["format"] = signature, "anthropic-claude-v1"
		}
		out.MessageExtra = object{"reasoning": shown, "reasoning_details": []object{detail}}
	case r.Provider == models.Gemini:
		if shown != "" {
			out.Text = "<thought>" + shown + "</thought>" + out.Text
		}
		if len(out.Calls) > 0 {
			out.Calls[0].Extra = object{"extra_content": object{"google": object{"thought_signature": signature}}}
		}
	}
}

// addOwnFields adds the fields that a provider sends beyond those of the protocol.
func (r *Request) addOwnFields(out *replies.Reply, cost float64, forAnHour int) {
	switch u := out.Usage; r.Provider {
	case models.Anthropic:
		out.UsageExtra = object{"service_tier": "standard", "speed": cmp.Or(r.tier(), "standard"),
			"cache_creation": object{"ephemeral_5m_input_tokens": u.CacheWrite - forAnHour, "ephemeral_1h_input_tokens": forAnHour}}
		if r.hasBeta(bindingBeta) {
			dropped := []object{}
			for _, path := range r.Dropped {
				dropped = append(dropped, object{"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"})
			}
			out.Extra = object{"input_transformations": dropped}
		}
	case models.OpenAI:
		tier := cmp.Or(r.tier(), "default")
		if tier == "fast" {
			tier = "priority"
		}
		out.Extra = object{"service_tier": tier}
	case models.OpenRouter:
		out.UsageExtra = object{"cost": cost}
	case models.Gemini:
		// Gemini bills thinking as output, and shows it only in the total.
		out.UsageExtra = object{"completion_tokens": u.Output - u.Thinking, "completion_tokens_details": nil}
	}
}

func (r *Request) sendReply(w http.ResponseWriter, out replies.Reply, breakOff bool) {
	protocol := replies.Protocols[r.Protocol]
	if r.JSON["stream"] != true {
		body, _ := json.Marshal(protocol.Whole(out)) // Marshal cannot fail for these plain values.
		if breakOff {
			body = body[:len(body)/2]
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // A client that has hung up needs no answer.
		return
	}
	events := protocol.Events(out)
	if r.Protocol == models.Chat && r.Provider != models.OpenRouter && at(r.JSON, "stream_options", "include_usage") != true {
		events = slices.DeleteFunc(events, func(event object) bool { return event["usage"] != nil })
	}
	if breakOff {
		events = events[:len(events)/2]
	}
	replies.Stream(w, events)
}
