package kubegateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/internal/pipe"
	"holdco/internal/watched"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

const (
	// A node has this long to become ready. A VM gets longer, because its CPU may be emulated.
	bootTimeout   = 5 * time.Minute
	vmBootTimeout = 20 * time.Minute
	// useReportInterval is the least time between two reports to the servers of similar Kubernetes requests by one worker, unless both are
	// changes and another worker made a change in between. The record still gets an event for every one.
	useReportInterval = 30 * time.Second
)

// kubePlugin is the plugin for a firm's Kubernetes sandbox. It boots the node, and applies the servers' orders: grants, releases and wipes.
type kubePlugin struct {
	plugin.Base
	kubeOffice officerpc.ClustersClient
	gateway    gateway
	orders     atomic.Pointer[officerpc.ClusterOrders]
	// changed says that a worker has changed something since the last snapshot began.
	changed atomic.Bool
	node    watched.Value[*kubeNode] // nil until the node is ready

	mu sync.Mutex
	// reported holds when each kind of apiUse was last reported to the servers. lastChanger is the worker who
	// made the last reported change.
	reported    map[apiUse]time.Time
	lastChanger string
}

// Hooks starts the plugin for a firm's Kubernetes sandbox. conn leads to the servers.
func Hooks(sandbox agent.Sandbox, conn grpc.ClientConnInterface) agent.Hooks {
	p := &kubePlugin{Base: plugin.NewBase(sandbox, conn), kubeOffice: officerpc.NewClustersClient(conn), reported: map[apiUse]time.Time{}}
	p.gateway = gateway{plugin: p, open: map[*connection]bool{}}
	return agent.Hooks{Run: p.run, Serve: p.serve, Configure: p.configure, Ask: p.requestAccess}
}

// awaitNode waits for the node to be ready, and returns nil if ctx ends first.
func (p *kubePlugin) awaitNode(ctx context.Context) *kubeNode {
	node, _ := p.node.Await(ctx, func(node *kubeNode) bool { return node != nil })
	return node
}

func (p *kubePlugin) configure(encoded []byte) {
	orders := &officerpc.ClusterOrders{}
	if proto.Unmarshal(encoded, orders) != nil {
		orders.Reset() // Fail closed: with no orders, nobody has a grant.
	}
	p.orders.Store(orders)
	p.gateway.setLevels(orders.GetLevels())
}

func (p *kubePlugin) run(ctx context.Context, guest *channel.Client) {
	var start *officerpc.ClusterStart
	var snapshot []byte
	if !p.Retry(ctx, "fetching the cluster's checkpoint", func() (err error) {
		start, err = p.kubeOffice.GetCluster(ctx, p.Placement)
		if start.GetCheckpoint() != nil {
			snapshot, err = p.Fetch(ctx, start.GetCheckpoint())
		}
		return err
	}) {
		return
	}
	state, began := &officerpc.ClusterState{Sandbox: p.Placement}, time.Now()
	node, err := p.boot(ctx, guest, snapshot)
	if plugin.SessionErr(ctx, guest) != nil {
		return
	}
	if err != nil {
		state.Failure = plugin.UTF8(err.Error())
	}
	p.Record(record.Freeform("cluster", map[string]any{"ready": err == nil, "failure": state.Failure, "milliseconds": time.Since(began).Milliseconds()}))
	if err == nil {
		node.company = start.GetCompany()
		p.node.Store(node)
		defer p.node.Store(nil)
	}
	plugin.Call(ctx, &p.Base, "reporting on the cluster", p.kubeOffice.ClusterUp, state)
	if err == nil {
		p.reconcile(ctx, node, start)
	}
	<-ctx.Done()
}

// boot returns a node that is ready for workers, or an error that includes the node's log.
func (p *kubePlugin) boot(ctx context.Context, guest *channel.Client, snapshot []byte) (*kubeNode, error) {
	limit := bootTimeout
	if p.Profile.GetIsolation() == "vm" {
		limit = vmBootTimeout
	}
	errLate := fmt.Errorf("the node was not ready in %s", limit)
	nodeCtx, stop := context.WithCancelCause(ctx)
	late := time.AfterFunc(limit, func() { stop(errLate) })
	defer late.Stop()
	node, err := openNode(nodeCtx, guest, p.Profile.GetMemory(), stop)
	if err == nil {
		err = node.prepare(nodeCtx, func() error { return p.restore(nodeCtx, node, snapshot) })
	}
	switch cause := context.Cause(nodeCtx); {
	case errors.Is(cause, errLate):
		if node == nil {
			err = errors.New("its API has not answered")
		}
		return nil, fmt.Errorf("%w: %.1000s\n%s", errLate, fmt.Sprint(err), nodeLog(ctx, guest))
	case cause != nil || err != nil:
		stop(err)
		return nil, cmp.Or(cause, err)
	}
	// If the node dies from here on, the sandbox fails, and its replacement is given the last snapshot.
	context.AfterFunc(nodeCtx, func() {
		if plugin.SessionErr(ctx, guest) == nil {
			p.Fail(context.Cause(nodeCtx))
		}
	})
	return node, nil
}

func (p *kubePlugin) restore(ctx context.Context, node *kubeNode, snapshot []byte) error {
	if snapshot == nil {
		return nil
	}
	refused, err := node.restore(ctx, snapshot)
	if err == nil {
		p.Record(record.Freeform(events.KindRestored, map[string]any{"bytes": len(snapshot), "refused": plugin.UTF8(strings.Join(refused, "\n"))}))
	}
	return err
}

// serve answers a connection that was routed to this sandbox. from is the sandbox that made it, or "" if a server did.
func (p *kubePlugin) serve(ctx context.Context, service, from string, conn net.Conn) {
	defer conn.Close()
	if service == officerpc.KubeAPIService {
		_, worker := officerpc.SplitName(from)
		p.gateway.serve(ctx, conn, worker)
		return
	}
	pipe.ServeHTTP(ctx, conn, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch node := p.awaitNode(r.Context()); {
		case node == nil:
		case service == officerpc.AppsService:
			node.serveSite(w, r)
		case service == officerpc.InspectService && from == "":
			officerpc.AnswerInspection(w, r, node.workloads, node.podLog)
		}
	})})
}

func (p *kubePlugin) recordUse(ctx context.Context, use apiUse) {
	action, namespace := "deny", dev
	if use.Allowed {
		action = "allow"
		p.changed.Store(true)
	}
	if use.Prod {
		namespace = prod
	}
	p.Record(events.Kubernetes{Worker: use.Worker, Action: action, Namespace: namespace, Method: use.Method, Object: plugin.UTF8(use.Object), Text: use.Text})
	kind := apiUse{Worker: use.Worker, Prod: use.Prod, Allowed: use.Allowed}
	p.mu.Lock()
	known := time.Since(p.reported[kind]) < useReportInterval && (!use.Allowed || p.lastChanger == use.Worker)
	p.mu.Unlock()
	if known {
		return
	}
	// The report must reach the servers even if the worker hangs up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), plugin.ServerTimeout)
	defer cancel()
	if _, err := p.kubeOffice.ClusterUsed(ctx, &officerpc.ClusterUse{Sandbox: p.Placement, Worker: use.Worker, Prod: use.Prod, Allowed: use.Allowed,
		What: plugin.UTF8(use.Method + " " + use.Object)}); err != nil {
		p.Log.Warn("the office did not hear of a use of the cluster", "cause", status.Convert(err).Message())
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reported[kind] = time.Now()
	if use.Allowed {
		p.lastChanger = use.Worker
	}
}

// requestAccess asks the office for access to an address that a pod was blocked from. If that fails, the pod's next try asks again.
func (p *kubePlugin) requestAccess(host string, port int) {
	ctx, cancel := context.WithTimeout(context.Background(), plugin.ServerTimeout)
	defer cancel()
	_, _ = p.kubeOffice.AskPods(ctx, &officerpc.Question{Sandbox: p.Placement, Host: plugin.UTF8(host), Port: int32(port)})
}

// WriteKubeconfig gives a worker a kubeconfig for url, which holds no credential. It does nothing if url is empty.
func WriteKubeconfig(ctx context.Context, guest *channel.Client, url string) error {
	if url == "" {
		return nil
	}
	const config = `apiVersion: v1
kind: Config
clusters: [{name: firm, cluster: {server: %q}}]
contexts: [{name: firm, context: {cluster: firm, namespace: dev}}]
current-context: firm
`
	return guest.WriteFile(ctx, channel.Home+"/.kube/config", 0o600, strings.NewReader(fmt.Sprintf(config, url)))
}
