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
	"holdco/server"
)

const howPodsAsk = "A request for it has been filed. A worker can also ask for pods:HOST, with the request_access tool."

type kubeForemanAPI struct {
	foremanAPI
	officerpc.UnimplementedClustersServer
}

func (s *service) registerKubernetes(calls grpc.ServiceRegistrar, access server.Access) {
	officerpc.RegisterClustersServer(calls, kubeForemanAPI{foremanAPI: foremanAPI{service: s}})
	api.RegisterProductionServer(calls, productionAPI{service: s})
	for _, method := range officerpc.Clusters_ServiceDesc.Methods {
		access["/"+officerpc.Clusters_ServiceDesc.ServiceName+"/"+method.MethodName] = server.Agents
	}
	access[api.Production_ListWorkloads_FullMethodName] = server.PerFirm(server.Viewers)
	access[api.Production_GetPodLog_FullMethodName] = server.PerFirm(server.Viewers)
}

func (d *draft) clusterWiring(place office.WantedSandbox) *wire.Wiring {
	o := office.KubeOrdersOf(d.firm, d.tx.Now)
	// The same orders must be the same bytes, or every change would rewire the sandbox. No field can fail.
	orders, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&officerpc.ClusterOrders{Levels: o.Levels, Wipes: o.Wipes, Flushes: o.Flushes, Release: o.Release, Manifests: o.Manifests})
	return &wire.Wiring{Attendant: officerpc.ClusterAttendant, Movable: true, Ask: true, HowToAsk: howPodsAsk, Rules: place.Rules, Orders: orders}
}

// routeToCluster leads a worker to the firm's cluster, and to the product there.
func (f firm) routeToCluster(wiring *wire.Wiring) {
	if !office.OnKubernetes(f) {
		return
	}
	cluster := officerpc.SandboxName(f.name, office.ClusterPlace)
	for _, route := range wiring.GetRoutes() {
		if route.GetService() == officerpc.AppsService {
			route.Sandbox = cluster
		}
	}
	wiring.Routes = append(wiring.Routes, &wire.Route{Name: office.KubeHost(office.InnerName(f)), Port: 80, Sandbox: cluster, Service: officerpc.ClusterService})
}

// clusterURL is empty for a firm that has no cluster.
func (f firm) clusterURL() string {
	if !office.OnKubernetes(f) {
		return ""
	}
	return "http://" + office.KubeHost(office.InnerName(f))
}

// withClusterHost adds the host of the firm's cluster, which enforces a part of each grant on it.
func (f firm) withClusterHost(host string) []string {
	if other := f.sandbox(office.ClusterPlace).GetInfo().GetHost(); other != "" {
		return []string{host, other}
	}
	return []string{host}
}

func (d kubeForemanAPI) GetCluster(ctx context.Context, p *wire.Placement) (*officerpc.ClusterStart, error) {
	v, err := activeCaller(ctx, d.engine.State().View(), p, officerpc.ClusterAttendant)
	if err != nil {
		return nil, err
	}
	saved := office.LastKubeSnapshot(v)
	return &officerpc.ClusterStart{Company: v.summary().GetCompany(), Checkpoint: saved.Objects, Wiped: saved.Wiped, Applied: saved.Applied,
		InnerName: office.InnerName(v)}, nil
}

func (d kubeForemanAPI) ClusterUp(ctx context.Context, r *officerpc.ClusterState) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, d.changeAsCaller(ctx, r.GetSandbox(), officerpc.ClusterAttendant, nil, func(draft *draft, v callingSandbox) error {
		head := proto.CloneOf(v.head())
		head.ClusterReady, head.ClusterFailure = r.GetSandbox().Key(), r.GetFailure()
		draft.setHead(head)
		return draft.reportSandboxStates()
	})
}

// report applies what the host of a firm's cluster says. Hearing it twice does no harm.
func (d kubeForemanAPI) report(ctx context.Context, p *wire.Placement, command office.Command) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, d.changeAsCaller(ctx, p, officerpc.ClusterAttendant, nil, func(draft *draft, _ callingSandbox) error {
		_, err := draft.applyWithResult(command)
		return err
	})
}

func (d kubeForemanAPI) ClusterSaved(ctx context.Context, r *officerpc.ClusterSave) (*emptypb.Empty, error) {
	if err := d.checkBlob(ctx, r.GetCheckpoint()); err != nil {
		return nil, err
	}
	return d.report(ctx, r.GetSandbox(), office.KubeSnapshot{Objects: r.GetCheckpoint(), Unsaved: r.GetUnsaved(), Wiped: r.GetWiped(),
		Flushed: r.GetFlushed(), Applied: r.GetApplied(), Problem: r.GetProblem()})
}

func (d kubeForemanAPI) ClusterUsed(ctx context.Context, r *officerpc.ClusterUse) (*emptypb.Empty, error) {
	return d.report(ctx, r.GetSandbox(), office.KubeUsed{Worker: r.GetWorker(), Prod: r.GetProd(), Allowed: r.GetAllowed(), What: r.GetWhat()})
}

func (d kubeForemanAPI) SiteSeen(ctx context.Context, r *officerpc.SiteLook) (*emptypb.Empty, error) {
	return d.report(ctx, r.GetSandbox(), office.KubeSiteChecked{Wiped: r.GetWiped(), Applied: r.GetApplied(), OK: r.GetProblem() == "", Problem: r.GetProblem()})
}

func (d kubeForemanAPI) AskPods(ctx context.Context, r *officerpc.Question) (*emptypb.Empty, error) {
	return d.report(ctx, r.GetSandbox(), office.PodConnectionBlocked{Host: r.GetHost(), Port: int(r.GetPort())})
}
