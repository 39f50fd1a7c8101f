package builtin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"holdco/internal/diskroom"
	"holdco/office/internal/harnessrpc"
)

const (
	conversationFile    = ".holdco/conversation.json"
	conversationVersion = 1

	droppedNote = "Earlier messages were dropped to save room. Your files and show_firm say where things stand."
	refusedNote = "A turn of yours ended in a refusal, and was removed from this conversation. What you did in it still holds; " +
		"your files and show_firm say where things stand."
	cutNote = "Your reply reached the output limit. Go on, in smaller pieces."
)

// conversation is the worker's history with its model, as stored in conversationFile.
type conversation struct {
	Version int    `json:"version"`
	API     string `json:"api"`
	// Prefix is a hash of the model, system prompt and tools that produced the replies. It shows when any of them has changed.
	Prefix  string       `json:"prefix,omitempty"`
	Learned serverLimits `json:"learned,omitzero"`
	Steps   []step       `json:"steps"`
	// Turn is the number of the last turn that added to the conversation.
	Turn int `json:"turn"`
	// Refused says that the last reply was a refusal.
	Refused bool `json:"refused,omitempty"`
	// Counted is the conversation's size in tokens, as the provider last reported it. CountedBytes is the size that Steps had then.
	Counted      int64 `json:"counted,omitempty"`
	CountedBytes int   `json:"counted_bytes,omitempty"`

	// current is the index in Steps of this turn's prompt.
	current int
	// unsaved says that the last save failed because the disk was full.
	unsaved bool
}

// loadConversation reads the worker's conversation and converts it for m. If the file is unusable it starts a new conversation:
// the worker's own shell can damage the file, and failing every later turn would be worse than forgetting.
func loadConversation(home string, m *model) (*conversation, error) {
	c := &conversation{Version: conversationVersion}
	data, err := os.ReadFile(filepath.Join(home, conversationFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("read the conversation: %w", err)
	case json.Unmarshal(data, c) != nil || c.Version != conversationVersion || c.adaptTo(m) != nil:
		c = &conversation{Version: conversationVersion, Steps: []step{{Prompt: droppedNote}}}
	}
	c.API, c.Prefix, m.learned = m.turn.API, m.prefixDigest(), &c.Learned
	return c, nil
}

// adaptTo converts the stored replies for m, if the model, its prompt or its tools have changed, as they may in a fork. The
// replies lose only their reasoning, which a provider accepts back only with the model, prompt and tools that produced it.
func (c *conversation) adaptTo(m *model) error {
	if c.API == m.turn.API && c.Prefix == m.prefixDigest() {
		return nil
	}
	c.Learned = serverLimits{}
	from := protocols[c.API]
	if from == nil {
		return fmt.Errorf("the protocol %q is unknown", c.API)
	}
	_, err := c.rewrite(from, m.protocol)
	return err
}

// dropReasoning removes the reasoning from every reply, and reports whether there was any. Providers reject signed reasoning once
// the messages before it have changed.
func (c *conversation) dropReasoning(m *model) bool {
	changed, _ := c.rewrite(m.protocol, m.protocol) // A reply that can't be parsed is left unchanged, and the provider may reject it.
	return changed
}

func (c *conversation) rewrite(from, to protocol) (changed bool, err error) {
	for i := range c.Steps {
		s := &c.Steps[i]
		if s.Reply == nil {
			continue
		}
		before := string(s.Reply)
		if err := from.read(s); err != nil {
			return changed, err
		}
		if err := s.rewrite(to); err != nil {
			return changed, err
		}
		changed = changed || string(s.Reply) != before
	}
	c.CountedBytes = min(c.CountedBytes, sizeOf(c.Steps...))
	return changed, nil
}

// save writes the conversation. It doesn't fsync, because if the host dies the worker restarts from its saved files, not from
// this disk. A full disk is not an error: the turn must go on, so that the model can delete files to make room.
func (c *conversation) save(w worker) error {
	err := w.WriteFile(conversationFile, c)
	c.unsaved = diskroom.Full(err)
	if err != nil && !c.unsaved {
		return fmt.Errorf("save the conversation: %w", err)
	}
	return nil
}

// begin adds a turn's prompt. A repeated turn number means that the host interrupted the last attempt. The calls of that attempt's
// last step may have failed only for that reason, so the step is dropped and the model can make them again.
func (c *conversation) begin(turn int, prompt string) {
	if last := len(c.Steps) - 1; turn == c.Turn && last >= 0 && len(c.Steps[last].Calls) > 0 {
		c.Steps = c.Steps[:last]
	}
	c.Turn = turn
	c.current = len(c.Steps)
	c.Steps = append(c.Steps, step{Prompt: prompt})
}

func (c *conversation) add(reply step) {
	c.Refused = false
	if n := reply.tokens; n != (harnessrpc.Tokens{}) {
		c.Counted, c.CountedBytes = n.Input+n.CacheWrite+n.CacheRead+n.Output, sizeOf(c.Steps...)+len(reply.Reply)
	}
	if reply.Reply != nil { // Providers reject a conversation that holds an empty reply, even a reply that they wrote.
		c.Steps = append(c.Steps, reply)
	}
	if reply.cut && len(reply.Calls) == 0 {
		c.Steps = append(c.Steps, step{Prompt: cutNote})
	}
}

// rollBack removes a turn that ended in a refusal, since a provider keeps refusing while the cause is in the context. A second
// refusal with no reply in between suggests an older cause, so then the whole conversation is removed.
func (c *conversation) rollBack() {
	if c.Refused {
		c.current = 0
	}
	c.Steps = append(c.Steps[:c.current], step{Prompt: refusedNote})
	c.Refused, c.Counted, c.CountedBytes = true, 0, 0
}

// step is a prompt, or a reply with the results of its calls.
type step struct {
	Prompt string `json:"prompt,omitempty"`
	// Reply is in the protocol's own form, since a model must get its signed reasoning back unchanged.
	Reply json.RawMessage `json:"reply,omitempty"`
	Calls []call          `json:"calls,omitempty"`

	// text is the reply's plain text, parsed from Reply.
	text string
	// cut and tokens are set only on a reply that has just arrived. cut says that the reply reached the output limit.
	cut    bool
	tokens harnessrpc.Tokens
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

func sizeOf(steps ...step) (bytes int) {
	for _, s := range steps {
		bytes += len(s.Prompt) + len(s.Reply)
		for _, c := range s.Calls {
			bytes += len(c.Result)
		}
	}
	return bytes
}

// setContent stores the text and calls that a protocol has parsed from Reply. The calls keep the results that they already had.
func (s *step) setContent(text string, calls []call) {
	for i := range min(len(calls), len(s.Calls)) {
		calls[i].Result, calls[i].Failed, calls[i].garbled = s.Calls[i].Result, s.Calls[i].Failed, s.Calls[i].garbled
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
