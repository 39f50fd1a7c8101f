// Package harness is the builtin harness: a loop in a worker's sandbox that gives a model a prompt,
// runs the tools that it calls, and stops when it calls none. It enforces nothing, counts no tokens
// and never holds a real key; all of that is the host's work.
package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"holdco/internal/channel"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/office/tools"
)

// Command runs one turn in a sandbox. It reads a Turn as JSON, and exits with 0 once the turn is
// finished; otherwise its standard error says why not.
var Command = []string{channel.GuestBinary, "harness"}

const (
	maxTurnBytes = 8 << 20
	// maxRequests ends a turn whose model never stops calling tools.
	maxRequests = 200
)

// Turn is one prompt, and all that it takes to answer it.
type Turn struct {
	Number int    `json:"number"`
	System string `json:"system"`
	Prompt string `json:"prompt"`
	// API is "anthropic" or "openai". BaseURL lacks the /v1.
	API     string `json:"api"`
	BaseURL string `json:"base_url"`
	Model   string `json:"model"`
	// KeyEnv names the variable that holds the key's placeholder.
	KeyEnv string `json:"key_env"`
	// Shell offers the model a shell, besides the office's tools.
	Shell bool `json:"shell"`
	// ShellSeconds is the longest that the model may give one command. Zero asks for the default.
	ShellSeconds float64 `json:"shell_seconds"`
}

// ReadTurn reads the input of Command.
func ReadTurn(r io.Reader) (Turn, error) {
	var t Turn
	if err := json.NewDecoder(io.LimitReader(r, maxTurnBytes)).Decode(&t); err != nil {
		return Turn{}, fmt.Errorf("the input is not a turn in at most %d MiB of JSON: %w", maxTurnBytes>>20, err)
	}
	return t, nil
}

// Worker is where turns run.
type Worker struct {
	Office tools.Office
	// Home keeps the conversation between turns. Commands start in Workspace.
	Home, Workspace string
	// Env is added to the process's environment, for commands and for Turn.KeyEnv.
	Env []string
	// Client defaults to http.DefaultClient.
	Client *http.Client

	// sleep is replaced by tests.
	sleep func(context.Context, time.Duration) error
}

// Run plays one turn. Each finished step is saved, so the next attempt at a turn that fails goes on
// from there and pays for nothing twice.
func (w Worker) Run(ctx context.Context, t Turn) error {
	model, err := w.model(t)
	if err != nil {
		return err
	}
	offered, err := w.Office.Tools(ctx)
	if err != nil {
		return fmt.Errorf("list the office's tools: %w", err)
	}
	if t.Shell {
		offered = append(slices.Clone(offered), t.shellTool())
	}
	talk, err := loadConversation(w.Home, t.API)
	if err != nil {
		return err
	}
	talk.begin(t.Number, t.Prompt)
	for range maxRequests {
		talk.trim()
		reply, err := model.ask(ctx, offered, talk.Steps)
		if err != nil {
			return err
		}
		for i := range reply.Calls {
			w.perform(ctx, t, reply.cut, &reply.Calls[i])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		talk.add(reply)
		if err := talk.save(w.Home); err != nil {
			return err
		}
		if len(reply.Calls) == 0 && !reply.cut {
			return nil
		}
	}
	return fmt.Errorf("turn %d reached the limit of %d model requests", t.Number, maxRequests)
}

func (w Worker) model(t Turn) (*model, error) {
	m := &model{turn: t, key: w.getenv(t.KeyEnv), client: w.Client, sleep: w.sleep}
	switch t.API {
	case "anthropic":
		m.protocol = anthropic{}
	case "openai":
		m.protocol = openAI{}
	default:
		return nil, yamlfile.OneOf("api", t.API, "anthropic", "openai")
	}
	switch {
	case t.Prompt == "" || t.Model == "" || t.BaseURL == "":
		return nil, errors.New("a turn needs a prompt, a model and a base_url")
	case m.key == "":
		return nil, fmt.Errorf("the variable %q holds no key; store one for the model's host with `holdco secret set`", t.KeyEnv)
	}
	if m.client == nil {
		m.client = http.DefaultClient
	}
	if m.sleep == nil {
		m.sleep = sleep
	}
	return m, nil
}

func (w Worker) getenv(name string) string {
	for _, pair := range slices.Backward(w.Env) {
		if len(pair) > len(name) && pair[:len(name)+1] == name+"=" {
			return pair[len(name)+1:]
		}
	}
	return os.Getenv(name)
}

// perform fills in a call's result. Every failure goes to the model, which can act on it.
func (w Worker) perform(ctx context.Context, t Turn, cut bool, c *call) {
	var text string
	switch {
	case cut:
		text, c.Failed = "your reply reached the output limit, so none of its calls ran; work in smaller pieces", true
	case t.Shell && c.Name == shellName:
		text, c.Failed = w.shell(ctx, t, c.args)
	default:
		var err error
		if text, c.Failed, err = w.Office.Call(ctx, c.Name, c.args); err != nil {
			text, c.Failed = err.Error(), true
		}
		text = prompt.Clip(text, 4*maxOutput)
	}
	if c.Failed {
		text = prompt.ErrorPrefix + text
	}
	c.Result = text
}
