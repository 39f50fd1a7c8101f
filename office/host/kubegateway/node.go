// Package kubegateway runs on a host, in the agent, as the plugin for a firm's Kubernetes sandbox. It starts the node, isolates
// the namespaces dev and prod, gives workers their accounts, proxies their requests and the site's visitors, and saves the firm's
// objects. It speaks only to the Kubernetes API, so any distribution will do. It gives no worker a credential, and limits the
// size of everything that it reads from the node.
package kubegateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"holdco/internal/channel"
	"holdco/internal/pipe"
	"holdco/internal/rpc"
	"holdco/office/guestcmd"
	"holdco/office/host/internal/spool"
)

// The namespaces. Workers have no rights in accountsNamespace, which holds their ServiceAccounts.
const (
	dev               = "dev"
	prod              = "prod"
	accountsNamespace = "holdco"
)

const (
	apiURL = "https://" + guestcmd.KubeAPI
	// nodeMemory is the part of the sandbox's memory that is reserved for Kubernetes' own programs.
	nodeMemory = 1 << 30
	// maxResponse limits the bytes of the API's response to one of the host's own requests, and callTimeout limits that request's time.
	maxResponse  = 64 << 20
	callTimeout  = 2 * time.Minute
	maxLog       = 16 << 10
	pollInterval = 200 * time.Millisecond
)

// kubeNode is the host's connection to a running Kubernetes node, and works until the context given to openNode ends. Connections that
// are given to trunk are multiplexed into the sandbox over one command's standard input and output.
type kubeNode struct {
	guest *channel.Client
	trunk *pipe.Listener
	// podMemory is how many bytes of memory all pods together may use.
	podMemory int64

	// admin and objects act as the Kubernetes administrator. anonymous acts as the account that a request's token names.
	admin     *http.Client
	objects   dynamic.Interface
	anonymous *http.Transport

	// tokens holds each account's token. The host sends them only to the API server.
	tokensMu sync.Mutex
	tokens   map[string]token

	site siteState
	// company is the firm's company name, for the page that is shown until the firm has a site.
	company string
}

// openNode starts the node unless it is running, and returns once its API answers. memory is the sandbox's memory in bytes. If
// the node ends before ctx does, died is called with the node's log.
func openNode(ctx context.Context, guest *channel.Client, memory int64, died func(error)) (*kubeNode, error) {
	c := &kubeNode{guest: guest, podMemory: memory - nodeMemory, trunk: pipe.NewListener(&net.UnixAddr{Name: "node"}), tokens: map[string]token{}}
	var printed bytes.Buffer
	var credentials guestcmd.KubeCredentials
	if err := runKubeCommand(ctx, guest, nil, spool.Limit(&printed, maxLog), guestcmd.KubeStart, fmt.Sprint(c.podMemory)); err != nil {
		return nil, err
	}
	err := json.Unmarshal(printed.Bytes(), &credentials)
	config, unusable := credentials.TLS()
	if err := cmp.Or(err, unusable); err != nil {
		return nil, fmt.Errorf("the node's credentials: %w", err)
	}
	near, far, err := pipe.Pair()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { near.Close() })
	go func() {
		defer c.trunk.Close()
		defer near.Close()
		_ = channel.Carry(near, c.trunk) // If this fails, the KubeTrunk command below ends too, and reports why.
	}()
	go func() {
		defer far.Close()
		if err := runKubeCommand(ctx, guest, far, far, guestcmd.KubeTrunk); ctx.Err() == nil && !errors.Is(err, channel.ErrLost) {
			died(cmp.Or(err, errors.New("the link to the node has ended")))
		}
	}()

	c.anonymous, c.site.transport = c.transport(ctx), c.transport(ctx)
	c.anonymous.TLSClientConfig = config.Clone()
	c.anonymous.TLSClientConfig.Certificates = nil
	administrator := c.transport(ctx)
	administrator.TLSClientConfig = config
	c.admin = &http.Client{Transport: limitedTransport{administrator}, Timeout: callTimeout}
	c.objects, err = dynamicClient(c.admin)
	return c, err
}

func dynamicClient(over *http.Client) (dynamic.Interface, error) {
	return dynamic.NewForConfigAndClient(&rest.Config{Host: apiURL, QPS: -1, WarningHandler: rest.NoWarnings{}}, over)
}

// runKubeCommand runs a subcommand of guestcmd.Kubernetes in the sandbox. If that fails, the error holds its standard error.
func runKubeCommand(ctx context.Context, guest *channel.Client, in io.Reader, out io.Writer, args ...string) error {
	err := guest.RunChecked(ctx, channel.Command{Args: append([]string{channel.GuestBinary, guestcmd.Kubernetes}, args...),
		Root: true, Helper: true, Stdin: in, Stdout: out, Stderr: spool.Limit(io.Discard, maxLog)})
	if exit, ok := errors.AsType[*channel.ExitError](err); ok {
		return errors.New(cmp.Or(exit.Stderr, fmt.Sprint("the node's command ended with status ", exit.Status)))
	}
	return err
}

// nodeLog returns the last lines that each of the node's programs logged. It ignores errors, and may return only some of them.
func nodeLog(ctx context.Context, guest *channel.Client) string {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var log bytes.Buffer
	_ = runKubeCommand(ctx, guest, nil, spool.Limit(&log, maxLog), guestcmd.KubeLog)
	return log.String()
}

// transport returns an HTTP transport whose connections are dialled from inside the sandbox.
func (c *kubeNode) transport(ctx context.Context) *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			near, far, err := pipe.Pair()
			if err != nil {
				return nil, err
			}
			_, _ = io.WriteString(near, address+"\n") // A failure shows at the next write.
			c.trunk.Give(far)
			return near, nil
		}}
	context.AfterFunc(ctx, t.CloseIdleConnections)
	return t
}

// limitedTransport cuts each response's body off at maxResponse bytes.
type limitedTransport struct{ http.RoundTripper }

func (b limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}

// retry calls try until it succeeds. If ctx ends first, it returns the last failure.
func retry(ctx context.Context, try func() error) error {
	var last error
	for wait := pollInterval; ; wait = min(wait*5/4, 10*pollInterval) {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if !rpc.Sleep(ctx, wait) {
			return last
		}
	}
}
