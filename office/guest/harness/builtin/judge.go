package builtin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
)

const tooMuchEvidence = "the evidence is too long for the model's context; list less under reads, or choose a model with a larger context"

// Judge implements guestcmd.Judge: it sends one message to a model, with no tools, and writes the reply.
func Judge(ctx context.Context, sandbox harness.Worker, in io.Reader, out io.Writer) error {
	input, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	settings, evidence, _ := bytes.Cut(input, []byte("\n"))
	var t harnessrpc.Turn
	if err := json.Unmarshal(settings, &t); err != nil {
		return fmt.Errorf("the input does not start with a turn in JSON: %w", err)
	}
	t.Prompt = string(evidence)
	sandbox.Client = &http.Client{Transport: sortedFields{sandbox.Client.Transport}}
	var judgment harnessrpc.Judgment
	if judgment.Text, err = (worker{sandbox}).askOnce(ctx, t); err != nil {
		judgment.Failure = err.Error()
	}
	return json.NewEncoder(out).Encode(judgment)
}

func (w worker) askOnce(ctx context.Context, t harnessrpc.Turn) (string, error) {
	m, err := w.model(t, nil)
	if err != nil {
		return "", err
	}
	// Tokenizers seldom join two words, so no model takes fewer tokens than this for the message.
	fewestTokens := int64(0)
	for range strings.FieldsSeq(t.Prompt) {
		fewestTokens++
	}
	fewestTokens /= 2
	if t.ContextWindow > 0 && fewestTokens > t.ContextWindow {
		return "", errors.New(tooMuchEvidence)
	}
	conv := &conversation{Steps: []step{{Prompt: t.Prompt}}}
	m.learned = &conv.Learned
	reply, err := m.ask(ctx, conv)
	read := reply.tokens.Input + reply.tokens.CacheRead + reply.tokens.CacheWrite
	switch {
	case errors.Is(err, errTooLong):
		return "", errors.New(tooMuchEvidence + strings.TrimPrefix(err.Error(), errTooLong.Error()))
	case errors.Is(err, errRefused):
		return "", errors.New("the model refused to answer; reword the prompt, or choose another model")
	case err != nil:
		return "", err
	case reply.cut:
		return reply.text, errors.New("the model's reply was cut off at its limit on output; raise max_output, or lower effort")
	case read > 0 && read < fewestTokens:
		// Some servers, such as Ollama, drop what doesn't fit and report no error.
		return reply.text, fmt.Errorf("the model's server read only %d tokens, so %s", read, tooMuchEvidence)
	}
	return reply.text, nil
}

// sortedFields sorts the top-level fields of each request's JSON, so that equal requests have equal bytes. The SDKs add extra fields,
// such as the temperature, in a random order.
type sortedFields struct{ next http.RoundTripper }

func (s sortedFields) RoundTrip(request *http.Request) (*http.Response, error) {
	defer request.Body.Close()
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(request.Body).Decode(&fields); err != nil {
		return nil, err
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Body, request.ContentLength, request.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return s.next.RoundTrip(request)
}
