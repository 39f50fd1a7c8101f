package builtin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

type object = map[string]any

// protocol is a client for one of models.Protocols.
type protocol interface {
	// send asks the model for its reply to steps, and returns a step with Reply, cut and tokens set. tokens is valid even with an error.
	// If the SDK has replaced a call's unparsable arguments, so that Reply hides the fault, send marks it as garbled in Calls.
	send(ctx context.Context, m *model, steps []step) (step, error)
	// read fills in a step's text and its calls' ids, names and arguments from its Reply.
	read(s *step) error
	// write builds the value for a step's Reply from the step's text and calls. The value has none of the model's reasoning.
	write(s step) any
}

var protocols = map[string]protocol{models.Messages: messages{}, models.Chat: chat{}, models.Responses: responsesAPI{}}

var (
	errRefused = errors.New("the model refused to go on")
	errTooLong = errors.New("the conversation is too long for the model, whose context_window the firm file can give")
	errCutOff  = errors.New("the model's reply broke off before its end")
)

// model is a worker's model for the length of one turn.
type model struct {
	protocol protocol
	turn     harnessrpc.Turn
	offered  []toolrpc.Tool
	client   *http.Client
	// learned points to the conversation's Learned field, so that the limits are saved with the conversation.
	learned *serverLimits
	used    harnessrpc.Tokens
}

func (w worker) model(t harnessrpc.Turn, offered []toolrpc.Tool) (*model, error) {
	m := &model{protocol: protocols[t.API], turn: t, offered: offered, client: w.Client}
	switch {
	case m.protocol == nil:
		return nil, yamlfile.OneOf("api", t.API, models.ProtocolNames()...)
	case t.Prompt == "" || t.Model == "" || t.BaseURL == "":
		return nil, errors.New("a turn needs a prompt, a model and a base_url")
	case harness.Key(m.turn) == "":
		return nil, fmt.Errorf("the variable %q holds no key; store one for the model's host with `holdco secret set`", t.KeyEnv)
	}
	return m, nil
}

// prefixDigest hashes the server's URL, the model's name, the system prompt and the tools. If any of these changes, the
// provider rejects the signed reasoning in earlier replies.
func (m *model) prefixDigest() string {
	text, _ := json.Marshal([]any{m.turn.BaseURL, m.turn.Model, m.turn.System, m.offered}) // Values that came from JSON always encode.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// ask sends the conversation, followed by the steps in more, and returns the model's reply. If the server rejects something that the
// harness can do without, ask tries again without it. A rejected request costs nothing.
func (m *model) ask(ctx context.Context, conv *conversation, more ...step) (step, error) {
	for {
		reply, err := m.protocol.send(ctx, m, slices.Concat(conv.Steps, more))
		m.used.Add(reply.tokens)
		if err == nil {
			return reply, m.makeReplayable(&reply, conv.Steps)
		}
		rejection, isHTTP := errors.AsType[*httpError](err)
		switch {
		case !isHTTP || !slices.Contains(rejections, rejection.status):
			return step{}, err
		case m.learnFrom(rejection.body):
		case models.SaysStaleReasoning(rejection.body) && conv.dropReasoning(m):
		case rejection.status == http.StatusRequestEntityTooLarge || models.SaysTooLong(rejection.body):
			return step{}, fmt.Errorf("%w: %w", errTooLong, err)
		default:
			return step{}, err
		}
	}
}

// notInName matches the characters that providers reject in a call's id or a tool's name.
var notInName = lazyre.New(`[^A-Za-z0-9_-]`)

const maxName = 64

func validName(name string) string {
	name = notInName().ReplaceAllString(name, "_")
	return cmp.Or(name[:min(len(name), maxName)], "unnamed")
}

// makeReplayable parses a new reply, and repairs it so that the provider will accept it as history in later requests. An empty
// reply is dropped. A reply is rewritten if it was cut off, or if a call has a missing or repeated id, an invalid name, or
// arguments that are not an object.
func (m *model) makeReplayable(reply *step, earlier []step) error {
	if err := m.protocol.read(reply); err != nil {
		return fmt.Errorf("the model's API answered with something that is no reply: %w", err)
	}
	if reply.text == "" && len(reply.Calls) == 0 {
		reply.Reply = nil
		return nil
	}
	taken := map[string]bool{"": true}
	for _, s := range earlier {
		for _, c := range s.Calls {
			taken[c.ID] = true
		}
	}
	rewrite := reply.cut
	for i := range reply.Calls {
		c := &reply.Calls[i]
		rewrite = rewrite || taken[c.ID] || c.Name != validName(c.Name) || !harness.IsJSONObject(string(c.args))
		if taken[c.ID] {
			c.ID = "call_" + rand.Text()
		}
		taken[c.ID] = true
	}
	if rewrite {
		return reply.rewrite(m.protocol)
	}
	return nil
}

// repairArguments fixes the two unambiguous mistakes: no arguments at all, and an object inside a string. It replaces any other
// invalid arguments with {} and marks the call as garbled.
func (c *call) repairArguments() {
	var inner string
	if json.Unmarshal(c.args, &inner) == nil {
		c.args = json.RawMessage(inner)
	}
	if !harness.IsJSONObject(string(c.args)) {
		c.garbled = c.garbled || strings.TrimSpace(string(c.args)) != ""
		c.args = json.RawMessage("{}")
	}
}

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

// rejections are the statuses after which a changed request might succeed. Gateways pass on some such errors with the status 500.
var rejections = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError}

// transport is the HTTP client that the SDKs are given. It sets no time limit, because netguard gives up on a silent provider.
type transport struct {
	client *http.Client
	// asEvents converts a response that was not streamed into the equivalent event stream. body is JSON on a single line.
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
