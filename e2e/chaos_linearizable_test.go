//go:build full

package e2e

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
)

// grantOp is one operation on the set of grants. In this test a grant is an allow rule with a unique tag.
type grantOp struct {
	// verb is grant, revoke, list or use. A "use" is traffic that some grant let through.
	verb, tag string
	// listed is the tags that a list returned.
	listed string
}

// grants is the model for the linearizability check. Its state is the sorted tags of the grants in force.
var grants = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		tags, op := strings.Fields(state.(string)), input.(grantOp)
		switch op.verb {
		case "grant":
			tags = append(tags, op.tag)
			slices.Sort(tags)
		case "revoke":
			tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == op.tag })
		case "list":
			return op.listed == state, state
		case "use":
			return len(tags) > 0, state
		}
		return true, strings.Join(tags, " ")
	},
}

// history records the calls that clients made while faults were injected, with their times, for the linearizability check.
type history struct {
	start  time.Time
	echoes *echoServer
	// conns has one connection to each server. These connections never retry a call.
	conns []*grpc.ClientConn

	mu    sync.Mutex
	ops   []porcupine.Operation
	steps map[string][]*api.Step // by firm
}

func (h *history) anyServer() *grpc.ClientConn { return h.conns[rand.IntN(len(h.conns))] }
func (h *history) engine() api.EngineClient    { return api.NewEngineClient(h.anyServer()) }

// observe starts clients that keep adding, removing and listing rules and reading firms, each time through a random server. stop
// ends them, and returns what they saw.
func (f *fleet) observe(w *echoServer, seed uint64) (stop func() *history) {
	t, h := f.t, &history{start: time.Now(), echoes: w, steps: map[string][]*api.Step{}}
	parsed, err := token.Parse(f.token)
	check(t, err)
	for _, server := range f.servers {
		conn, err := grpc.NewClient("passthrough:///"+server.address+":7400", grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: time.Second,
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond}}),
			grpc.WithTransportCredentials(credentials.NewTLS(pki.Pinned(parsed.CA, pki.Peer{Role: pki.Server}, pki.GRPC))),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return f.user.dial(ctx, "tcp", address) }))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		h.conns = append(h.conns, conn)
	}
	// Create a sandbox for each host, whose traffic shows whether a grant is in force there. The scheduler spreads them out.
	for i := range f.agents {
		f.user.holdco("sandbox", "create", fmt.Sprint("probe-", i), "--role", "probe", "--profile", write(t, "p.yaml", "isolation: namespace\npermit: operator-shell")).ok()
	}
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+f.token))
	var clients sync.WaitGroup
	f.samples = &sampler{ctx: ctx, server: h.anyServer}
	clients.Go(f.samples.run)
	clients.Go(func() { w.startEchoLoops(ctx, h.engine) })
	clients.Go(func() { h.write(ctx, rand.New(rand.NewPCG(seed, 1))) })
	clients.Go(func() { h.follow(ctx) })
	for range 2 {
		clients.Go(func() {
			for rpc.Sleep(ctx, 100*time.Millisecond) {
				h.list(ctx)
			}
		})
	}
	stop = func() *history {
		cancel()
		clients.Wait()
		return h
	}
	t.Cleanup(func() { stop() })
	return stop
}

// add records an operation. If its outcome is not known, it may take effect at any later time, or never.
func (h *history) add(op grantOp, began time.Time, known bool) {
	end := int64(math.MaxInt64)
	if known {
		end = int64(time.Since(h.start))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: op, Call: int64(began.Sub(h.start)), Return: end})
}

// list returns the ids of the grants, by tag.
func (h *history) list(ctx context.Context) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	began := time.Now()
	reply, err := h.engine().ListRules(ctx, &emptypb.Empty{})
	if err != nil {
		return nil
	}
	ids, tags := map[string]string{}, []string{}
	for _, r := range reply.GetRules() {
		if r.GetLayer() == "role" {
			ids[r.GetRule().GetReason()], tags = r.GetRule().GetId(), append(tags, r.GetRule().GetReason())
		}
	}
	slices.Sort(tags)
	h.add(grantOp{verb: "list", listed: strings.Join(tags, " ")}, began, true)
	return ids
}

// write alternately adds a grant and revokes it, until ctx ends. It sends every call at least twice with the same request id, to
// test that servers apply a repeated request only once. If they didn't, a list would show the grant twice.
func (h *history) write(ctx context.Context, r *rand.Rand) {
	for n := 0; rpc.Sleep(ctx, time.Duration(300+r.IntN(700))*time.Millisecond); n++ {
		granted := h.list(ctx)
		if granted == nil {
			continue
		}
		op := grantOp{verb: "grant", tag: fmt.Sprint("g", n)}
		send := func(ctx context.Context) error {
			_, err := h.engine().AddRule(ctx, &api.LayerRule{Layer: "role", Target: "probe", Rule: &api.Rule{Action: "allow", Net: fmt.Sprint(h.echoes.address, ":", probePort), Reason: op.tag}})
			return err
		}
		for tag, id := range granted {
			op = grantOp{verb: "revoke", tag: tag}
			send = func(ctx context.Context) error {
				_, err := h.engine().DeleteRule(ctx, &api.Name{Name: id})
				return err
			}
		}
		// A change of rules waits for every host, which can take a whole lease if a host is lost. Two calls in three wait that
		// long, and the rest give up after a second, which leaves their outcome unknown.
		call, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, rpc.RequestIDKey, fmt.Sprint(n)), []time.Duration{time.Second, time.Minute, time.Minute}[r.IntN(3)])
		began := time.Now()
		err := rpc.Retry(call, time.Minute, func() error {
			try, cancel := context.WithTimeout(call, 3*time.Second)
			defer cancel()
			if err := send(try); status.Code(err) != codes.DeadlineExceeded {
				return err
			}
			return status.Error(codes.Unavailable, "no answer")
		})
		h.add(op, began, err == nil)
		again, done := context.WithTimeout(call, time.Second)
		_ = send(again) // The result doesn't matter, since the outcome was recorded above.
		done()
		cancel()
	}
}

// follow collects every step of the firms that any server shows.
func (h *history) follow(ctx context.Context) {
	for i := 0; rpc.Sleep(ctx, 100*time.Millisecond); i++ {
		name := fmt.Sprint("firm-", i%chaosFirms)
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		stream, err := api.NewOfficeClient(h.anyServer()).ListSteps(ctx, &api.ListStepsRequest{Name: name, After: uint64(len(h.steps[name]))})
		for err == nil {
			var step *api.Step
			if step, err = stream.Recv(); err == nil {
				h.steps[name] = append(h.steps[name], step)
			}
		}
		cancel()
	}
}

// checkLinearizable checks that the grants and revocations are linearizable together with the lists, and also together with the
// traffic. One check of all three would fail wrongly: while a revocation is under way, a list can already lack the grant although a
// host still lets traffic through.
func (h *history) checkLinearizable(t *testing.T) {
	writes := slices.DeleteFunc(slices.Clone(h.ops), func(op porcupine.Operation) bool { return op.Input.(grantOp).verb == "list" })
	traffic := slices.Clone(writes)
	for _, e := range h.echoes.echoesOn(probePort) {
		traffic = append(traffic, porcupine.Operation{Input: grantOp{verb: "use"}, Call: int64(e.sent.Sub(h.start)), Return: int64(e.returned.Sub(h.start))})
	}
	unknown := len(slices.DeleteFunc(slices.Clone(writes), func(op porcupine.Operation) bool { return op.Return != math.MaxInt64 }))
	t.Logf("%d grants and revocations, %d of them unknown; %d lists; %d uses", len(writes), unknown, len(h.ops)-len(writes), len(traffic)-len(writes))
	for name, ops := range map[string][]porcupine.Operation{"lists": h.ops, "traffic": traffic} {
		if result := porcupine.CheckOperationsTimeout(grants, ops, waitTimeout); result != porcupine.Ok || len(ops) == len(writes) {
			t.Errorf("the history of %d operations with the %s is %s; the writes are %v", len(ops), name, result, writes)
		}
	}
}

func TestTheModelOfGrantsCanFail(t *testing.T) {
	for _, late := range []grantOp{{verb: "use"}, {verb: "list", listed: "g1"}} {
		for end, want := range map[int64]bool{4: false, math.MaxInt64: true} {
			if porcupine.CheckOperations(grants, []porcupine.Operation{
				{Input: grantOp{verb: "grant", tag: "g1"}, Call: 1, Return: 2},
				{Input: grantOp{verb: "revoke", tag: "g1"}, Call: 3, Return: end},
				{Input: late, Call: 5, Return: 6},
			}) != want {
				t.Errorf("%v after a revocation that ends at %d is not judged %v", late, end, want)
			}
		}
	}
}
