// Package builtin is Holdco's own harness. It runs inside a worker's sandbox, in holdco-builtin, and so is untrusted.
//
// It gives a model a turn's prompt, runs the tools that the model calls, and stops when a reply calls none. It reaches models through their
// makers' SDKs, and never repeats a request unchanged: netguard retries temporary failures, and the office repeats a failed turn.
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

// maxCutReplies is how many replies in a row may be cut off at the output limit. One more ends the turn. Cut replies with no text are not
// counted here, because the host stops a model that keeps sending such empty replies.
const maxCutReplies = 3

type worker struct{ harness.Worker }

// RunTurn runs one turn and returns the tokens that it used. It saves the conversation after each reply, so another attempt at a
// failed turn continues from the last reply, and no request is paid for twice.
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
	conv, err := loadConversation(w.Home, m)
	if err != nil {
		return harnessrpc.Tokens{}, err
	}
	conv.begin(t.Number, t.Prompt)
	err = w.runLoop(ctx, m, conv)
	w.ReleaseReserve()
	refused := errors.Is(err, errRefused)
	if refused {
		conv.rollBack()
	}
	if refused || conv.unsaved {
		err = errors.Join(err, conv.save(w))
	}
	return m.used, err
}

func (w worker) runLoop(ctx context.Context, m *model, conv *conversation) error {
	cutReplies := 0
	for range prompt.MaxRequests {
		if conv.isLong(m) {
			if err := conv.compact(ctx, m); err != nil {
				return err
			}
			if err := conv.save(w); err != nil {
				return err
			}
		}
		reply, err := m.ask(ctx, conv)
		if errors.Is(err, errTooLong) && conv.trim(m) {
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
		conv.add(reply)
		if err := conv.save(w); err != nil {
			return err
		}
		switch {
		case !reply.cut:
			cutReplies = 0
		case reply.text != "":
			cutReplies++
		}
		if len(reply.Calls) == 0 && !reply.cut || cutReplies > maxCutReplies {
			return nil
		}
	}
	return fmt.Errorf("turn %d reached the limit of %d model requests", m.turn.Number, prompt.MaxRequests)
}

// runCall runs a tool call and stores its result in c. A failure becomes the result, so that the model can act on it.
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
		_ = w.Office.ReportFailure(ctx, c.Name) // Ignore a failure: if the office is unreachable, the next tool call fails too.
	}
	if c.Failed {
		text = prompt.ErrorPrefix + text
	}
	c.Result = text
}
