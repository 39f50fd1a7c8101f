//go:build linux

package localrun

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/record"
)

// These limits keep all the events of one run small enough for a single call of RecordRun.
const (
	maxRecordedOutput = 256 << 10
	maxRecordedArgs   = 64 << 10
	maxRecordedEvents = 5000
	maxRecordedDetail = 1 << 20
)

// runRecorder gathers a run's events and output for the cluster's record.
type runRecorder struct {
	stdout, stderr *clip.Buffer

	mu            sync.Mutex
	events        []*api.Event
	size, dropped int
}

// newRunRecorder wraps the command's Stdout and Stderr so that their output is recorded too.
func newRunRecorder(command *channel.Command, c drivers.Choice, mounts []string) *runRecorder {
	r := &runRecorder{stdout: clip.New(maxRecordedOutput), stderr: clip.New(maxRecordedOutput)}
	command.Stdout, command.Stderr = io.MultiWriter(r.stdout, command.Stdout), io.MultiWriter(r.stderr, command.Stderr)
	args := command.Args
	if line := strings.Join(command.Args, " "); len(line) > maxRecordedArgs {
		args = []string{line[:maxRecordedArgs] + "..."}
	}
	machine, _ := os.Hostname() // The event is still useful without the machine's name.
	r.add(record.Run{Args: args, Machine: machine, Driver: c.Report.Name, Isolation: c.Report.Isolation,
		Unenforced: append([]string{}, c.Unenforced...), Mounts: append([]string{}, mounts...)})
	return r
}

func (r *runRecorder) add(detail record.Detail) {
	event, size := newEvent(detail)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) == maxRecordedEvents || r.size+size > maxRecordedDetail {
		r.dropped++
		return
	}
	r.events, r.size = append(r.events, event), r.size+size
}

// end returns the collected events, followed by an event with the command's status and output.
func (r *runRecorder) end(status int, err error) *api.RecordRunRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	detail := record.RunOutput{Status: status, Stdout: r.stdout.String(), Stderr: r.stderr.String(), EventsDropped: r.dropped}
	if errors.Is(err, agent.ErrTimedOut) {
		detail.Status, detail.Reason = console.ExitTimedOut, err.Error()
	} else if err != nil {
		detail.Status, detail.Reason = console.ExitHoldcoFailed, err.Error()
	}
	last, _ := newEvent(detail)
	return &api.RecordRunRequest{Events: append(r.events[:len(r.events):len(r.events)], last)}
}

func newEvent(detail record.Detail) (_ *api.Event, size int) {
	converted, size := record.ToStruct(detail)
	return &api.Event{Time: timestamppb.Now(), Kind: detail.Kind(), Detail: converted}, size
}
