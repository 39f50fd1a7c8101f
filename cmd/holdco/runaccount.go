//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/record"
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
	args := command.Args
	if line := strings.Join(command.Args, " "); len(line) > recordedArgs {
		args = []string{line[:recordedArgs] + "..."}
	}
	machine, _ := os.Hostname() // it is only a hint
	a.add(record.Run{Args: args, Machine: machine, Driver: c.report.Name, Isolation: c.report.Isolation,
		Unenforced: append([]string{}, c.unenforced...), Mounts: append([]string{}, mounts...)})
	return a
}

func (a *runAccount) add(detail record.Detail) {
	event, size := newEvent(detail)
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
	detail := record.RunOutput{Status: status, Stdout: a.stdout.String(), Stderr: a.stderr.String(), EventsDropped: a.dropped}
	if errors.Is(err, agent.ErrTimedOut) {
		detail.Status, detail.Reason = exitTimedOut, err.Error()
	} else if err != nil {
		detail.Status, detail.Reason = exitHoldcoFailed, err.Error()
	}
	last, _ := newEvent(detail)
	return &api.RecordRunRequest{Events: append(a.events[:len(a.events):len(a.events)], last)}
}

func newEvent(detail record.Detail) (_ *api.Event, size int) {
	converted, size := record.ToStruct(detail)
	return &api.Event{Time: timestamppb.Now(), Kind: detail.Kind(), Detail: converted}, size
}
