//go:build full

package bench

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/specfile"
	"holdco/record"
)

// This benchmark checks that a server's state and memory barely grow with the number of firms that have ended. Each firm starts,
// has its CEO take a turn and mail The Board, and is cancelled.
var _ = row("history", func(t *testing.T) {
	s, h := simulate(t, 1), &firmHosts{}
	s.renewOnChange.Store(true)
	s.addHosts(2, h.heard)
	client, finished := s.dial(api.Config{DataDir: s.folder.Dir}), 0
	weigh := func() (snapshot, heap, resident float64) {
		var written bytes.Buffer
		check(t, s.leader.State().View().WriteSnapshot(&written))
		snapshot = float64(written.Len()) / (1 << 10)
		runtime.GC() // FreeOSMemory collects again, and it takes two collections to empty a sync.Pool.
		debug.FreeOSMemory()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		anonymous, err := strconv.ParseFloat(find("/proc/self/status", `RssAnon:\s+(\d+)`), 64)
		check(t, err)
		return snapshot, float64(memory.HeapAlloc) / (1 << 20), anonymous / (1 << 10)
	}
	finish := func(total int) (figures []series) {
		inParallel(t, total-finished, 8, func(i int) error {
			name, turned := fmt.Sprint("firm-", finished+i), make(chan struct{})
			h.turned.Store(name, turned)
			if _, err := client.StartFirm(t.Context(), specfile.Demo(name)); err != nil {
				return err
			}
			<-turned
			_, err := client.CancelFirm(t.Context(), &api.Name{Name: name})
			return err
		})
		finished = total
		eventually(t, "every firm is archived", func() bool { return len(s.leader.State().View().Rows("holdco.desk.v1.Live", "")) == 0 })
		time.Sleep(12 * time.Second) // Wait for the last events to arrive, and for the record's index to be archived.
		listed, err := client.ListFirms(t.Context(), &emptypb.Empty{})
		check(t, err)
		if len(listed.GetFirms()) != total {
			t.Fatalf("%d firms are listed, want %d", len(listed.GetFirms()), total)
		}
		atOnce, _, _ := weigh()
		// To detect retries, a server remembers each request's id for 15 minutes. Committing a change that is dated 15 minutes
		// later makes it forget them without that wait.
		check(t, s.leader.Update(t.Context(), func(tx *fsm.Tx) error {
			tx.Now = tx.Now.Add(15 * time.Minute)
			tx.Claim("host-0000", &api.Host{})
			return nil
		}))
		snapshot, heap, resident := weigh()
		for _, figure := range []float64{snapshot, heap, resident, atOnce} {
			figures = append(figures, series{fmt.Sprintf("after %d firms", total), []float64{figure}})
		}
		return figures
	}
	few, many := finish(100), finish(1000)
	report("A server's snapshot, after short firms on simulated hosts", "KiB", many[0], few[0], atMost(1.5))
	report("Its live heap", "MiB", many[1], few[1], atMost(1.5))
	report("Its resident memory, without mapped files", "MiB", many[2], few[2], atMost(1.5))
	report("Its snapshot while it still remembers each request", "KiB", many[3], few[3], target{})
})

// firmHosts stands in for agents and their foremen.
type firmHosts struct {
	// turned has a channel for each firm, which is closed once its CEO has had a turn.
	turned  sync.Map
	records sync.Map
}

func (f *firmHosts) heard(h *simulatedHost, a *wire.Assignment) {
	switch info := a.GetSandbox().GetInfo(); info.GetState() {
	case wire.Deleting:
		f.record(h, info)
		go h.report(info, wire.Gone)
	case wire.Starting:
		f.record(h, info)
		go func() {
			h.report(info, wire.Running)
			if info.GetName() == info.GetFirm()+".git" {
				h.desk("GitUp", "GitState", `{"sandbox": %s}`, info)
				return
			}
			h.check(h.conn.Invoke(h.ctx, "/holdco.desk.v1.Desk/NextTurn", wire.PlacementOf(info), &emptypb.Empty{}))
			h.desk("CallTool", "ToolCall", `{"sandbox": %s, "tool": "send_mail", "args": "`+
				base64.StdEncoding.EncodeToString([]byte(`{"to": ["board"], "subject": "Plan", "body": "We start today."}`))+`"}`, info)
			h.desk("EndTurn", "TurnEnd", `{"sandbox": %s, "number": 1}`, info)
			turned, _ := f.turned.LoadAndDelete(info.GetFirm())
			close(turned.(chan struct{}))
		}()
	}
}

// desk makes a foreman's call to the Desk service. The request is written as JSON, because its Go type is internal to the office.
func (h *simulatedHost) desk(method, message, format string, sandbox *api.Sandbox) {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("holdco.desk.v1." + message))
	h.check(err)
	request := kind.New().Interface()
	h.check(protojson.Unmarshal(fmt.Appendf(nil, format, protojson.Format(wire.PlacementOf(sandbox))), request))
	h.check(h.conn.Invoke(h.ctx, "/holdco.desk.v1.Desk/"+method, request, &emptypb.Empty{}))
}

// record queues an event about a sandbox. A goroutine for each host sends the queued events to the servers once a second, as an
// agent does.
func (f *firmHosts) record(h *simulatedHost, sandbox *api.Sandbox) {
	queue, ok := f.records.Load(h)
	if !ok {
		events := make(chan *api.Event, 10_000)
		queue = events
		f.records.Store(h, events)
		go func() {
			for seq, previous := uint64(0), ""; rpc.Sleep(h.ctx, time.Second); {
				batch := &wire.Events{}
				for range len(events) {
					event := <-events
					seq++
					event.Seq, event.Previous = seq, previous
					data, err := proto.Marshal(event)
					h.check(err)
					batch.Events, previous = append(batch.Events, data), record.Hash(data)
				}
				_, err := h.AddEvents(h.ctx, batch)
				h.check(err)
			}
		}()
	}
	queue.(chan *api.Event) <- &api.Event{Time: timestamppb.Now(), Host: h.name, Firm: sandbox.GetFirm(), Sandbox: sandbox.GetName(), Kind: "sandbox"}
}
