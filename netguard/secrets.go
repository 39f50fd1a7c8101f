package netguard

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"holdco/netguard/internal/scrub"
	"holdco/policy"
)

type boundSecret struct {
	Secret
	hosts []endpoint
}

func (r *ruleset) secretsFor(dest destination) (bound []boundSecret) {
	for _, s := range r.secrets {
		if covers(s.hosts, dest.host, dest.port) {
			bound = append(bound, s)
		}
	}
	return bound
}

// echoedHeaders are the prefixes of header names whose values servers reflect, store or show to others. A placeholder in such a
// header is not replaced, since the real secret could leak that way, and no API expects a key there.
var echoedHeaders = []string{
	"Accept", "Access-Control-", "Baggage", "Connection", "Content-", "From", "Idempotency-", "If-", "Origin", "Range", "Referer",
	"Sec-Websocket-Key", "Trace", "User-Agent", "Via", "X-Amz-Meta-", "X-Correlation-", "X-Forwarded-", "X-Goog-Meta-", "X-Request-", "X-Title",
}

// rewriteCredentials applies change to each header value that could be a credential. A Basic authentication value is decoded first
// and encoded again afterwards. The new base64 texts are returned, so that the caller can scrub them from the reply.
func rewriteCredentials(h http.Header, change func(string) string) (encoded []string) {
	for name, values := range h {
		if slices.ContainsFunc(echoedHeaders, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		for i, value := range values {
			scheme, rest, _ := strings.Cut(value, " ")
			plain, err := base64.RawStdEncoding.DecodeString(strings.Trim(rest, " ="))
			if !strings.EqualFold(scheme, "Basic") || err != nil {
				plain = nil
			}
			if changed := change(string(plain)); changed != string(plain) {
				encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(changed)))
				values[i] = scheme + " " + encoded[len(encoded)-1]
			} else if changed := change(value); changed != value {
				values[i] = changed
			}
		}
	}
	return encoded
}

// placeholdersIn returns the placeholders that h carries as credentials.
func (r *ruleset) placeholdersIn(h http.Header) (found []string) {
	if len(r.secrets) == 0 {
		return nil
	}
	rewriteCredentials(h, func(text string) string {
		rest := text
		for _, s := range r.secrets {
			if strings.Contains(rest, s.Placeholder) && !slices.Contains(found, s.Placeholder) {
				found = append(found, s.Placeholder)
			}
			rest = strings.ReplaceAll(rest, s.Placeholder, "\n")
		}
		return text
	})
	return found
}

// checkSecrets refuses a request that uses a placeholder whose secret may not go to dest, over this protocol or with these methods.
func (r *ruleset) checkSecrets(used []string, dest destination, secure bool, methods []string) (d policy.Decision, refused bool) {
	for _, placeholder := range used {
		matches := func(s boundSecret) bool { return s.Placeholder == placeholder }
		i := slices.IndexFunc(r.secrets, matches)
		switch {
		case i < 0 || len(r.secrets[i].hosts) == 0:
			return policy.Refuse("secret-host", "the request uses a secret that has been withdrawn"), true
		case !slices.ContainsFunc(r.secretsFor(dest), matches):
			return policy.Refuse("secret-host", "the secret %s is not for %s", r.secrets[i].Name, dest.host), true
		case !secure:
			return policy.Refuse("secret-tls", "the secret %s is sent only over TLS; use https", r.secrets[i].Name), true
		case slices.Contains(methods, http.MethodTrace):
			return policy.Refuse("secret-echo", "TRACE would send the secret %s back", r.secrets[i].Name), true
		}
	}
	return d, false
}

// insertSecrets replaces the used placeholders in h with their secrets; checkSecrets must have allowed them. It returns the names
// of those secrets, and the encodings of all of dest's secrets, which must be scrubbed from the reply.
func (r *ruleset) insertSecrets(h http.Header, used []string, dest destination) (names, spellings []string) {
	var pairs []string
	for _, s := range r.secretsFor(dest) {
		if slices.Contains(used, s.Placeholder) {
			pairs, names = append(pairs, s.Placeholder, s.Value), append(names, s.Name)
		}
		spellings = append(spellings, s.Value, url.QueryEscape(s.Value), strings.ReplaceAll(s.Value, "/", `\/`),
			base64.RawStdEncoding.EncodeToString([]byte(s.Value)))
	}
	if len(pairs) > 0 {
		spellings = append(spellings, rewriteCredentials(h, strings.NewReplacer(pairs...).Replace)...)
	}
	slices.Sort(spellings)
	return names, slices.Compact(spellings)
}

func scrubHeader(h http.Header, spellings []string) {
	for _, values := range h {
		for i, value := range values {
			values[i] = scrub.String(value, spellings)
		}
	}
}

// scrubError overwrites secrets in an error, which may quote what a server sent.
func (x *exchange) scrubError(err error) error {
	return errors.New(scrub.String(err.Error(), x.secretSpellings))
}
