package service

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/site"
	"holdco/office/spec"
	"holdco/server"
)

const howPodsAsk = "A request for it has been filed. A worker can also ask for pods:HOST, with the request_access tool."

// kubernetes is the kind of production in which a firm runs its product on its own Kubernetes node, in a sandbox.
type kubernetes struct{}

func (kubernetes) register(s *service, calls grpc.ServiceRegistrar, access server.Access) {
	officerpc.RegisterClustersServer(calls, kubeForemanAPI{foremanAPI: foremanAPI{service: s}})
	allowAgents(access, officerpc.Clusters_ServiceDesc)
	api.RegisterProductionServer(calls, productionAPI{service: s})
	access.Allow(server.PerFirm(server.Viewers), api.Production_ServiceDesc, "ListWorkloads", "GetPodLog")
}

func (kubernetes) releasesManifests() bool { return true }

func (kubernetes) sandboxName() string { return spec.KubeSandbox }

func (kubernetes) sandboxStatus(head *officerpc.Head) (placement, failure string) {
	return head.GetClusterReady(), head.GetClusterFailure()
}

func (kubernetes) sandboxWiring(d *draft, wanted office.WantedSandbox) *wire.Wiring {
	o := office.KubeOrdersOf(d.firm, d.tx.Now)
	// The encoding must be deterministic, or every change to the firm would change the sandbox's wiring. Marshal can't fail here.
	orders, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&officerpc.ClusterOrders{Levels: o.Levels, Wipes: o.Wipes, Flushes: o.Flushes, Release: o.Release, Manifests: o.Manifests})
	return &wire.Wiring{Attendant: officerpc.KubePlugin, Movable: true, Ask: true, HowToAsk: howPodsAsk, Rules: wanted.Rules, Orders: orders}
}

// addRoutes sends a worker's requests for the product, and for the Kubernetes API, to the Kubernetes sandbox.
func (kubernetes) addRoutes(f firm, wiring *wire.Wiring) {
	sandbox := officerpc.SandboxName(f.name, spec.KubeSandbox)
	for _, route := range wiring.GetRoutes() {
		if route.GetService() == officerpc.AppsService {
			route.Sandbox = sandbox
		}
	}
	wiring.Routes = append(wiring.Routes, &wire.Route{Name: office.KubeHost(office.InnerName(f)), Port: 80, Sandbox: sandbox, Service: officerpc.KubeAPIService})
}

func (kubernetes) addToBrief(f firm, brief *officerpc.Brief) {
	brief.ClusterUrl = "http://" + office.KubeHost(office.InnerName(f))
}

// kubeForemanAPI implements the Clusters service, which package kubegateway calls from the host of a Kubernetes sandbox.
type kubeForemanAPI struct {
	foremanAPI
	officerpc.UnimplementedClustersServer
}

func (a kubeForemanAPI) GetCluster(ctx context.Context, p *wire.Placement) (*officerpc.ClusterStart, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.KubePlugin)
	if err != nil {
		return nil, err
	}
	saved := office.LastKubeSnapshot(caller)
	return &officerpc.ClusterStart{Company: caller.summary().GetCompany(), Checkpoint: saved.Objects, Wiped: saved.Wiped, Applied: saved.Applied,
		InnerName: office.InnerName(caller)}, nil
}

func (a kubeForemanAPI) ClusterUp(ctx context.Context, r *officerpc.ClusterState) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.KubePlugin, nil, func(d *draft, caller callingSandbox) error {
		head := proto.CloneOf(caller.head())
		head.ClusterReady, head.ClusterFailure = r.GetSandbox().Key(), r.GetFailure()
		d.setHead(head)
		return d.reportSandboxStates()
	})
}

func (a kubeForemanAPI) ClusterSaved(ctx context.Context, r *officerpc.ClusterSave) (*emptypb.Empty, error) {
	if err := a.checkBlob(ctx, r.GetCheckpoint()); err != nil {
		return nil, err
	}
	return a.report(ctx, r.GetSandbox(), officerpc.KubePlugin, office.KubeSnapshot{Objects: r.GetCheckpoint(), Unsaved: r.GetUnsaved(), Wiped: r.GetWiped(),
		Flushed: r.GetFlushed(), Applied: r.GetApplied(), Problem: r.GetProblem()})
}

func (a kubeForemanAPI) ClusterUsed(ctx context.Context, r *officerpc.ClusterUse) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), officerpc.KubePlugin, office.KubeUsed{Worker: r.GetWorker(), Prod: r.GetProd(), Allowed: r.GetAllowed(), What: r.GetWhat()})
}

func (a kubeForemanAPI) SiteSeen(ctx context.Context, r *officerpc.SiteLook) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), officerpc.KubePlugin, office.KubeSiteChecked{Wiped: r.GetWiped(), Applied: r.GetApplied(), OK: r.GetProblem() == "", Problem: r.GetProblem()})
}

func (a kubeForemanAPI) AskPods(ctx context.Context, r *officerpc.Question) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), officerpc.KubePlugin, office.PodConnectionBlocked{Host: r.GetHost(), Port: int(r.GetPort())})
}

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
		return preconditionError("%s has a static site; only a firm with `production: kubernetes` has workloads", name)
	case !office.KubeUp(f):
		return preconditionError("the cluster of %s is not running; `holdco firm steps %[1]s` shows whether it is starting or gone", name)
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
		// Turn keep-alives off, because a connection is tied to the sandbox's current host, and the sandbox may move between requests.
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
