// Package standin is a strict fake of the model providers. It runs only in tests.
//
// One handler acts as Anthropic, OpenAI, Gemini and OpenRouter, each at its real host and paths, and as a server like vLLM at any
// other host. It rejects the requests that they reject, with their error messages. It signs its thinking and checks the signatures
// that come back, keeps a prompt cache, and bills at list prices. The model's replies come from a playbook or a function. A token
// is four bytes of JSON.
//
// It shares no parsing or counting code with the harnesses and netguard, so a bug there can't be hidden by the same bug here.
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
	"holdco/internal/replies"
	"holdco/office/playbook"
)

const maxRequestBytes = 32 << 20

// Server is the fake providers' HTTP handler. It is safe for concurrent use.
type Server struct {
	keys []string

	mu        sync.Mutex
	answer    Answerer
	models    map[string]Model
	exchanges []Exchange
	serial    int
	// cache holds when each cached prefix expires, by its digest.
	cache map[string]time.Time
	// reasoningOf maps the id of each output item of the Responses protocol to the id of the reasoning item that came with it.
	reasoningOf map[string]string
}

// New returns a stand-in that accepts any of keys. As a local server it requires no key.
func New(answer Answerer, keys ...string) *Server {
	return &Server{keys: keys, answer: answer, models: maps.Clone(Models), cache: map[string]time.Time{}, reasoningOf: map[string]string{}}
}

// SetAnswer replaces the function that produces the model's replies.
func (s *Server) SetAnswer(answer Answerer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// SetModel adds or replaces a model, for example to give it a small context.
func (s *Server) SetModel(name string, m Model) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models[name] = m
}

// Answerer produces the model's replies. It gets only valid requests, may be called concurrently, and may block.
type Answerer func(*Request) Reply

// Reply is what the model says. Any part beyond the request's limit on output tokens is cut off.
type Reply struct {
	Text  string
	Calls []replies.Call
	// Stop, if set, makes the reply end as a refusal, or as if it had reached the output limit.
	Stop replies.Stop
	// Thinking is how many tokens a thinking model spends before it answers. 0 means usualThinking.
	Thinking int
	Fault    *Fault
}

// Fault makes the provider fail instead of replying.
type Fault struct {
	// Status and Message are sent in the provider's format for errors, unless Body gives the whole response.
	Status        int
	Message, Body string
	// Late sends the error in the body of a response whose HTTP status is 200.
	Late bool
	// BreakOff ends the reply halfway, with no error. The reply is still billed. The other fields are then unused.
	BreakOff bool
}

// Play returns an Answerer that takes its replies from a playbook, whichever model a request names.
func Play(book *playbook.Playbook) Answerer {
	return func(r *Request) Reply {
		reply, err := book.Answer(r.Body)
		if err != nil {
			return Reply{Fault: &Fault{Status: http.StatusBadRequest, Message: err.Error()}}
		}
		return Reply{Text: reply.Text, Calls: reply.Calls}
	}
}

// Script returns an Answerer that gives the replies in order, and then keeps repeating the last reply.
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

// Exchange is a request to run a model, and its outcome.
type Exchange struct {
	*Request
	// Refusal is set if the request broke a rule. Otherwise Reply is what the Answerer gave.
	Refusal *Refusal
	Reply   Reply
	Usage   replies.Usage
	// Cost is in dollars.
	Cost float64
}

// Exchanges lists every exchange so far, in the order in which they were answered.
func (s *Server) Exchanges() []Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.exchanges)
}

// Refusals lists the refusal of each request that has broken a rule. Faults are not included.
func (s *Server) Refusals() (list []Refusal) {
	for _, e := range s.Exchanges() {
		if e.Refusal != nil {
			list = append(list, *e.Refusal)
		}
	}
	return list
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
	r := route(raw)
	if r.Protocol == "" || raw.Method != http.MethodPost {
		http.NotFound(w, raw)
		return
	}
	var err error
	if r.Body, err = io.ReadAll(io.LimitReader(raw.Body, maxRequestBytes+1)); err != nil {
		return // The client has hung up.
	}
	if refusal := s.validate(r); refusal != nil {
		s.log(Exchange{Request: r, Refusal: refusal})
		replies.Send(w, refusal.Status, r.errorBody(refusal))
		return
	}
	if r.onlyCounts {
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

// validate parses a request and applies its provider's rules. It returns the first rule that is broken, or nil.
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
	for _, tool := range objects(r.JSON["tools"]) {
		if tool["defer_loading"] != true { // A deferred tool is not part of the prompt.
			r.add("tools", tool)
		}
	}
	checks := map[string][]func() *Refusal{
		models.Messages:  {r.checkMessagesParameters, r.readMessages},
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
