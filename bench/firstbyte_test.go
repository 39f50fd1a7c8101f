//go:build full

package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"holdco/api"
	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
	"holdco/office/specfile"
)

const (
	providerName, providerModel, providerKey = "api.anthropic.com", "claude-opus-5-5", "made-up-key"
	// replyPause is a pause after the first event of a reply, which stands for a model's thinking.
	replyPause       = 10 * time.Millisecond
	maxAddedMs       = 10
	requestsPerRound = 21
)

// This benchmark measures how much Holdco delays the first byte of a model's reply, by comparing requests from a worker's sandbox
// with direct requests. In both cases the client is in this process and reuses an open connection. Only the network namespace that
// it dials from differs.
var _ = row("firstbyte", func(t *testing.T) {
	d, plain, providersCA, renewProvider := deployWithProvider(t)
	worker, direct := d.idleModelClient(providerFirm("acme")), newModelClient(t, plain, providersCA, providerKey)

	spent := func() int64 {
		f, err := d.GetFirm(t.Context(), &api.Name{Name: "acme"})
		check(t, err)
		return f.GetTokensSpent()
	}
	for _, kilobytes := range []int{4, 400} {
		round := func(c *modelClient) float64 {
			renewProvider(standin.Script(standin.Reply{Text: "Go on."}))
			first, _ := c.medianTimes(kilobytes, "message_stop")
			return first
		}
		all := interleave(7, side{"from a worker's sandbox", func() float64 {
			before := spent()
			defer eventually(t, "the round is metered", func() bool { return spent()-before >= int64(requestsPerRound*kilobytes*1000/4) })
			return round(worker)
		}}, side{"direct", func() float64 { return round(direct) }})
		report(fmt.Sprintf("To a streamed reply's first byte, for a conversation of %d KB, p50; 3 servers", kilobytes), "ms", all[0], all[1], target{})
		fmt.Print(added(all[0], all[1], "ms", maxAddedMs))
	}
})

// deployWithProvider starts three servers, an agent, and a stand-in provider that plays the demo's playbook. It also returns a network
// from which to reach the provider directly, the provider's certificate, and serveProvider's renew.
func deployWithProvider(t *testing.T) (d *deployment, plain netns.NsHandle, ca string, renew func(standin.Answerer)) {
	needRoot(t) // Finding and entering a sandbox's network namespace needs root.
	plain, pemFile := wireOrigin(t), selfSigned(t, t.TempDir())
	renew = serveProvider(t, pemFile)
	book, err := playbook.Shipped("news-portal")
	check(t, err)
	renew(standin.Play(book))
	d = deploy(t, 3, "SSL_CERT_FILE="+pemFile)
	_, err = d.SetSecret(t.Context(), &api.SetSecretRequest{Name: "provider", Hosts: []string{providerName}, Value: providerKey})
	check(t, err)
	pem, err := os.ReadFile(pemFile)
	check(t, err)
	return d, plain, string(pem), renew
}

// providerFirm returns the demo's firm, with the stand-in provider's model and a human Board.
func providerFirm(name string) *api.FirmSpec {
	spec := specfile.Demo(name)
	spec.Budget, spec.Board, spec.Defaults.Model = 1_000_000_000, &api.BoardSpec{Mode: "human"}, "anthropic/"+providerModel
	return spec
}

// idleModelClient starts a firm, and returns a client in its CEO's network once the CEO waits for The Board.
func (d *deployment) idleModelClient(spec *api.FirmSpec) *modelClient {
	t := d.t
	_, err := d.StartFirm(t.Context(), spec)
	check(t, err)
	sandbox := spec.GetName() + "." + d.awaitIdle(spec.GetName(), 1)
	inSandbox := func(args ...string) string { return strings.TrimSpace(runIn(t, d.Client, sandbox, args...)) }
	c := newModelClient(t, networkOf(t, d.Client, sandbox), inSandbox("cat", "/run/holdco/ca.pem"), inSandbox("printenv", "ANTHROPIC_API_KEY"))
	c.address, _, _ = strings.Cut(inSandbox("getent", "ahostsv4", providerName), " ")
	return c
}

// serveProvider serves the stand-in provider over HTTPS. A stand-in keeps every request in memory, so call renew before each round
// to replace it with an empty one.
func serveProvider(t *testing.T, pemFile string) (renew func(standin.Answerer)) {
	var provider atomic.Pointer[standin.Server]
	listener, err := net.Listen("tcp", originAddress+":443")
	check(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		provider.Load().ServeHTTP(&pausingWriter{ResponseWriter: w}, r)
	})}
	go server.ServeTLS(listener, pemFile, pemFile) //nolint:errcheck // It only ends by being closed.
	t.Cleanup(func() { server.Close() })
	return func(answer standin.Answerer) { provider.Store(standin.New(answer, providerKey)) }
}

// pausingWriter flushes a stream's first event, and then pauses for replyPause.
type pausingWriter struct {
	http.ResponseWriter
	hasPaused bool
}

func (w *pausingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	if !w.hasPaused && bytes.HasSuffix(p, []byte("\n\n")) {
		w.hasPaused = true
		w.ResponseWriter.(http.Flusher).Flush()
		time.Sleep(replyPause)
	}
	return n, err
}

type modelClient struct {
	t            *testing.T
	transport    *http.Transport
	address, key string
	sent         int
}

func newModelClient(t *testing.T, network netns.NsHandle, ca, key string) *modelClient {
	c, roots := &modelClient{t: t, address: originAddress, key: key}, x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	c.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(context.Context, string, string) (conn net.Conn, err error) {
			err = within(network, func() error {
				conn, err = net.Dial("tcp", c.address+":443")
				return err
			})
			return conn, err
		}}
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

// medianTimes returns the median milliseconds to the first and the last byte of a reply, which must have the text want. It sends a
// conversation of tool calls and results many times, each time with a new last result.
func (c *modelClient) medianTimes(kilobytes int, want string) (first, last float64) {
	type object = map[string]any
	exchange := func(id string) []object {
		return []object{
			{"role": "assistant", "content": []object{{"type": "tool_use", "id": id, "name": "shell", "input": object{"command": "cat " + id}}}},
			{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": id, "content": strings.Repeat("A line of \"output\".\n", 82)}}}}
	}
	messages := []object{{"role": "user", "content": "Read the files."}}
	for i := range kilobytes/2 - 1 {
		messages = append(messages, exchange(fmt.Sprint("old", i))...)
	}
	var firsts, lasts []float64
	for range 1 + requestsPerRound {
		c.sent++
		body, err := json.Marshal(object{"model": providerModel, "max_tokens": 1000, "stream": true,
			"messages": append(messages, exchange(fmt.Sprint("new", c.sent))...)})
		check(c.t, err)
		time.Sleep(replyPause) // This stands for the time that a tool would run.
		first, last := c.timeReply(body, want)
		firsts, lasts = append(firsts, first.Seconds()*1000), append(lasts, last.Seconds()*1000)
	}
	return median(firsts[1:]), median(lasts[1:]) // The first request is left out, since it may have had to connect.
}

func (c *modelClient) timeReply(body []byte, want string) (first, last time.Duration) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, "https://"+providerName+"/v1/messages", bytes.NewReader(body))
	check(c.t, err)
	request.Header = http.Header{"X-Api-Key": {c.key}, "Anthropic-Version": {"2023-06-01"}, "Content-Type": {"application/json"}}
	began := time.Now()
	reply, err := c.transport.RoundTrip(request)
	check(c.t, err)
	defer reply.Body.Close()
	_, err = io.ReadFull(reply.Body, make([]byte, 1))
	first = time.Since(began)
	check(c.t, err)
	if rest, err := io.ReadAll(reply.Body); !bytes.Contains(rest, []byte(want)) {
		c.t.Fatalf("the reply is %s: %s (%v)", reply.Status, rest, err)
	}
	return first, time.Since(began)
}
