package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

const (
	// maxContinuations is how often in a row a model is asked to go on from a reply that reached the output limit. Then
	// its turn is over. Claude Code does the same by itself.
	maxContinuations = 3

	promptAfterCut     = "Your reply reached the output limit, so none of its calls ran. Go on, think less, and work in smaller pieces."
	promptAfterTooLong = "Go on with your work."
)

var errRequestLimit = fmt.Errorf("the turn reached the limit of %d model requests", prompt.MaxRequests)

// replyStats is what a model's replies came to.
type replyStats struct {
	tokens  harnessrpc.Tokens
	replies int
	// These describe the last request, where the program does not deal with that by itself.
	cut, refused, tooLong bool
}

// turnState is what a program has said of its turn so far.
type turnState struct {
	Worker
	replyStats
	ctx context.Context
	// send writes a line to the program. Any goroutine may call it.
	send    func(message any)
	failure error
	// began is set once the program has its conversation, and has taken the prompt.
	began bool
}

func (h *turnState) requestsLeft() int { return prompt.MaxRequests - h.replies }

func (p *program) runTurn(ctx context.Context, t harnessrpc.Turn) (harnessrpc.Tokens, error) {
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	p.markTurn()
	h := &turnState{Worker: p.worker, ctx: ctx, send: p.send}
	if p.worker.find(lostFile) != "" {
		t.Prompt = lostNote + t.Prompt
	}
	for text, cuts, compacted := t.Prompt, 0, false; ; {
		repliesBefore := h.replies
		if !p.exchange(text, h) {
			return harnessrpc.Tokens{}, p.exitError(h)
		}
		if h.replies > repliesBefore+1 {
			cuts = 0
		}
		switch _, crashed := errors.AsType[crash](h.failure); {
		case crashed:
			return h.tokens, h.failure
		case h.refused:
			p.stop()
			return h.tokens, errors.Join(h.failure, p.rollBack())
		case h.tooLong && !compacted:
			text, compacted = promptAfterTooLong, true
		case h.cut && h.failure == nil && cuts < maxContinuations && h.requestsLeft() > 0:
			text, cuts = promptAfterCut, cuts+1
		default:
			if h.failure == nil {
				p.worker.unmarkTurn()
			}
			return h.tokens, h.failure
		}
		h.failure = nil
	}
}

// exchange gives the program one prompt. It reports false if the program did not live to answer it.
func (p *program) exchange(text string, h *turnState) bool {
	p.sendPrompt(text, h)
	var told time.Time
	for line := range p.lines {
		ended := p.handleLine(line, h)
		if h.began && !p.hasBegun {
			p.hasBegun = true
			p.worker.noteBegun()
		}
		if ended {
			return p.hasBegun
		}
		if time.Since(told) > time.Second {
			told = time.Now()
			h.Report(harnessrpc.Report{})
		}
	}
	return false
}

func (p *program) exitError(h *turnState) error {
	p.stop()
	words := strings.TrimSpace(p.stderr.String())
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if h.failure != nil {
		words = h.failure.Error() + "\n" + words
	} else if status.Signal() == syscall.SIGKILL {
		words = "if nobody killed it, the sandbox may need more `memory`"
	}
	if !p.hasBegun && !status.Signaled() && p.noteFailedStart() {
		words = "the next start is without its conversation, which may be damaged\n" + words
	}
	if status.Signaled() && h.failure == nil {
		return crash{fmt.Errorf("%s ended (%w: %s): %s", p.name, errSignalled, status.Signal(), cmp.Or(words, "it said nothing"))}
	}
	return crash{fmt.Errorf("%s ended (%s): %s", p.name, p.cmd.ProcessState, cmp.Or(words, "it said nothing"))}
}
