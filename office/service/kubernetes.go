package service

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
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
	allow(access, server.PerFirm(server.Viewers), api.Production_ServiceDesc, "ListWorkloads", "GetPodLog")
}

func (kubernetes) releasesManifests() bool { return true }

func (kubernetes) sandboxName() string { return spec.KubeSandbox }

func (kubernetes) sandboxStatus(head *officerpc.Head) (placement, failure string) {
	return head.GetClusterReady(), head.GetClusterFailure()
}

func (kubernetes) sandboxWiring(d *draft, wanted office.WantedSandbox) *wire.Wiring {
	o := office.KubeOrdersOf(d.firm, d.tx.Now)
	// The encoding must be deterministic, or every change to the firm would rewire the sandbox. It can't fail.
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

// report applies a report from the host of a Kubernetes sandbox. Applying the same report twice does no harm.
func (a kubeForemanAPI) report(ctx context.Context, p *wire.Placement, command office.Command) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, p, officerpc.KubePlugin, nil, func(d *draft, _ callingSandbox) error { return d.apply(command) })
}

func (a kubeForemanAPI) ClusterSaved(ctx context.Context, r *officerpc.ClusterSave) (*emptypb.Empty, error) {
	if err := a.checkBlob(ctx, r.GetCheckpoint()); err != nil {
		return nil, err
	}
	return a.report(ctx, r.GetSandbox(), office.KubeSnapshot{Objects: r.GetCheckpoint(), Unsaved: r.GetUnsaved(), Wiped: r.GetWiped(),
		Flushed: r.GetFlushed(), Applied: r.GetApplied(), Problem: r.GetProblem()})
}

func (a kubeForemanAPI) ClusterUsed(ctx context.Context, r *officerpc.ClusterUse) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), office.KubeUsed{Worker: r.GetWorker(), Prod: r.GetProd(), Allowed: r.GetAllowed(), What: r.GetWhat()})
}

func (a kubeForemanAPI) SiteSeen(ctx context.Context, r *officerpc.SiteLook) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), office.KubeSiteChecked{Wiped: r.GetWiped(), Applied: r.GetApplied(), OK: r.GetProblem() == "", Problem: r.GetProblem()})
}

func (a kubeForemanAPI) AskPods(ctx context.Context, r *officerpc.Question) (*emptypb.Empty, error) {
	return a.report(ctx, r.GetSandbox(), office.PodConnectionBlocked{Host: r.GetHost(), Port: int(r.GetPort())})
}
