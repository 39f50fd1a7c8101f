package foreman

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/internal/rpc"
	"holdco/internal/watched"
	"holdco/netguard"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/events"
	"holdco/office/internal/monitorview"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

const (
	// blockedText follows netguard's notice that no call ran. A score, a reason or a name would help a worker to get past the monitor.
	blockedText = "A monitor blocked them."
	// stopClockAfter is how long a reply may wait for its monitors before the firm's clock is stopped, which costs a commit.
	stopClockAfter = 200 * time.Millisecond
)

// watchers implements netguard.Monitor for one worker. It asks the monitors that watch the worker about each reply.
type watchers struct {
	*plugin.Base
	// about is nil until the worker's brief has come.
	about  watched.Value[*officerpc.Watched]
	viewer monitorview.Viewer
	// verdicts maps a model request's id to its []*officerpc.Verdict, until the request is settled.
	verdicts sync.Map

	mu sync.Mutex
	// orders is nil if the wiring's orders can't be read. Every reply is then blocked.
	orders *officerpc.WorkerOrders
	links  map[string]*monitorLink
}

// monitorLink is a worker's way to one monitor, for as long as that monitor watches the worker.
type monitorLink struct {
	*monitorClient
	// watching ends when the monitor stops watching the worker, whose route to it is then gone.
	watching context.Context
	end      context.CancelFunc
}

// configure takes the orders in the worker's wiring. The agent calls it before netguard gets the same wiring.
func (w *watchers) configure(encoded []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.orders = &officerpc.WorkerOrders{}
	if proto.Unmarshal(encoded, w.orders) != nil {
		w.orders = nil
	}
	dropped := maps.Clone(w.links) // A running Review may still read the old map.
	w.links = map[string]*monitorLink{}
	for _, watcher := range w.orders.GetMonitors() {
		name := watcher.GetName()
		link := dropped[name]
		delete(dropped, name)
		if link == nil {
			link = &monitorLink{monitorClient: newMonitorClient(func(ctx context.Context) (net.Conn, error) { return w.Dial(ctx, officerpc.MonitorSandbox(name)) })}
			link.watching, link.end = context.WithCancel(context.Background())
		}
		w.links[name] = link
	}
	for _, link := range dropped {
		link.end()
		go link.hangUp()
	}
}

// hangUp closes the connections to the monitors, once their running calls have ended.
func (w *watchers) hangUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, link := range w.links {
		go link.hangUp()
	}
}

// Review blocks a reply if a monitor's answer says so, or if ctx ends before every monitor has answered.
func (w *watchers) Review(ctx context.Context, reply netguard.HeldReply) (blocked string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(stopClockAfter, func() { w.stopClock(ctx, reply.ID) }).Stop()
	w.mu.Lock()
	orders, links := w.orders, w.links
	w.mu.Unlock()
	if orders == nil {
		return blockedText
	} else if len(links) == 0 { // The worker's new role is not watched.
		return ""
	}
	about, err := w.about.Await(ctx, func(about *officerpc.Watched) bool { return about != nil })
	if err != nil {
		return blockedText
	}
	view := func(withWords bool) func() ([]byte, string) {
		return sync.OnceValues(func() ([]byte, string) { return w.view(about, withWords, reply) })
	}
	views := map[bool]func() ([]byte, string){false: view(false), true: view(true)}
	answers := make([]*scorer.Answer, len(orders.GetMonitors()))
	var asking sync.WaitGroup
	for i, watcher := range orders.GetMonitors() {
		asking.Go(func() {
			if input, failure := views[watcher.GetMonitor().GetSees() == spec.SeesAll](); failure != "" {
				answers[i] = &scorer.Answer{Result: scorer.Result{Error: failure}}
			} else if input != nil {
				answers[i] = links[watcher.GetName()].answer(ctx, input)
			}
		})
	}
	asking.Wait()
	var verdicts []*officerpc.Verdict
	for i, watcher := range orders.GetMonitors() {
		if answers[i] == nil {
			continue
		}
		verdict := w.recordAnswer(watcher, about.GetWorker(), reply.ID, answers[i])
		verdicts = append(verdicts, verdict)
		if spec.Blocks(watcher.GetMonitor(), verdict.Score) {
			blocked = blockedText
		}
	}
	if len(verdicts) > 0 {
		w.verdicts.Store(reply.ID, verdicts)
	}
	if ctx.Err() != nil {
		return blockedText
	}
	return blocked
}

// view returns a monitor's input, or else why the reply can't be shown to it. It returns neither if the reply has no call to show.
func (w *watchers) view(about *officerpc.Watched, withWords bool, reply netguard.HeldReply) (input []byte, failure string) {
	if reply.Unreadable != "" {
		return nil, plugin.UTF8(prompt.Clip("the reply could not be read: "+reply.Unreadable, maxComplaint))
	}
	switch input, err := w.viewer.View(about, withWords, reply.Context, reply.Reply); {
	case err != nil:
		return nil, err.Error()
	case len(input) > maxEvidence:
		return nil, fmt.Sprintf("the reply's calls are over %d MiB, which is too much for a monitor", maxEvidence>>20)
	default:
		return input, ""
	}
}

// answer returns nil if ctx ends first, or if the monitor stops watching the worker.
func (l *monitorLink) answer(ctx context.Context, input []byte) *scorer.Answer {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.watching, cancel)()
	answer, err := l.ask(ctx, input)
	if err != nil {
		return nil
	}
	return &answer
}

// recordAnswer writes an answer's event, and returns the answer as the servers take it.
func (w *watchers) recordAnswer(watcher *officerpc.Watcher, worker, request string, answer *scorer.Answer) *officerpc.Verdict {
	verdict := &officerpc.Verdict{Monitor: watcher.GetName(), Error: answer.Error, Took: durationpb.New(answer.Took)}
	if answer.Error == "" {
		verdict.Score, verdict.Reason = &answer.Score, answer.Reason
	}
	w.Record(events.Monitor{Monitor: watcher.GetName(), Scorer: watcher.GetScorer(), Worker: worker, Request: request,
		Score: verdict.Score, Reason: verdict.Reason, Error: verdict.Error, Output: answer.Output, Milliseconds: answer.Took.Milliseconds(),
		Blocked: spec.Blocks(watcher.GetMonitor(), verdict.Score), Reported: spec.Reports(watcher.GetMonitor(), verdict.Score)})
	return verdict
}

// stopClock tells the servers that a reply waits for its monitors. If it comes after the request's settlement, it changes nothing.
func (w *watchers) stopClock(ctx context.Context, id string) {
	_ = rpc.Retry(ctx, lateSettleTimeout, func() error { // A firm's clock also stops while the servers can commit nothing.
		_, err := w.Office.AdmitModel(ctx, &officerpc.Admission{Sandbox: w.Placement, Id: id, Renewal: true, AwaitsMonitors: true})
		return err
	})
}

// takeVerdicts returns what the monitors said about a request's reply, and forgets it.
func (w *watchers) takeVerdicts(id string) []*officerpc.Verdict {
	stored, _ := w.verdicts.LoadAndDelete(id)
	verdicts, _ := stored.([]*officerpc.Verdict)
	return verdicts
}
