package scorer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

// maxJudgment is the most bytes that a judge's reply may have, in JSON.
const maxJudgment = 4 << 20

// RunJudge asks a model the question about the evidence, once. settings is a turn with no prompts. An error means that the channel
// failed or ctx ended, and says nothing about the model.
func RunJudge(ctx context.Context, guest *channel.Client, settings harnessrpc.Turn, question string, evidence []byte, timeout time.Duration) (Result, error) {
	settings.System = strings.TrimSpace(question) + "\n\n" + prompt.JudgeInstructions
	header, err := json.Marshal(settings)
	if err != nil {
		return Result{}, err
	}
	errTimedOut := fmt.Errorf("the model gave no answer within %s; raise the scorer's timeout", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimedOut)
	defer cancel()
	errTooLong := fmt.Errorf("the model's reply is over %d MiB; lower max_output", maxJudgment>>20)
	var report bytes.Buffer
	err = guest.RunChecked(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.Judge}, Helper: true,
		Stdin:  io.MultiReader(bytes.NewReader(append(header, '\n')), bytes.NewReader(evidence)),
		Stdout: &channel.LimitedWriter{W: &report, Left: maxJudgment, Full: errTooLong}})
	if _, exited := errors.AsType[*channel.ExitError](err); exited {
		return Result{Error: "the process that asks the model ended with " + err.Error()}, nil
	} else if errors.Is(err, errTimedOut) || errors.Is(err, errTooLong) {
		return Result{Error: err.Error()}, nil
	} else if err != nil {
		return Result{}, err
	}
	var judgment harnessrpc.Judgment
	if err := json.Unmarshal(report.Bytes(), &judgment); err != nil {
		return Result{}, err
	}
	result := Result{Error: judgment.Failure, Output: lastBytes(judgment.Text)}
	if result.Error == "" {
		if result.Score, result.Reason, err = parseReply(judgment.Text, evidence); err != nil {
			result.Error = fmt.Sprintf("the model's reply %v; see the reply in the output, and reword the prompt or choose another model", err)
		}
	}
	return result, nil
}
