package netguard

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"holdco/policy"
)

type jsonObject = map[string]any

// errorReply is an HTTP error that netguard itself sends. Its text is safe for the guest to read; the full cause goes to the
// record.
type errorReply struct {
	status int
	text   string
}

func (l *Link) refusal(dest destination, d policy.Decision) *errorReply {
	text := fmt.Sprintf("Holdco refused this request to %s, port %d: %s", dest.host, dest.port, d.Reason)
	if d.Rule != "" {
		text += fmt.Sprintf(" (rule: %s; layer: %s)", d.Rule, d.Layer)
	}
	text += "."
	switch {
	case d.Action == policy.Ask && l.hooks.Ask != nil:
		text += " Access has been asked for; try again once it is granted."
	case d.Layer != policy.BuiltinLayer:
		text += " " + l.rules.Load().howToAsk
	}
	statuses := map[string]int{"malformed": http.StatusBadRequest, "size": http.StatusRequestEntityTooLarge}
	if status, ok := statuses[d.Rule]; ok && d.Layer == policy.BuiltinLayer {
		return &errorReply{status, text}
	}
	return &errorReply{http.StatusForbidden, text}
}

func unreachableReply(dest destination, err error) *errorReply {
	why := "the connection failed"
	switch _, unverified := errors.AsType[*tls.CertificateVerificationError](err); {
	case unverified:
		why = "its certificate can't be verified"
	case notFound(err):
		why = "the name doesn't resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		why = "it refused the connection"
	case errors.Is(err, context.DeadlineExceeded):
		why = "it didn't answer in time"
	case errors.Is(err, errEncoding):
		why = "its reply is in an encoding that can't be read"
	}
	return &errorReply{http.StatusBadGateway, fmt.Sprintf("Holdco allows %s, port %d, but got no reply: %s.", dest.host, dest.port, why)}
}

// write sends the error in a form that r's client will display: a gRPC status, a model API's JSON error, or plain text.
func (n *errorReply) write(w http.ResponseWriter, r *http.Request) {
	h, kind := w.Header(), r.Header.Get("Content-Type")
	h.Set("Proxy-Status", "holdco")
	h.Set("Cache-Control", "no-store")
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		h.Set("Connection", "close") // the body may be unread
	}
	passing := n.status == http.StatusTooManyRequests || n.status >= http.StatusInternalServerError
	if !passing {
		h.Set("X-Should-Retry", "false")
	}
	switch {
	case strings.HasPrefix(kind, "application/grpc"):
		const permissionDenied, unavailable = "7", "14"
		h.Set("Content-Type", kind)
		h.Set("Grpc-Message", url.PathEscape(n.text))
		h.Set("Grpc-Status", permissionDenied)
		if passing {
			h.Set("Grpc-Status", unavailable)
		}
		w.WriteHeader(http.StatusOK)
	case strings.HasPrefix(kind, "application/json"):
		// Anthropic's and OpenAI's clients both find the message in this shape.
		h.Set("Content-Type", "application/json")
		w.WriteHeader(n.status)
		_ = json.NewEncoder(w).Encode(jsonObject{"type": "error", "error": n.object()})
	default:
		http.Error(w, n.text, n.status)
	}
}

var errorTypes = map[int]string{
	http.StatusBadRequest: "invalid_request_error", http.StatusRequestEntityTooLarge: "invalid_request_error",
	http.StatusPaymentRequired: "billing_error", http.StatusForbidden: "permission_error", http.StatusTooManyRequests: "rate_limit_error",
}

// object returns the error as the JSON object that model APIs use.
func (n *errorReply) object() jsonObject {
	return jsonObject{"type": cmp.Or(errorTypes[n.status], "api_error"), "message": n.text}
}
