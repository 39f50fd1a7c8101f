package builtin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/toolrpc"
)

type object = map[string]any

// protocol is one style of model API.
type protocol interface {
	// send streams the reply to a conversation, and returns it with Reply, cut and tokens set. Its tokens count even with an error.
	send(ctx context.Context, m *model, steps []step) (step, error)
	// read fills in a step's text and its calls' ids, names and arguments from its Reply.
	read(s *step) error
	// write is the inverse of read. What it returns has no reasoning.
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
	key      string
	client   *http.Client
	// learned is the conversation's.
	learned *serverLimits
	used    harnessrpc.Tokens
}

func (w worker) model(t harnessrpc.Turn, offered []toolrpc.Tool) (*model, error) {
	m := &model{protocol: protocols[t.API], turn: t, offered: offered, key: w.Key(t), client: w.Client}
	switch {
	case m.protocol == nil:
		return nil, yamlfile.OneOf("api", t.API, models.ProtocolNames()...)
	case t.Prompt == "" || t.Model == "" || t.BaseURL == "":
		return nil, errors.New("a turn needs a prompt, a model and a base_url")
	case m.key == "":
		return nil, fmt.Errorf("the variable %q holds no key; store one for the model's host with `holdco secret set`", t.KeyEnv)
	}
	return m, nil
}

// prefixDigest is a digest of all that signed reasoning is bound to, besides the messages before it.
func (m *model) prefixDigest() string {
	text, _ := json.Marshal([]any{m.turn.BaseURL, m.turn.Model, m.turn.System, m.offered}) // The schemas came as JSON.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// ask returns the model's next reply to a conversation, with more after it. Where the server objects to something
// that the harness can do without, it is asked again without that. Such a request costs nothing.
func (m *model) ask(ctx context.Context, talk *conversation, more ...step) (step, error) {
	for {
		reply, err := m.protocol.send(ctx, m, slices.Concat(talk.Steps, more))
		m.used.Add(reply.tokens)
		if err == nil {
			return reply, m.makeReplayable(&reply, talk.Steps)
		}
		objection, objected := errors.AsType[*httpError](err)
		switch {
		case !objected || !objection.isAboutRequest():
			return step{}, err
		case m.learnFrom(objection.body):
		case models.SaysStaleReasoning(objection.body) && talk.dropReasoning(m):
		case objection.status == http.StatusRequestEntityTooLarge || models.SaysTooLong(objection.body):
			return step{}, fmt.Errorf("%w: %w", errTooLong, err)
		default:
			return step{}, err
		}
	}
}

// notInName matches what providers refuse in the id of a call, or in a tool's name.
var notInName = lazyre.New(`[^A-Za-z0-9_-]`)

const maxName = 64

func validName(name string) string {
	name = notInName().ReplaceAllString(name, "_")
	return cmp.Or(name[:min(len(name), maxName)], "unnamed")
}

// makeReplayable reads a new reply, and rewrites it if a provider would refuse to be sent it back: one that is
// empty or cut, or that has a call with no id of its own, an impossible name, or arguments that are no object.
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
		c.garbled = slices.Contains(reply.garbled, i)
		taken[c.ID] = true
	}
	if rewrite {
		return reply.rewrite(m.protocol)
	}
	return nil
}

// repairArguments takes what has one reading: no arguments at all, or an object that was put in a string.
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
