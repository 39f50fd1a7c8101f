package foreman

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

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/internal/pipe"
	"holdco/office/host/kubegateway"
	"holdco/office/internal/officerpc"
)

const (
	// A node has this long to be ready. A VM's CPU may be emulated.
	bootLimit   = 5 * time.Minute
	vmBootLimit = 20 * time.Minute
	// repeatAfter is how long the office is spared a worker's further uses of the same kind. The record has them all.
	repeatAfter = 30 * time.Second
)

// cluster is the care of a firm's Kubernetes node.
type cluster struct {
	servers
	box     agent.Sandbox
	gateway kubegateway.Gateway
	orders  atomic.Pointer[officerpc.ClusterOrders]
	// changed says that a worker has changed something since the last checkpoint began.
	changed atomic.Bool
	node    latch[*readyNode]

	mu sync.Mutex
	// reported is when the office last heard of each kind of use, and changer whom it last heard of making a change.
	reported map[kubegateway.Use]time.Time
	changer  string
}

type readyNode struct {
	*kubegateway.Cluster
	company string
}

func (s servers) attendCluster(box agent.Sandbox) agent.Hooks {
	c := &cluster{servers: s, box: box, reported: map[kubegateway.Use]time.Time{}}
	c.gateway.Used = c.used
	c.gateway.Cluster = func(ctx context.Context) *kubegateway.Cluster {
		if node := c.node.await(ctx); node != nil {
			return node.Cluster
		}
		return nil
	}
	return agent.Hooks{Run: c.run, Serve: c.serve, Configure: c.obey, Ask: c.ask}
}

func (c *cluster) obey(encoded []byte) {
	orders := &officerpc.ClusterOrders{}
	if proto.Unmarshal(encoded, orders) != nil {
		orders.Reset() // and so nobody has a grant
	}
	c.orders.Store(orders)
	c.gateway.SetLevels(orders.GetLevels())
}

func (c *cluster) run(ctx context.Context, guest *channel.Client) {
	var start *officerpc.ClusterStart
	var checkpoint []byte
	if !persist(ctx, c.box.Log, "fetching the cluster's checkpoint", func() (err error) {
		if start, err = c.clusters.GetCluster(ctx, c.box.Placement); start.GetCheckpoint() != nil {
			checkpoint, err = c.fetch(ctx, start.GetCheckpoint())
		}
		return err
	}) {
		return
	}
	state, began := &officerpc.ClusterState{Sandbox: c.box.Placement}, time.Now()
	node, err := c.boot(ctx, guest, checkpoint)
	if over(ctx, guest) != nil {
		return
	} else if err != nil {
		state.Failure = text(err.Error())
	}
	c.box.Record("cluster", map[string]any{"ready": err == nil, "failure": state.Failure, "milliseconds": time.Since(began).Milliseconds()})
	if err == nil {
		c.node.set(&readyNode{node, start.GetCompany()})
		defer c.node.set(nil)
	}
	persist(ctx, c.box.Log, "reporting on the cluster", func() error {
		_, err := c.clusters.ClusterUp(ctx, state)
		return err
	})
	if err == nil {
		c.tend(ctx, node, start)
	}
	<-ctx.Done()
}

// boot returns a node that is ready for workers, or else why there is none, with its log.
func (c *cluster) boot(ctx context.Context, guest *channel.Client, checkpoint []byte) (*kubegateway.Cluster, error) {
	limit := bootLimit
	if c.box.Profile.GetIsolation() == "vm" {
		limit = vmBootLimit
	}
	errLate := fmt.Errorf("the node was not ready in %s", limit)
	life, end := context.WithCancelCause(ctx)
	late := time.AfterFunc(limit, func() { end(errLate) })
	defer late.Stop()
	node, err := kubegateway.Open(life, guest, c.box.Profile.GetMemory(), end)
	if err == nil {
		err = node.Furnish(life, func() error { return c.restore(life, node, checkpoint) })
	}
	switch cause := context.Cause(life); {
	case errors.Is(cause, errLate):
		if node == nil {
			err = errors.New("its API has not answered")
		}
		return nil, fmt.Errorf("%w: %.1000s\n%s", errLate, fmt.Sprint(err), kubegateway.Log(ctx, guest))
	case cause != nil || err != nil:
		end(err)
		return nil, cmp.Or(cause, err)
	}
	// A node that dies from here on is replaced, and given the checkpoint.
	context.AfterFunc(life, func() {
		if over(ctx, guest) == nil {
			c.box.Fail(context.Cause(life))
		}
	})
	return node, nil
}

func (c *cluster) restore(ctx context.Context, node *kubegateway.Cluster, checkpoint []byte) error {
	if checkpoint == nil {
		return nil
	}
	refused, err := node.Restore(ctx, checkpoint)
	if err == nil {
		c.box.Record("restored", map[string]any{"bytes": len(checkpoint), "refused": text(strings.Join(refused, "\n"))})
	}
	return err
}

// serve takes a connection that the servers routed here. One with no from is a server's own.
func (c *cluster) serve(ctx context.Context, service, from string, conn net.Conn) {
	defer conn.Close()
	if service == officerpc.ClusterService {
		_, worker := officerpc.SplitName(from)
		c.gateway.Serve(ctx, conn, worker)
		return
	}
	pipe.ServeHTTP(ctx, conn, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch node := c.node.await(r.Context()); {
		case node == nil:
		case service == officerpc.AppsService:
			node.Site(node.company).ServeHTTP(w, r)
		case service == officerpc.InspectService && from == "":
			officerpc.AnswerInspection(w, r, node.Workloads, node.PodLog)
		}
	})})
}

func (c *cluster) used(ctx context.Context, use kubegateway.Use) {
	action, namespace := map[bool]string{true: "allow", false: "deny"}[use.Allowed], map[bool]string{true: "prod", false: "dev"}[use.Prod]
	c.box.Record("kubernetes", map[string]any{"worker": use.Worker, "action": action, "namespace": namespace, "method": use.Method, "object": text(use.Object), "text": use.Text})
	if use.Allowed {
		c.changed.Store(true)
	}
	kind := kubegateway.Use{Worker: use.Worker, Prod: use.Prod, Allowed: use.Allowed}
	c.mu.Lock()
	known := time.Since(c.reported[kind]) < repeatAfter && (!use.Allowed || c.changer == use.Worker)
	c.mu.Unlock()
	if known {
		return
	}
	// A worker that hangs up must not keep the office from hearing of it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if _, err := c.clusters.ClusterUsed(ctx, &officerpc.ClusterUse{Sandbox: c.box.Placement, Worker: use.Worker, Prod: use.Prod, Allowed: use.Allowed,
		What: text(use.Method + " " + use.Object)}); err != nil {
		c.box.Log.Warn("the office did not hear of a use of the cluster", "cause", status.Convert(err).Message())
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reported[kind] = time.Now(); use.Allowed {
		c.changer = use.Worker
	}
}

// ask files a request for what a pod was refused. One that is lost is filed at the pod's next try.
func (c *cluster) ask(host string, port int) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, _ = c.clusters.AskPods(ctx, &officerpc.Question{Sandbox: c.box.Placement, Host: text(host), Port: int32(port)})
}

// pointKubectl gives a worker a kubeconfig, which holds no credential.
func pointKubectl(ctx context.Context, guest *channel.Client, url string) error {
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
