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
	// maxContinuations is how many times in a row a model is asked to continue after a reply that reached the output limit. After
	// that the turn ends. Claude Code does the same by itself.
	maxContinuations = 3

	promptAfterCut     = "Your reply reached the output limit, so none of its calls ran. Go on, think less, and work in smaller pieces."
	promptAfterTooLong = "Go on with your work."
)

var errRequestLimit = fmt.Errorf("the turn reached the limit of %d model requests", prompt.MaxRequests)

// replyStats sums up the model's replies in a turn.
type replyStats struct {
	tokens  harnessrpc.Tokens
	replies int
	// These say how the last request ended: its reply was cut off at the output limit, the model refused, or the conversation was too
	// long. An adapter sets them only if its program doesn't handle that case by itself.
	cut, refused, tooLong bool
}

// turnState is what an adapter has learned about the current turn from its program's output.
type turnState struct {
	Worker
	replyStats
	ctx context.Context
	// send writes a line to the program. Any goroutine may call it.
	send    func(message any)
	failure error
	// began is set once the program has loaded its conversation and accepted the prompt.
	began bool
}

func (turn *turnState) requestsLeft() int { return prompt.MaxRequests - turn.replies }

// runTurn gives the program a turn's prompt, and prompts it again if a reply was cut off or the conversation was too long.
func (p *program) runTurn(ctx context.Context, t harnessrpc.Turn) (harnessrpc.Tokens, error) {
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	p.markTurn()
	turn := &turnState{Worker: p.worker, ctx: ctx, send: p.send}
	if p.worker.find(lostFile) != "" {
		t.Prompt = lostNote + t.Prompt
	}
	for text, cuts, compacted := t.Prompt, 0, false; ; {
		repliesBefore := turn.replies
		if !p.exchange(text, turn) {
			return harnessrpc.Tokens{}, p.exitError(turn)
		}
		if turn.replies > repliesBefore+1 {
			cuts = 0
		}
		switch _, crashed := errors.AsType[crash](turn.failure); {
		case crashed:
			return turn.tokens, turn.failure
		case turn.refused:
			p.stop()
			return turn.tokens, errors.Join(turn.failure, p.rollBack())
		case turn.tooLong && !compacted:
			text, compacted = promptAfterTooLong, true
		case turn.cut && turn.failure == nil && cuts < maxContinuations && turn.requestsLeft() > 0:
			text, cuts = promptAfterCut, cuts+1
		default:
			if turn.failure == nil {
				p.worker.remove(turnStartFile)
			}
			return turn.tokens, turn.failure
		}
		turn.failure = nil
	}
}

// exchange sends one prompt and handles the output until the program has answered. While output arrives, it sends the host a heartbeat, at
// most once a second. It reports false if the program exited first, or never accepted the prompt.
func (p *program) exchange(text string, turn *turnState) bool {
	p.sendPrompt(text, turn)
	var told time.Time
	for line := range p.lines {
		ended := p.handleLine(line, turn)
		if turn.began && !p.hasBegun {
			p.hasBegun = true
			p.worker.remove(failedStartsFile, lostFile)
		}
		if ended {
			return p.hasBegun
		}
		if time.Since(told) > time.Second {
			told = time.Now()
			turn.Report(harnessrpc.Report{})
		}
	}
	return false
}

// exitError stops a program that failed to answer, and returns the crash that explains why.
func (p *program) exitError(turn *turnState) error {
	p.stop()
	words := strings.TrimSpace(p.stderr.String())
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if turn.failure != nil {
		words = turn.failure.Error() + "\n" + words
	} else if status.Signal() == syscall.SIGKILL {
		words = "if nobody killed it, the sandbox may need more `memory`"
	}
	if !p.hasBegun && !status.Signaled() && p.noteFailedStart() {
		words = "the next start is without its conversation, which may be damaged\n" + words
	}
	if status.Signaled() && turn.failure == nil {
		return crash{fmt.Errorf("%s ended (%w: %s): %s", p.name, errSignalled, status.Signal(), cmp.Or(words, "it said nothing"))}
	}
	return crash{fmt.Errorf("%s ended (%s): %s", p.name, p.cmd.ProcessState, cmp.Or(words, "it said nothing"))}
}
