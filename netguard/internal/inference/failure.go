package inference

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
)

// The kinds of a provider's failure. A request that is at fault in another way, as by being too long, has none.
const (
	Outage   = "outage"
	Blocked  = "blocked"
	BadKey   = "bad_key"
	NoCredit = "no_credit"
	Refusal  = "refusal"
	// ShortContext is that of a whole reply, to a prompt that the server cut.
	ShortContext = "short_context"
)

// errorCodes holds the types and codes of error that decide the kind, whatever their status.
var errorCodes = map[string]string{
	"billing_error": NoCredit, "enforced_spend_limit_reached": NoCredit, // Anthropic
	"insufficient_quota": NoCredit, "billing_hard_limit_reached": NoCredit, "invalid_api_key": BadKey, // OpenAI
	"budget_exceeded":             NoCredit, // LiteLLM
	"openrouter_guardrail_budget": NoCredit, "openrouter_workspace_budget": NoCredit, "openrouter_key_limit": NoCredit,
	"content_filter": Blocked, "content_policy_violation": Blocked, "bio_policy": Blocked, "misalignment_policy_violation": Blocked,
}

// Providers send these with the status and type of any bad request, and gateways pass on the words without the
// codes. So only the words tell them apart.
var (
	creditWords = lazyre.New(`(?i)credit balance is too low|key limit exceeded|reached your (specified )?(workspace )?api usage limits|` +
		`budget has been exceeded|exceededbudget|insufficient_quota`)
	keyWords   = lazyre.New(`(?i)token has been revoked|organization has been disabled|api key (not valid|expired)|pass a valid api key`)
	blockWords = lazyre.New(`(?i)blocked by content filtering policy|violat\w+ (of )?(our|the|anthropic's) usage polic|input was flagged`)
	// llama.cpp answers 500 where the fault is the request's or the model's.
	illFormedWords = lazyre.New(`(?i)failed to parse (input|tool call|messages)|does not match the expected|invalid diff`)
)

// errorStatuses gives the status that a type or code of error has outside a stream.
var errorStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest, "authentication_error": http.StatusUnauthorized, "billing_error": http.StatusPaymentRequired,
	"permission_error": http.StatusForbidden, "not_found_error": http.StatusNotFound, "request_too_large": http.StatusRequestEntityTooLarge,
	"rate_limit_error": http.StatusTooManyRequests, "api_error": http.StatusInternalServerError, "overloaded_error": 529,
	"invalid_prompt": http.StatusBadRequest, "context_length_exceeded": http.StatusBadRequest, "invalid_image": http.StatusBadRequest,
	"rate_limit_exceeded": http.StatusTooManyRequests, "server_error": http.StatusInternalServerError,
	"server_is_overloaded": http.StatusServiceUnavailable, "slow_down": http.StatusServiceUnavailable,
}

// errorIn returns the error that a body or an event holds, if any. Most put it under `error`; vLLM, llama.cpp and
// a Responses stream may send it bare.
func errorIn(o any) any {
	if fault := at(o, "error"); fault != nil {
		return fault
	}
	if text(o, "type") == "error" || text(o, "object") == "error" || text(o, "message") != "" && count(o, "code") >= http.StatusBadRequest {
		return o
	}
	return nil
}

// noteFault keeps an error's words. OpenRouter's own say only that a provider failed, and give the cause apart.
func (r *Reply) noteFault(fault any) {
	r.fault, r.Failure = fault, cmp.Or(text(fault, "message"), text(fault), compact(fault))
	if raw := at(fault, "metadata", "raw"); raw != nil {
		if name := text(fault, "metadata", "provider_name"); name != "" {
			r.Failure += " (" + name + ")"
		}
		r.Failure += ": " + cmp.Or(text(raw), compact(raw))
	}
}

// Status returns the status of a reply that came with this one. An error that comes after a 200 holds its own.
func (r *Reply) Status(sent int) int {
	if sent >= http.StatusMultipleChoices {
		return sent
	}
	code := int(count(r.fault, "code"))
	if code == 0 {
		code, _ = strconv.Atoi(text(r.fault, "code")) // LiteLLM quotes it.
	}
	if code >= http.StatusBadRequest && code < 600 {
		return code
	}
	return cmp.Or(errorStatuses[text(r.fault, "code")], errorStatuses[text(r.fault, "type")], sent)
}

// Kind tells how a reply with this Status failed, or returns "". A status of 0 means that none came. cut says that
// it broke off at the provider's end, and wait that it came with a Retry-After.
func (r *Reply) Kind(status int, cut, wait bool) string {
	if status < http.StatusMultipleChoices && r.fault == nil {
		switch {
		case r.Stop == "refusal" || strings.HasPrefix(r.Stop, "content_filter") || r.refused:
			return Refusal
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
		return Outage
	case kind != "":
		return kind
	case status == http.StatusPaymentRequired || r.failureMatches(creditWords):
		return NoCredit
	case status == http.StatusUnauthorized || r.failureMatches(keyWords):
		return BadKey
	case status == http.StatusForbidden || status == http.StatusUnavailableForLegalReasons || r.failureMatches(blockWords):
		return Blocked
	case r.IllFormed(status) || status == http.StatusInternalServerError && models.SaysTooLong(r.Failure):
		return ""
	case status < http.StatusMultipleChoices || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError:
		return Outage
	}
	return ""
}

// IllFormed reports whether the server failed because it could not parse what its model said.
func (r *Reply) IllFormed(status int) bool {
	return (status == http.StatusInternalServerError || status == http.StatusOK) && illFormedWords.MatchString(r.Failure)
}

// failureMatches reports whether an error has such words, and they are the provider's own. A message may quote the
// request, with which a guest could make its firm seem to be out of credit.
func (r *Reply) failureMatches(pattern lazyre.Regexp) bool {
	words := strings.ToLower(pattern().FindString(r.Failure))
	if words == "" {
		return false
	}
	request, _ := parseObject(r.request.Body) // It was read before.
	return !strings.Contains(strings.ToLower(compact(request)), words)
}
