package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"holdco/internal/models"
	"holdco/internal/replies"
)

// Rule names a kind of mistake for which providers reject a request.
type Rule string

const (
	RuleKey              Rule = "wrong key"
	RuleModel            Rule = "unknown model"
	RuleSize             Rule = "too many bytes"
	RuleShape            Rule = "ill-formed request"
	RuleUnknownParameter Rule = "unknown parameter"
	RuleParameter        Rule = "parameter that the model doesn't take"
	RuleEmpty            Rule = "empty content"
	RuleArguments        Rule = "invalid tool arguments"
	RulePairing          Rule = "call without result, or result without call"
	RuleSignature        Rule = "thinking that is forged, missing or apart from its reply"
	RuleStaleThinking    Rule = "thinking after a changed prefix"
	RuleContext          Rule = "prompt past the context"
)

// Refusal is the error with which a provider rejects a request that breaks a rule.
type Refusal struct {
	Rule    Rule
	Status  int
	Message string
	// Param and Code are fields of OpenAI's errors.
	Param, Code string
	// upstream is true if the error comes from the model's maker. OpenRouter wraps such errors differently from its own.
	upstream bool
}

func refuse(rule Rule, format string, args ...any) *Refusal {
	return &Refusal{Rule: rule, Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func (f *Refusal) about(param, code string) *Refusal {
	f.Param, f.Code = param, code
	return f
}

func (r *Request) checkKey(keys []string) *Refusal {
	bearer, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if r.Provider == models.Local || isBearer && slices.Contains(keys, bearer) ||
		r.Protocol == models.Messages && slices.Contains(keys, r.Header.Get("X-Api-Key")) {
		return nil
	}
	if r.Provider == models.Gemini {
		return refuse(RuleKey, "API key not valid. Please pass a valid API key.")
	}
	return &Refusal{Rule: RuleKey, Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: map[string]string{
		models.Anthropic: "invalid x-api-key", models.OpenAI: "Incorrect API key provided.", models.OpenRouter: "User not found."}[r.Provider]}
}

var googleStatuses = map[int]string{400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}

// errorBody returns an error in the provider's format. That is an object, except that Gemini wraps it in a list.
func (r *Request) errorBody(f *Refusal) any {
	body := replies.Protocols[r.Protocol].Failure(f.Status, f.Message)
	switch {
	case r.Provider == models.Gemini:
		return []object{{"error": object{"code": f.Status, "message": f.Message, "status": cmp.Or(googleStatuses[f.Status], "INTERNAL")}}}
	case r.Provider == models.OpenRouter && f.upstream:
		raw, _ := json.Marshal(body) // Marshal cannot fail for these plain values.
		return object{"error": object{"code": f.Status, "message": "Provider returned error", "metadata": object{"raw": string(raw), "provider_name": r.model.Maker}}}
	case r.Provider == models.OpenRouter:
		return object{"error": object{"code": f.Status, "message": f.Message}}
	case r.Protocol == models.Messages:
	case r.Provider == models.Local:
		return object{"error": object{"code": f.Status, "message": f.Message, "param": nil, "type": strings.ReplaceAll(http.StatusText(f.Status), " ", "") + "Error"}}
	case f.Code != "" || f.Param != "":
		maps.Copy(body["error"].(object), object{"param": f.Param, "code": f.Code})
	}
	return body
}

func (r *Request) sendFault(w http.ResponseWriter, id string, f *Fault) {
	body := r.errorBody(&Refusal{Status: f.Status, Message: f.Message})
	if f.Body != "" {
		body = json.RawMessage(f.Body)
	}
	switch {
	case !f.Late:
		replies.Send(w, f.Status, body)
	case r.JSON["stream"] != true:
		replies.Send(w, http.StatusOK, body)
	default:
		start := replies.Protocols[r.Protocol].Events(replies.Reply{ID: id, Model: r.Model})[0]
		replies.Stream(w, []object{start, r.errorEvent(start, body, f)})
	}
}

// errorEvent returns the event that reports an error after a stream has begun.
func (r *Request) errorEvent(start object, body any, f *Fault) (event object) {
	encoded, _ := json.Marshal(body)                                        // Marshal cannot fail for these plain values.
	_ = json.Unmarshal([]byte(strings.Trim(string(encoded), "[]")), &event) // Gemini wraps its error in a list.
	if r.Protocol == models.Messages {
		event["type"] = "error"
	}
	if r.Protocol != models.Responses {
		return event
	}
	failed, code := maps.Clone(start["response"].(object)), "server_error"
	if f.Status == http.StatusTooManyRequests {
		code = "rate_limit_exceeded"
	}
	failed["status"], failed["error"] = "failed", object{"code": cmp.Or(text(at(event, "error", "code")), code), "message": at(event, "error", "message")}
	return object{"type": "response.failed", "sequence_number": 1, "response": failed}
}
