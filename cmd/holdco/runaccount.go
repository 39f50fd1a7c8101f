//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/clip"
)

// What the record takes of one run, which must fit in one call.
const (
	recordedOutput = 256 << 10
	recordedArgs   = 64 << 10
	recordedEvents = 5000
	recordedDetail = 1 << 20
)

// runAccount gathers a run's events and output for the cluster's record.
type runAccount struct {
	stdout, stderr *clip.Buffer

	mu            sync.Mutex
	events        []*api.Event
	size, dropped int
}

// newRunAccount listens in on the command's output.
func newRunAccount(command *channel.Command, c choice, mounts []string) *runAccount {
	a := &runAccount{stdout: clip.New(recordedOutput), stderr: clip.New(recordedOutput)}
	command.Stdout, command.Stderr = io.MultiWriter(a.stdout, command.Stdout), io.MultiWriter(a.stderr, command.Stderr)
	var args any = command.Args
	if line := strings.Join(command.Args, " "); len(line) > recordedArgs {
		args = []string{line[:recordedArgs] + "..."}
	}
	machine, _ := os.Hostname() // it is only a hint
	a.add("run", map[string]any{"args": args, "machine": machine, "driver": c.report.Name, "isolation": c.report.Isolation,
		"unenforced": append([]string{}, c.unenforced...), "mounts": append([]string{}, mounts...)})
	return a
}

func (a *runAccount) add(kind string, detail map[string]any) {
	event, size := newEvent(kind, detail)
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.events) == recordedEvents || a.size+size > recordedDetail {
		a.dropped++
		return
	}
	a.events, a.size = append(a.events, event), a.size+size
}

func (a *runAccount) end(status int, err error) *api.RecordRunRequest {
	a.mu.Lock()
	defer a.mu.Unlock()
	detail := map[string]any{"status": status, "stdout": a.stdout.String(), "stderr": a.stderr.String(), "events_dropped": a.dropped}
	if errors.Is(err, agent.ErrTimedOut) {
		detail["status"], detail["reason"] = exitTimedOut, err.Error()
	} else if err != nil {
		detail["status"], detail["reason"] = exitHoldcoFailed, err.Error()
	}
	last, _ := newEvent("run_output", detail)
	return &api.RecordRunRequest{Events: append(a.events[:len(a.events):len(a.events)], last)}
}

// newEvent goes by way of JSON, which takes any slice and mends text that is not UTF-8.
func newEvent(kind string, detail map[string]any) (_ *api.Event, size int) {
	event := &api.Event{Time: timestamppb.Now(), Kind: kind, Detail: &structpb.Struct{}}
	text, err := json.Marshal(detail)
	if err == nil {
		err = event.Detail.UnmarshalJSON(text)
	}
	if err != nil {
		event.Detail.Fields = map[string]*structpb.Value{"omitted": structpb.NewStringValue(err.Error())}
	}
	return event, len(text)
}
