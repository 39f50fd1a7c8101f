package inference

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
)

// errorCodes maps a provider's error type or code to a kind of failure. These codes are trusted over the HTTP status.
var errorCodes = map[string]string{
	"billing_error": models.NoCredit, "enforced_spend_limit_reached": models.NoCredit, // Anthropic
	"insufficient_quota": models.NoCredit, "billing_hard_limit_reached": models.NoCredit, "invalid_api_key": models.BadKey, // OpenAI
	"budget_exceeded":             models.NoCredit, // LiteLLM
	"openrouter_guardrail_budget": models.NoCredit, "openrouter_workspace_budget": models.NoCredit, "openrouter_key_limit": models.NoCredit,
	"content_filter": models.Blocked, "content_policy_violation": models.Blocked, "bio_policy": models.Blocked,
	"misalignment_policy_violation": models.Blocked,
}

// These errors can be recognized only by their messages: providers send them with the status and type of any bad request, and
// gateways pass on the message without the code.
var (
	creditWords = lazyre.New(`(?i)credit balance is too low|key limit exceeded|reached your (specified )?(workspace )?api usage limits|` +
		`budget has been exceeded|exceededbudget|insufficient_quota`)
	keyWords   = lazyre.New(`(?i)token has been revoked|organization has been disabled|api key (not valid|expired)|pass a valid api key`)
	blockWords = lazyre.New(`(?i)blocked by content filtering policy|violat\w+ (of )?(our|the|anthropic's) usage polic|input was flagged`)
	// llama.cpp answers 500 with these messages when it can't parse the request or the model's output.
	illFormedWords = lazyre.New(`(?i)failed to parse (input|tool call|messages)|does not match the expected|invalid diff`)
)

// errorStatuses maps an error's type or code to the HTTP status that the error would have outside a stream.
var errorStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest, "authentication_error": http.StatusUnauthorized, "billing_error": http.StatusPaymentRequired,
	"permission_error": http.StatusForbidden, "not_found_error": http.StatusNotFound, "request_too_large": http.StatusRequestEntityTooLarge,
	"rate_limit_error": http.StatusTooManyRequests, "api_error": http.StatusInternalServerError, "overloaded_error": 529,
	"invalid_prompt": http.StatusBadRequest, "context_length_exceeded": http.StatusBadRequest, "invalid_image": http.StatusBadRequest,
	"rate_limit_exceeded": http.StatusTooManyRequests, "server_error": http.StatusInternalServerError,
	"server_is_overloaded": http.StatusServiceUnavailable, "slow_down": http.StatusServiceUnavailable,
}

// errorIn returns the error in a body or an event, or nil. Most servers put it under the key "error"; vLLM, llama.cpp and a
// Responses stream may send it at the top level.
func errorIn(o any) any {
	if fault := at(o, "error"); fault != nil {
		return fault
	}
	if text(o, "type") == "error" || text(o, "object") == "error" || text(o, "message") != "" && count(o, "code") >= http.StatusBadRequest {
		return o
	}
	return nil
}

// noteFault stores an error and its message. OpenRouter's message says only that a provider failed, so the cause is added from
// its metadata.
func (r *Reply) noteFault(fault any) {
	r.fault, r.Failure = fault, cmp.Or(text(fault, "message"), text(fault), compact(fault))
	if raw := at(fault, "metadata", "raw"); raw != nil {
		if name := text(fault, "metadata", "provider_name"); name != "" {
			r.Failure += " (" + name + ")"
		}
		r.Failure += ": " + cmp.Or(text(raw), compact(raw))
	}
}

// Status returns the HTTP status that best describes the reply, given the status that the provider sent. The two differ only if a
// successful reply holds an error: then the result is the status that the error stands for.
func (r *Reply) Status(sent int) int {
	if sent >= http.StatusMultipleChoices {
		return sent
	}
	code := int(count(r.fault, "code"))
	if code == 0 {
		code, _ = strconv.Atoi(text(r.fault, "code")) // LiteLLM sends the code as a string.
	}
	if code >= http.StatusBadRequest && code < 600 {
		return code
	}
	return cmp.Or(errorStatuses[text(r.fault, "code")], errorStatuses[text(r.fault, "type")], sent)
}

// Kind returns the reply's kind of failure, or "". status is from Status, or 0 if no reply came. cut says that the provider broke
// the reply off, and wait says that the reply had a Retry-After header.
func (r *Reply) Kind(status int, cut, wait bool) string {
	if status < http.StatusMultipleChoices && r.fault == nil {
		switch {
		case r.Stop == "refusal" || strings.HasPrefix(r.Stop, "content_filter") || r.refused:
			return models.Refusal
		case !cut && r.Stop != "error":
			return ""
		}
	}
	kind := cmp.Or(errorCodes[text(r.fault, "details", "error_code")], errorCodes[text(r.fault, "metadata", "limit_source")],
		errorCodes[text(r.fault, "code")], errorCodes[text(r.fault, "type")])
	inFlightBudget := text(r.fault, "metadata", "limit_source") == "openrouter_in_flight_budget" ||
		text(r.fault, "metadata", "reason") == "in_flight_budget_exhausted"
	switch {
	case status == http.StatusPaymentRequired && (wait || inFlightBudget):
		return models.Outage
	case kind != "":
		return kind
	case status == http.StatusPaymentRequired || r.failureMatches(creditWords):
		return models.NoCredit
	case status == http.StatusUnauthorized || r.failureMatches(keyWords):
		return models.BadKey
	case status == http.StatusForbidden || status == http.StatusUnavailableForLegalReasons || r.failureMatches(blockWords):
		return models.Blocked
	case r.IllFormed(status) || status == http.StatusInternalServerError && models.SaysTooLong(r.Failure):
		return ""
	case status < http.StatusMultipleChoices || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError:
		return models.Outage
	}
	return ""
}

// IllFormed reports whether the server failed because it could not parse its own model's output.
func (r *Reply) IllFormed(status int) bool {
	return (status == http.StatusInternalServerError || status == http.StatusOK) && illFormedWords.MatchString(r.Failure)
}

// failureMatches reports whether the error message matches pattern with text that is not in the request. Error messages may quote
// the request, so a guest could otherwise make its firm seem to be out of credit.
func (r *Reply) failureMatches(pattern lazyre.Regexp) bool {
	words := strings.ToLower(pattern().FindString(r.Failure))
	if words == "" {
		return false
	}
	request, _ := parseObject(r.request.Body) // This can't fail, since ParseRequest parsed the same body.
	return !strings.Contains(strings.ToLower(compact(request)), words)
}
