package builtin

import (
	"cmp"
	"encoding/json"
	"strings"

	"holdco/office/internal/harnessrpc"
)

// step is a prompt, or a reply with the results of its calls.
type step struct {
	Prompt string `json:"prompt,omitempty"`
	// Reply is in the protocol's own form, since a model must get its signed reasoning back unchanged.
	Reply json.RawMessage `json:"reply,omitempty"`
	Calls []call          `json:"calls,omitempty"`

	// text is read from Reply.
	text string
	// These are set only on a reply that has just arrived. cut says that it reached the output limit. garbled holds the indexes of
	// the calls whose arguments were invalid JSON, and so are missing from Reply.
	cut     bool
	garbled []int
	tokens  harnessrpc.Tokens
}

type call struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Result string `json:"result"`
	Failed bool   `json:"failed,omitempty"`

	// args is read from the step's Reply. garbled says that the arguments which the model sent could not be parsed.
	args    json.RawMessage
	garbled bool
}

func (s step) size() int {
	n := len(s.Prompt) + len(s.Reply)
	for _, c := range s.Calls {
		n += len(c.Result)
	}
	return n
}

// setContent stores the text and calls that a protocol has parsed from Reply. It keeps the calls' existing results.
func (s *step) setContent(text string, calls []call) {
	for i := range min(len(calls), len(s.Calls)) {
		calls[i].Result, calls[i].Failed = s.Calls[i].Result, s.Calls[i].Failed
	}
	s.text, s.Calls = strings.TrimSpace(text), calls
}

// rewrite rebuilds Reply from the text and the calls, in a form that any provider accepts. The model's reasoning is lost.
func (s *step) rewrite(p protocol) (err error) {
	for i := range s.Calls {
		c := &s.Calls[i]
		c.ID, c.Name = validName(c.ID), validName(c.Name)
		c.repairArguments()
	}
	if len(s.Calls) == 0 {
		s.text = cmp.Or(s.text, "(no reply)")
	}
	s.Reply, err = json.Marshal(p.write(*s))
	return err
}
