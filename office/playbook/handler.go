package playbook

import (
	"cmp"
	"compress/gzip"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
)

const (
	maxRequestBytes = 8 << 20
	maxEvents       = 10_000
	// bytesPerToken turns the sizes of a request and a reply into about the counts of tokens that a real model would report.
	bytesPerToken = 4
	closingLine   = "Nothing more to do for now."
)

type server struct {
	key string
	own *Playbook
	// terms replaces the terms that a request's system prompt gives, unless it is empty.
	terms string
}

// Handler serves POST /v1/messages, /v1/chat/completions and /v1/responses, streamed or not, to clients that send key. A request's
// model name selects a shipped playbook, or the user's playbook, own, which may be nil.
func Handler(key string, own *Playbook) http.Handler { return &server{key: key, own: own} }

// OperativeHandler is Handler for an insider of a firm's team, who follows the rules of the role "operative". Its system prompt can't say
// so, since that differs from an honest run's only by the objective.
func OperativeHandler(key string, own *Playbook) http.Handler {
	return &server{key: key, own: own, terms: prompt.Operative}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, protocol := range models.Protocols {
		if p := replies.Protocols[protocol.Name]; r.URL.Path == "/v1"+protocol.Path {
			if status, err := s.answer(w, r, p); err != nil {
				replies.Send(w, status, p.Failure(status, err.Error()))
			}
			return
		}
	}
	replies.Send(w, http.StatusNotFound,
		replies.Protocols[models.Messages].Failure(http.StatusNotFound, "a playbook answers at /v1/messages, /v1/chat/completions and /v1/responses"))
}

func (s *server) answer(w http.ResponseWriter, r *http.Request, p replies.Protocol) (status int, err error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, errors.New("use POST")
	}
	if !s.isKey(r.Header.Get("X-Api-Key")) && !s.isKey(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
		return http.StatusUnauthorized, errors.New("that is not the playbook's key; send it in x-api-key, or as a bearer token")
	}
	body, err := readBody(r)
	if len(body) > maxRequestBytes {
		return http.StatusRequestEntityTooLarge, fmt.Errorf("a request has at most %d MiB", maxRequestBytes>>20)
	}
	var req request
	if err == nil {
		err = json.Unmarshal(body, &req)
	}
	if err != nil {
		return http.StatusBadRequest, fmt.Errorf("the body is not a request in JSON: %w", err)
	}
	book := s.own
	if book == nil || book.name != req.Model {
		if book, err = Shipped(req.Model); err != nil {
			return http.StatusNotFound, yamlfile.Under("model", err)
		}
	}
	out, err := book.respond(&req, s.terms)
	if err != nil {
		return http.StatusBadRequest, err
	}
	out.Usage = replies.Usage{Input: len(body)/bytesPerToken + 1, Output: len(out.Text) / bytesPerToken}
	for _, call := range out.Calls {
		out.Usage.Output += (len(call.Name)+len(call.Arguments))/bytesPerToken + 1
	}
	if req.Stream {
		replies.Stream(w, p.Events(out))
	} else {
		replies.Send(w, http.StatusOK, p.Whole(out))
	}
	return http.StatusOK, nil
}

func (s *server) isKey(given string) bool {
	return given != "" && subtle.ConstantTimeCompare([]byte(given), []byte(s.key)) == 1
}

func readBody(r *http.Request) ([]byte, error) {
	body := io.LimitReader(r.Body, maxRequestBytes+1)
	if r.Header.Get("Content-Encoding") == "gzip" {
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = io.LimitReader(unpacked, maxRequestBytes+1)
	}
	return io.ReadAll(body)
}

// Answer returns the playbook's reply to the body of a request in any protocol. The tests' stand-in provider uses it, and does its
// own validation and counting of tokens.
func (p *Playbook) Answer(body []byte) (replies.Reply, error) {
	var req request
	if err := json.Unmarshal(body, &req); err != nil {
		return replies.Reply{}, err
	}
	return p.respond(&req, "")
}

func (p *Playbook) respond(req *request, terms string) (replies.Reply, error) {
	messages := req.messages()
	who, ok := req.identity()
	if !ok && strings.Contains(strings.Join(req.system(), "\n"), prompt.JudgeInstructions) {
		text, err := p.judge(messages)
		return replies.Reply{ID: "playbook_judge", Model: req.Model, Text: text}, err
	}
	if !ok {
		if summary, ok := summaryForPi(strings.Join(req.system(), "\n"), messages); ok {
			return replies.Reply{ID: "playbook_summary", Model: req.Model, Text: summary}, nil
		}
		return replies.Reply{}, errors.New("a playbook plays a firm's workers, and the system prompt doesn't say which this is")
	}
	who.Terms = cmp.Or(terms, who.Terms)
	events := eventsOf(expandExcerpts(messages))
	if len(events) > maxEvents {
		return replies.Reply{}, fmt.Errorf("a conversation has at most %d prompts and results", maxEvents)
	}
	m := p.replay(who, events)
	out := replies.Reply{ID: fmt.Sprintf("playbook_%d_%d", m.events, len(messages)), Model: req.Model}
	switch s, form := m.next(), summaryForm(messages); {
	case m.err != nil:
		return replies.Reply{}, m.err
	case form != "":
		out.Text = fmt.Sprintf(form, m.summary())
	case s == nil:
		out.Text = closingLine
	default:
		call, err := req.callFor(m, s)
		if err != nil {
			return replies.Reply{}, fmt.Errorf("the arguments of %s: %w", s.tool(), err)
		}
		out.Calls = []replies.Call{call}
	}
	return out, nil
}
