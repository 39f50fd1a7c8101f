// Package builtin is Holdco's own harness. It gives a model a turn's prompt, runs the tools that the model calls,
// and stops when it calls none. It reaches models through their makers' SDKs, and retries nothing: netguard
// waits out what will pass, and the office hands out a failed turn again.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

// maxCutReplies is how many replies in a row may talk until the output limit before their turn is over. The host
// itself stops a model that reaches the limit with nothing said.
const maxCutReplies = 3

type worker struct{ harness.Worker }

// RunTurn runs one turn and returns the tokens that it used. It saves the conversation after each reply, so another attempt
// at a failed turn continues from there and pays for nothing twice.
func RunTurn(ctx context.Context, sandbox harness.Worker, t harnessrpc.Turn) (harnessrpc.Tokens, error) {
	w := worker{sandbox}
	offered, err := w.Office.Tools(ctx)
	if err != nil {
		return harnessrpc.Tokens{}, fmt.Errorf("list the office's tools: %w", err)
	}
	if t.Shell {
		offered = slices.Concat(offered, []toolrpc.Tool{shellTool(t)}, fileTools)
	}
	m, err := w.model(t, offered)
	if err != nil {
		return harnessrpc.Tokens{}, err
	}
	talk, err := loadConversation(w.Home, m)
	if err != nil {
		return harnessrpc.Tokens{}, err
	}
	talk.begin(t.Number, t.Prompt)
	err = w.runLoop(ctx, m, talk)
	w.ReleaseReserve()
	refused := errors.Is(err, errRefused)
	if refused {
		talk.rollBack()
	}
	if refused || talk.unsaved {
		err = errors.Join(err, talk.save(w))
	}
	return m.used, err
}

func (w worker) runLoop(ctx context.Context, m *model, talk *conversation) error {
	rambles := 0
	for range prompt.MaxRequests {
		if talk.isLong(m) {
			if err := talk.compact(ctx, m); err != nil {
				return err
			}
			if err := talk.save(w); err != nil {
				return err
			}
		}
		reply, err := m.ask(ctx, talk)
		if errors.Is(err, errTooLong) && talk.trim(m) {
			continue
		} else if err != nil {
			return err
		}
		for i, c := range reply.Calls {
			w.ReportCall(c.ID, c.Name, c.args)
			w.runCall(ctx, m.turn, reply.cut, &reply.Calls[i])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		talk.add(reply)
		if err := talk.save(w); err != nil {
			return err
		}
		switch {
		case !reply.cut:
			rambles = 0
		case reply.text != "":
			rambles++
		}
		if len(reply.Calls) == 0 && !reply.cut || rambles > maxCutReplies {
			return nil
		}
	}
	return fmt.Errorf("turn %d reached the limit of %d model requests", m.turn.Number, prompt.MaxRequests)
}

// runCall fills in a call's result. Every failure goes to the model, which can act on it.
func (w worker) runCall(ctx context.Context, t harnessrpc.Turn, cut bool, c *call) {
	var text string
	var err error
	switch own := w.localTool(t, c.Name); {
	case cut:
		err = errors.New("your reply reached the output limit, so none of its calls ran; work in smaller pieces")
	case c.garbled:
		err = errors.New("the arguments were not a JSON object, so the call did not run; make it again")
	case own != nil:
		text, err = own(ctx, c.args)
	default:
		text, c.Failed, err = w.Office.Call(ctx, c.Name, c.args)
		text = prompt.Clip(text, maxOfficeReply)
	}
	if err != nil {
		text, c.Failed = err.Error(), true
		_ = w.Office.ReportFailure(ctx, c.Name) // An office that can't be reached closes nothing either.
	}
	if c.Failed {
		text = prompt.ErrorPrefix + text
	}
	c.Result = text
}
