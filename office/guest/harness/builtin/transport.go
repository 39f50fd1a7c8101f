package builtin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"holdco/office/internal/prompt"
)

const (
	maxReplyBytes = 32 << 20
	maxExcerpt    = 1000
)

// httpError is an error response from a model's server. It keeps the whole body, since a server that speaks another maker's
// protocol seldom follows that maker's format for errors.
type httpError struct {
	status int
	body   string
}

func (e *httpError) Error() string {
	return fmt.Sprintf("the model's API answered HTTP %d: %s", e.status, prompt.Clip(prompt.Line(e.body), maxExcerpt))
}

// isAboutRequest reports whether a changed request might succeed. Gateways pass on some such errors with the status 500.
func (e *httpError) isAboutRequest() bool {
	switch e.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return false
}

// transport is the HTTP client that the SDKs are given. It sets no time limit, because netguard gives up on a silent provider.
type transport struct {
	client *http.Client
	// asEvents turns the reply of a server that doesn't stream into the events of one that does. The body is on one line.
	asEvents func(body string) string
}

func (t transport) Do(request *http.Request) (*http.Response, error) {
	response, err := t.client.Do(request)
	if err != nil || response.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCutOff, err)
	}
	var line bytes.Buffer
	var failure struct{ Error any }
	if response.StatusCode != http.StatusOK || json.Compact(&line, body) != nil || json.Unmarshal(body, &failure) != nil || failure.Error != nil {
		return nil, &httpError{response.StatusCode, string(body)}
	}
	response.Body = io.NopCloser(strings.NewReader(t.asEvents(line.String())))
	return response, nil
}
