package playbook

import (
	"compress/gzip"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"holdco/internal/yamlfile"
)

const (
	maxRequestBytes = 8 << 20
	maxEvents       = 10_000
	// bytesPerToken gives usage of about the size that a real model would report.
	bytesPerToken = 4
	closingLine   = "Nothing more to do for now."
)

// reply is one tool call or, if tool is empty, text.
type reply struct {
	serial        int
	model, tool   string
	text          string
	args          json.RawMessage
	input, output int
}

// protocol is how one style of API words its answers.
type protocol interface {
	whole(r reply) any
	stream(w io.Writer, r reply)
	failure(status int, message string) any
}

type server struct {
	key string
	own []*Playbook
}

// Handler serves POST /v1/messages and /v1/chat/completions, plain or streamed, to those who present
// key. A request's model names one of own, or a shipped playbook.
func Handler(key string, own ...*Playbook) http.Handler { return &server{key: key, own: own} }

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var p protocol = anthropic{}
	if r.URL.Path == "/v1/chat/completions" {
		p = openAI{}
	} else if r.URL.Path != "/v1/messages" {
		send(w, http.StatusNotFound, p.failure(http.StatusNotFound, "a playbook answers at /v1/messages and /v1/chat/completions"))
		return
	}
	if status, err := s.answer(w, r, p); err != nil {
		send(w, status, p.failure(status, err.Error()))
	}
}

func (s *server) answer(w http.ResponseWriter, r *http.Request, p protocol) (status int, err error) {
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
	book, err := s.find(req.Model)
	if err != nil {
		return http.StatusNotFound, yamlfile.Under("model", err)
	}
	out, err := book.respond(&req)
	if err != nil {
		return http.StatusBadRequest, err
	}
	out.input = len(body)/bytesPerToken + 1
	if req.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
		p.stream(w, out)
	} else {
		send(w, http.StatusOK, p.whole(out))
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

func (s *server) find(name string) (*Playbook, error) {
	for _, p := range s.own {
		if p != nil && p.name == name {
			return p, nil
		}
	}
	return Shipped(name)
}

func (p *Playbook) respond(req *request) (reply, error) {
	who, ok := req.identity()
	if !ok {
		return reply{}, errors.New("a playbook plays a firm's workers, and the system prompt doesn't say which this is")
	}
	events := req.events()
	if len(events) > maxEvents {
		return reply{}, fmt.Errorf("a conversation has at most %d prompts and results", maxEvents)
	}
	out := reply{serial: len(req.Messages), model: req.Model, text: closingLine, output: len(closingLine) / bytesPerToken}
	m := p.replay(who, events)
	if req.asksSummary() {
		out.text = m.notes()
		out.output = len(out.text) / bytesPerToken
	} else if s := m.next(); s != nil {
		with := p.arguments(s, m.vars)
		if req.toolName(s.tool()) == claudeShell {
			with = mapStrings(with, func(command string) string { return "(\n" + command + "\n)" })
		}
		if s.Seconds > 0 {
			key, value := timeLimit(req.toolName(s.tool()), s.Seconds)
			with.(map[string]any)[key] = value
		}
		args, err := json.Marshal(with)
		if err != nil {
			return reply{}, fmt.Errorf("the arguments of %s: %w", s.tool(), err)
		}
		out.tool, out.args = req.toolName(s.tool()), args
		out.output = (len(out.tool)+len(args))/bytesPerToken + 1
	}
	return out, nil
}

// timeLimit returns the argument by which a harness's shell tool takes one.
func timeLimit(tool string, seconds int) (key string, value int) {
	switch tool {
	case shellTool:
		return "seconds", seconds
	case claudeShell:
		return "timeout", seconds * 1000
	}
	return "timeout", seconds
}

func send(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // A client that has hung up needs no answer.
}
