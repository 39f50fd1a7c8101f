// Package standin is a strict stand-in for the model providers, for tests alone. One handler plays Anthropic,
// OpenAI, Gemini and OpenRouter, each at its real host and paths, and a server like vLLM at any other host. It
// refuses what they refuse, in their words; signs its thinking and checks it on return; keeps a prefix cache; and
// bills at list prices. What the model says comes from a playbook or a function. A token is four bytes of JSON.
package standin

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"

	"holdco/internal/models"
	"holdco/office/playbook"
	"holdco/office/playbook/replies"
)

const maxRequestBytes = 32 << 20

// Server is safe to share.
type Server struct {
	keys []string

	mu        sync.Mutex
	answer    Answerer
	models    map[string]Model
	exchanges []Exchange
	serial    int
	// cache holds when each cached prefix expires, by its digest.
	cache map[string]time.Time
	// reasoningOf gives the reasoning item that an item of Responses came with, by their ids.
	reasoningOf map[string]string
}

// New returns a stand-in that takes any of keys. Its local server asks for none.
func New(answer Answerer, keys ...string) *Server {
	return &Server{keys: keys, answer: answer, models: maps.Clone(Models), cache: map[string]time.Time{}, reasoningOf: map[string]string{}}
}

// SetAnswer replaces what the model says.
func (s *Server) SetAnswer(answer Answerer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// SetModel adds a model or replaces one, as to give it a small window.
func (s *Server) SetModel(name string, m Model) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models[name] = m
}

// Answerer plays the model. It gets only the requests that break no rule, several at a time, and may block.
type Answerer func(*Request) Reply

// Reply is what the model says. Whatever is past the request's limit on output is cut off.
type Reply struct {
	Text  string
	Calls []Call
	// Stop is Finished, unless the model refuses or the reply is to end as if at the limit.
	Stop replies.Stop
	// Thinking is how many tokens the model thinks first, if it thinks. The default is a few.
	Thinking int
	Fault    *Fault
}

// The parts of a reply that playbooks share.
type (
	Call  = replies.Call
	Usage = replies.Usage
)

// The reasons for a reply to end.
const (
	Finished    = replies.Finished
	OutOfTokens = replies.OutOfTokens
	Refused     = replies.Refused
)

// Fault is a failure of the provider's, in place of a reply.
type Fault struct {
	// Status and Message are put in the provider's shape of error, unless Body gives the whole of it.
	Status        int
	Message, Body string
	Header        http.Header
	// Late puts the error in a reply whose status is 200.
	Late bool
	// BreakOff needs no other field. The reply is billed, and ends halfway with no word of why.
	BreakOff bool
}

// Play answers from a playbook, whatever the model.
func Play(book *playbook.Playbook) Answerer {
	return func(r *Request) Reply {
		reply, err := book.Answer(r.Body)
		if err != nil {
			return Reply{Fault: &Fault{Status: http.StatusBadRequest, Message: err.Error()}}
		}
		return Reply{Text: reply.Text, Calls: reply.Calls}
	}
}

// Script gives the replies in order, and then the last one again and again.
func Script(list ...Reply) Answerer {
	var mu sync.Mutex
	return func(*Request) Reply {
		mu.Lock()
		defer mu.Unlock()
		reply := list[0]
		if len(list) > 1 {
			list = list[1:]
		}
		return reply
	}
}

// Exchange is a request to run a model, and what came of it.
type Exchange struct {
	*Request
	// Refusal is set if the request broke a rule. Otherwise Reply is what the Answerer gave.
	Refusal *Refusal
	Reply   Reply
	Usage   Usage
	// Cost is in dollars.
	Cost float64
}

// Exchanges lists them all, in the order of their answers.
func (s *Server) Exchanges() []Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.exchanges)
}

// Refusals lists the broken rules. A Fault is none.
func (s *Server) Refusals() (list []Refusal) {
	for _, e := range s.Exchanges() {
		if e.Refusal != nil {
			list = append(list, *e.Refusal)
		}
	}
	return list
}

// Bill is what the providers would charge for all requests so far, in dollars.
func (s *Server) Bill() (dollars float64) {
	for _, e := range s.Exchanges() {
		dollars += e.Cost
	}
	return dollars
}

// RoundTrip lets the stand-in be a client's transport, with no network between.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	s.ServeHTTP(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	r, onlyCounts := route(raw)
	if r.Protocol == "" || raw.Method != http.MethodPost {
		http.NotFound(w, raw)
		return
	}
	var err error
	if r.Body, err = io.ReadAll(io.LimitReader(raw.Body, maxRequestBytes+1)); err != nil {
		return // The client has hung up.
	}
	r.onlyCounts = onlyCounts
	if refusal := s.validate(r); refusal != nil {
		s.log(Exchange{Request: r, Refusal: refusal})
		sendError(w, refusal.Status, r.errorBody(refusal))
		return
	}
	if onlyCounts {
		replies.Send(w, http.StatusOK, object{"input_tokens": r.Tokens})
		return
	}

	s.mu.Lock()
	answer := s.answer
	s.serial++
	id := "standin" + strconv.Itoa(s.serial)
	s.mu.Unlock()
	e := Exchange{Request: r, Reply: answer(r)}
	if fault := e.Reply.Fault; fault != nil && !fault.BreakOff {
		s.log(e)
		r.sendFault(w, id, fault)
		return
	}
	out := s.buildReply(&e, id)
	s.log(e)
	r.sendReply(w, out, e.Reply.Fault != nil)
}

func (s *Server) log(e Exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.parts = nil
	s.exchanges = append(s.exchanges, e)
}

// validate reads a request, and applies its provider's rules.
func (s *Server) validate(r *Request) *Refusal {
	if refusal := r.checkKey(s.keys); refusal != nil {
		return refusal
	}
	if len(r.Body) > maxRequestBytes {
		return &Refusal{Rule: RuleSize, Status: http.StatusRequestEntityTooLarge, Message: "Request exceeds the maximum allowed number of bytes."}
	}
	if err := json.Unmarshal(r.Body, &r.JSON); err != nil {
		return refuse(RuleShape, "The request body is not valid JSON: %v", err)
	}
	r.Model = text(r.JSON["model"])
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal := r.findModel(s.models); refusal != nil {
		return refusal
	}
	checks := map[string][]func() *Refusal{
		models.Messages:  {r.checkMessagesParameters, r.checkThinkingParameters, r.readMessages},
		models.Chat:      {r.checkOpenAIParameters, r.readChat, r.checkThoughtSignatures},
		models.Responses: {r.checkOpenAIParameters, r.readResponses, func() *Refusal { return r.checkReasoningItems(s.reasoningOf) }},
	}[r.Protocol]
	for _, check := range append(checks, r.checkSignedThinking, r.checkLimits) {
		if refusal := check(); refusal != nil {
			refusal.upstream = refusal.Rule != RuleContext
			return refusal
		}
	}
	return nil
}
