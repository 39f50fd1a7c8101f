package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

// relay is an HTTP proxy between Codex and its model, on the sandbox's loopback. It edits requests (codexrelay_request.go) and replies
// (codexrelay_reply.go), because Codex lacks settings and hooks that the other harnesses have. It can reach only what the worker's
// shell can reach, since its requests also pass through netguard.
type relay struct {
	worker  Worker
	turn    harnessrpc.Turn
	url     string
	server  *http.Server
	hasBash bool

	// serving lets one request through at a time, and guards the next four fields.
	serving sync.Mutex
	// stale holds the staleKey of each reasoning item that the provider has rejected.
	stale map[[32]byte]bool
	// rejected lists the optionalParameters that the provider has rejected.
	rejected []string
	// notes holds, by call id, text to append to that call's result in every request.
	notes map[string]string
	// offered has the tools of the last request.
	offered []object

	mu           sync.Mutex
	requestsLeft int
	pending      replyStats
	// awaited names the call or shell session whose end deliverCall is waiting for. ended then receives true if it succeeded.
	awaited string
	ended   chan bool
	// stopped holds a note for each shell session that reached the time limit, until the model is told.
	stopped []string
}

func startRelay(w Worker, t harnessrpc.Turn) (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for its model requests: %w", err)
	}
	r := &relay{worker: w, turn: t, url: "http://" + listener.Addr().String(), stale: map[[32]byte]bool{}}
	_, err = exec.LookPath("bash")
	r.hasBash = err == nil
	routes := http.NewServeMux()
	routes.HandleFunc("POST /responses", r.serve)
	r.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = r.server.Serve(listener) }() // Serve returns only when the server is closed.
	return r, nil
}

// allow sets how many more model requests the relay will pass on in this turn.
func (r *relay) allow(requests int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requestsLeft = requests
}

// collect adds to turn the statistics of the replies since collect was last called.
func (r *relay) collect(turn *turnState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	turn.tokens.Add(r.pending.tokens)
	turn.replies += r.pending.replies
	turn.cut, turn.refused, turn.tooLong = r.pending.cut, r.pending.refused, r.pending.tooLong
	r.pending = replyStats{}
}

// record updates the counts of replies under the lock.
func (r *relay) record(change func(*replyStats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.pending)
}

func (r *relay) hasRequestsLeft() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pending.replies < r.requestsLeft
}

func (r *relay) serve(out http.ResponseWriter, in *http.Request) {
	r.serving.Lock()
	defer r.serving.Unlock()
	var request object
	decoder := json.NewDecoder(http.MaxBytesReader(out, in.Body, maxLine))
	decoder.UseNumber()
	if err := decoder.Decode(&request); err != nil || request == nil {
		http.Error(out, fmt.Sprintf("the request is not a JSON object of at most %d MiB", maxLine>>20), http.StatusBadRequest)
		return
	}
	if !r.hasRequestsLeft() {
		http.Error(out, errRequestLimit.Error(), http.StatusBadRequest)
		return
	}
	r.adapt(in.Context(), request)
	status, body, err := r.post(in.Context(), request)
	for err == nil && slices.Contains(rejections, status) && r.dropRejected(request, body) {
		status, body, err = r.post(in.Context(), request)
	}
	switch {
	case err != nil:
		failReply(out, "", err.Error())
	case status == http.StatusOK:
		r.deliver(in.Context(), out, readReply(body))
	case slices.Contains(rejections, status) && models.SaysTooLong(string(body)):
		r.record(func(o *replyStats) { o.tooLong = true })
		failReply(out, tooLongCode, string(body))
	default:
		// Send the error as a failed reply, because for some HTTP statuses Codex replaces the provider's message.
		failReply(out, "", fmt.Sprintf("HTTP %d: %s", status, body))
	}
}

// rejections are the statuses with which a provider rejects a request's content, so that a changed request might work.
var rejections = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

// post sends a request to the provider. It has no timeout and no retries, since netguard provides both.
func (r *relay) post(ctx context.Context, request object) (status int, body []byte, err error) {
	if body, err = json.Marshal(request); err != nil {
		return 0, nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, r.turn.ClientURL()+"/responses", bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	post.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}, "Authorization": {"Bearer " + Key(r.turn)}}
	response, err := r.worker.Client.Do(post)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxLine))
	return response.StatusCode, body, err
}
