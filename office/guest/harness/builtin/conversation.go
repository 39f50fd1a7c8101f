package builtin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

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

type conversation struct {
	Version int    `json:"version"`
	API     string `json:"api"`
	// Prefix is that of the model which gave the replies.
	Prefix  string       `json:"prefix,omitempty"`
	Learned serverLimits `json:"learned,omitzero"`
	Steps   []step       `json:"steps"`
	// Turn is the number of the turn that last added to it.
	Turn int `json:"turn"`
	// Refused says that the last reply was a refusal.
	Refused bool `json:"refused,omitempty"`
	// Counted is the tokens in its first CountedBytes, with the system prompt and the tools, as the provider last gave them.
	Counted      int64 `json:"counted,omitempty"`
	CountedBytes int   `json:"counted_bytes,omitempty"`

	// current is the index of this turn's prompt.
	current int
	// unsaved says that the last save met a full disk.
	unsaved bool
}

// loadConversation returns the worker's conversation in a form that m takes. It starts afresh where the file is of
// no use: the worker's own shell can damage it, and failing every later turn would be worse than forgetting.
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

// adaptTo rewrites the replies if the model, its prompt or its tools have changed, as in a fork. The provider
// would refuse their reasoning, and that is all that is lost.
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

// dropReasoning is for when what came before a reply has changed. It reports whether there was any to drop.
func (c *conversation) dropReasoning(m *model) bool {
	changed, _ := c.rewrite(m.protocol, m.protocol) // A reply that can't be read stays as it is, for the provider to judge.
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
	c.CountedBytes = min(c.CountedBytes, sizeOf(c.Steps))
	return changed, nil
}

// save doesn't sync: what outlives a host is the checkpoint, not this disk. On a full disk the turn goes on from
// memory, since only the model can make room.
func (c *conversation) save(w worker) error {
	err := w.WriteFile(conversationFile, c)
	c.unsaved = diskroom.Full(err)
	if err != nil && !c.unsaved {
		return fmt.Errorf("save the conversation: %w", err)
	}
	return nil
}

// begin starts a turn. The same number again means that the host cut the last attempt short. The calls of
// its last step may have failed only for that reason, so the model gets to make them again.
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
		c.Counted, c.CountedBytes = n.Input+n.CacheWrite+n.CacheRead+n.Output, sizeOf(c.Steps)+len(reply.Reply)
	}
	if reply.Reply != nil { // Providers refuse to be sent an empty reply, even their own.
		c.Steps = append(c.Steps, reply)
	}
	if reply.cut && len(reply.Calls) == 0 {
		c.Steps = append(c.Steps, step{Prompt: cutNote})
	}
}

// rollBack removes a turn that ended in a refusal, since a provider goes on refusing while the cause is in the
// context. A second refusal with no reply between shows that the cause may be older, so then all is removed.
func (c *conversation) rollBack() {
	if c.Refused {
		c.current = 0
	}
	c.Steps = append(c.Steps[:c.current], step{Prompt: refusedNote})
	c.Refused, c.Counted, c.CountedBytes = true, 0, 0
}
