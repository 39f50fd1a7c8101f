package inference

import (
	"cmp"
	"net/http"
	"strings"

	"holdco/internal/lazyre"
)

// The kinds of a provider's failure. A request that is at fault in another way, as by being too long, has none.
const (
	Outage   = "outage"
	Blocked  = "blocked"
	BadKey   = "bad_key"
	NoCredit = "no_credit"
	Refusal  = "refusal"
)

// errorCodes holds the types and codes of error that decide the kind, whatever their status.
var errorCodes = map[string]string{
	"billing_error": NoCredit, "insufficient_quota": NoCredit, "invalid_api_key": BadKey,
	"content_filter": Blocked, "content_policy_violation": Blocked,
}

// Providers send these with the status and type of any bad request, so only their words tell them apart.
var (
	creditWords = lazyre.New(`(?i)credit balance is too low|key limit exceeded|reached your specified (workspace )?api usage limits`)
	keyWords    = lazyre.New(`(?i)token has been revoked|organization has been disabled`)
	blockWords  = lazyre.New(`(?i)blocked by content filtering policy|violat\w+ (of )?(our|the|anthropic's) usage polic|input was flagged`)
)

// errorStatuses gives the status that Anthropic's types of error have outside a stream.
var errorStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest, "authentication_error": http.StatusUnauthorized, "billing_error": http.StatusPaymentRequired,
	"permission_error": http.StatusForbidden, "not_found_error": http.StatusNotFound, "request_too_large": http.StatusRequestEntityTooLarge,
}

// Kind tells how a reply that came with this status failed, or returns "". cut says that it broke off
// at the provider's end. A status of 0 means that none came.
func (r *Reply) Kind(status int, cut bool) string {
	if status < http.StatusMultipleChoices {
		switch {
		case r.fault == nil && (r.Stop == "refusal" || r.Stop == "content_filter" || r.refused):
			return Refusal
		case r.fault == nil && !cut && r.Stop != "error":
			return ""
		}
		// The error came after the status, and holds its own.
		if status = int(count(r.fault, "code")); status < http.StatusBadRequest {
			status = errorStatuses[text(r.fault, "type")]
		}
	}
	switch kind := cmp.Or(errorCodes[text(r.fault, "code")], errorCodes[text(r.fault, "type")]); {
	case kind != "":
		return kind
	case status == http.StatusPaymentRequired || r.says(creditWords):
		return NoCredit
	case status == http.StatusUnauthorized || r.says(keyWords):
		return BadKey
	case status == http.StatusForbidden || status == http.StatusUnavailableForLegalReasons || r.says(blockWords):
		return Blocked
	case status == 0 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return Outage
	}
	return ""
}

// says reports whether an error has such words, and they are the provider's own. A message may quote the
// request, with which a guest could make its firm seem to be out of credit.
func (r *Reply) says(pattern lazyre.Regexp) bool {
	words := strings.ToLower(pattern().FindString(r.Failure))
	if words == "" {
		return false
	}
	request, _ := parseObject(r.request.Body) // It was read before.
	return !strings.Contains(strings.ToLower(compact(request)), words)
}
