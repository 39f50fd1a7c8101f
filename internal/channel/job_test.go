package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"holdco/internal/backlog"
)

// This file tests job requests that go wrong, against a fake guest. The drivers' conformance tests run jobs with real processes.

// lasting describes a job that init keeps for an hour after its client detaches, so it never expires during a test.
var lasting = &CommandSpec{Args: anything.Args, Linger: time.Hour}

// idle connects to a fake guest whose commands run until they are killed. started counts the commands.
func idle(t *testing.T) (c *Client, started *atomic.Int32) {
	started = new(atomic.Int32)
	return serve(t, func(ctx context.Context, _ Command) (int, error) {
		started.Add(1)
		<-ctx.Done()
		return 137, nil
	}), started
}

func attach(t *testing.T, c *Client, job Job) (*Attachment, error) {
	t.Helper()
	a, err := c.Attach(t.Context(), job)
	check(t, err)
	_, err = a.Receive()
	return a, err
}

// end reads from an attachment until it fails, and returns the error.
func end(a *Attachment) (err error) {
	for err == nil {
		_, err = a.Receive()
	}
	return err
}

func TestJobStartsOnce(t *testing.T) {
	c, started := idle(t)
	first, err := attach(t, c, Job{ID: "a", Start: lasting})
	check(t, err)
	third, err := attach(t, c, Job{ID: "a", Attempt: 2, Start: lasting})
	check(t, err)
	wantError(t, end(first), "taken the command over")
	_, err = attach(t, c, Job{ID: "a", Attempt: 1, Start: lasting})
	wantError(t, err, "taken the command over")
	check(t, third.Send(JobInput{Stop: true}))
	if err := end(third); !errors.Is(err, io.EOF) {
		t.Errorf("stopping gave %v", err)
	}
	// Job a has been stopped. Job b's second request overtakes its first, so the late first request must not start b.
	for _, job := range []Job{{ID: "a", Attempt: 3, Start: lasting}, {ID: "b", Attempt: 1}, {ID: "b", Start: lasting}} {
		_, err = attach(t, c, job)
		wantError(t, err, "is gone")
	}
	if started.Load() != 1 {
		t.Errorf("%d commands started", started.Load())
	}
}

func TestJobsAreBounded(t *testing.T) {
	c, _ := idle(t)
	var held []*Attachment
	for i := range maxJobs {
		a, err := attach(t, c, Job{ID: fmt.Sprint(i), Start: lasting})
		check(t, err)
		held = append(held, a)
	}
	_, err := attach(t, c, Job{ID: "more", Start: lasting})
	wantError(t, err, "which is the limit")
	for i, in := range []JobInput{{Stdin: []byte("x"), Offset: 1}, {Heard: 1}, {Stdin: make([]byte, backlog.Input+1)}} {
		check(t, held[i].Send(in))
		wantError(t, end(held[i]), "disagree")
	}
}

func TestJobThatCannotStartSaysWhy(t *testing.T) {
	c := serve(t, func(context.Context, Command) (int, error) { return 0, errors.New("no root") })
	a, err := attach(t, c, Job{ID: "a", Start: lasting})
	check(t, err)
	wantError(t, end(a), "no root")
}

func TestGarbledJobs(t *testing.T) {
	exited := frame(frameJobExited, "\x07")
	for name, frames := range map[string][]byte{
		"two statuses":          slices.Concat(exited, exited),
		"output after a status": slices.Concat(exited, frame(frameStdout, "x")),
		"empty output":          frame(frameStderr, ""),
		"a short count":         frame(frameJobAckInput, "\x00"),
		"a frame of the host's": frame(frameJobStop, ""),
	} {
		if err := end(&Attachment{frames: &framer{stream: bytes.NewBuffer(frames)}}); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestGarbledUsage(t *testing.T) {
	flood := bytes.Repeat(frame(frameStdout, strings.Repeat(" ", maxPayload/2)), 8)
	for name, script := range map[string][]byte{
		"text":               reply(frame(frameStdout, "plenty"), finished),
		"a negative figure":  reply(frame(frameStdout, `{"Memory": -1}`), finished),
		"too many processes": reply(frame(frameStdout, `{"Busiest": [{}`+strings.Repeat(",{}", MaxListed)+"]}"), finished),
		"blanks":             reply(flood, finished),
	} {
		if _, err := scripted(t, script, false).Usage(t.Context()); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// FuzzJob sends arbitrary bytes to a host, both as the frames of a job and as a usage report.
func FuzzJob(f *testing.F) {
	f.Add(slices.Concat(frame(frameJobAckInput, "12345678"), frame(frameStdout, "out"), frame(frameStderr, "err"), frame(frameJobExited, "\xff"), finished))
	f.Add(frame(frameFailed, "\x1b[2J\n"))
	f.Add([]byte(`{"MilliCPUs": 5, "Busiest": [{"Pid": 2, "Command": "` + strings.Repeat("€", MaxCommandLine) + `"}]}`))
	f.Fuzz(func(t *testing.T, said []byte) {
		a := &Attachment{frames: &framer{stream: bytes.NewBuffer(said)}}
		var status, delivered int
		out, err := a.Receive()
		for ; err == nil; out, err = a.Receive() {
			delivered += len(out.Stdout) + len(out.Stderr)
			if out.Status != nil {
				status = *out.Status
			}
		}
		checkOutcome(t, status, err, delivered, len(said))

		u, err := parseUsage(said)
		checkOutcome(t, 0, err, 0, 0)
		if len(u.Busiest) > MaxListed || slices.ContainsFunc(u.Busiest, func(p Process) bool { return len(p.Command) > MaxCommandLine }) {
			t.Errorf("the report is %+v", u)
		}
	})
}
