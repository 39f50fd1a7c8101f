package service

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/site"
	"holdco/office/spec"
)

const (
	inspectTimeout = 30 * time.Second
	// responseTimeout is how long a firm's product may take to begin a response.
	responseTimeout = 5 * time.Minute
)

// productionAPI implements the public Production service, by passing each request to the host of the firm's Kubernetes sandbox.
type productionAPI struct {
	*service
	api.UnimplementedProductionServer
}

func (p productionAPI) ListWorkloads(ctx context.Context, r *api.Name) (*api.ListWorkloadsResponse, error) {
	reply := &api.ListWorkloadsResponse{}
	return reply, p.inspect(ctx, r.GetName(), officerpc.InspectWorkloads, r, reply)
}

func (p productionAPI) GetPodLog(ctx context.Context, r *api.PodLogRequest) (*api.PodLog, error) {
	reply := &api.PodLog{}
	return reply, p.inspect(ctx, r.GetName(), officerpc.InspectLog, r, reply)
}

func (p productionAPI) inspect(ctx context.Context, name, path string, question, answer proto.Message) error {
	f, err := p.findFirm(ctx, p.newView(), name)
	switch {
	case err != nil:
		return err
	case f.production() != kubernetes{}:
		return status.Errorf(codes.FailedPrecondition, "%s has a static site; only a firm with `production: kubernetes` has workloads", name)
	case !office.KubeUp(f):
		return status.Errorf(codes.FailedPrecondition, "the cluster of %s is not running; `holdco firm steps %[1]s` shows whether it is starting or gone", name)
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	conn, err := p.engine.DialService(ctx, officerpc.SandboxName(name, spec.KubeSandbox), officerpc.InspectService)
	if err != nil {
		return err
	}
	return officerpc.Inspect(ctx, conn, path, question, answer)
}

// serveSite proxies a visitor's request to the site in the firm's prod namespace, through the Kubernetes sandbox's host.
func (kubernetes) serveSite(s *service, w http.ResponseWriter, r *http.Request, f firm) {
	switch {
	case office.KubeUp(f):
	case f.summary().GetOutcome() != "" && f.sandbox(spec.KubeSandbox) == nil:
		http.Error(w, "This firm has ended, and its cluster has been taken down.", http.StatusGone)
		return
	case office.LastKubeSnapshot(f).Objects == nil:
		site.Placeholder(f.summary().GetCompany()).ServeHTTP(w, r)
		return
	default:
		http.Error(w, "The firm's cluster is starting again.", http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.ReverseProxy{FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		// A connection leads to one placement of one firm's sandbox, so it must not be reused for another request.
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, ResponseHeaderTimeout: responseTimeout, MaxResponseHeaderBytes: 256 << 10,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
				defer cancel()
				return s.engine.DialService(ctx, officerpc.SandboxName(f.name, spec.KubeSandbox), officerpc.AppsService)
			}},
		Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", spec.KubeSandbox },
		ModifyResponse: func(response *http.Response) error {
			site.Confine(response.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The firm's cluster does not answer just now.", http.StatusServiceUnavailable)
		}}
	proxy.ServeHTTP(site.WithoutHints(w), r)
}
