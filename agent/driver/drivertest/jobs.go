package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"holdco/internal/backlog"
	"holdco/internal/channel"
)

var jobCases = []sandboxCase{
	{"JobOutlivesItsChannel", jobOutlivesItsChannel},
	{"JobEndsWithoutItsOwner", jobEndsWithoutItsOwner},
	{"Terminal", terminal},
	{"Copy", copyTree},
	{"Usage", usage},
}

// jobClient is a job's client.
type jobClient struct {
	t       *testing.T
	request channel.Job
	job     *channel.Attachment
	detach  context.CancelFunc
	output  []byte
}

func (sb *Sandbox) startJob(t *testing.T, client *channel.Client, start channel.JobStart) *jobClient {
	t.Helper()
	o := &jobClient{t: t, request: channel.Job{ID: fmt.Sprint(t.Name(), start.Args), Start: &start}}
	o.attach(sb.Context(t), client)
	return o
}

func script(text string) channel.JobStart {
	return channel.JobStart{Args: shell(text).Args, Linger: time.Hour}
}

func (o *jobClient) attach(ctx context.Context, client *channel.Client) {
	o.t.Helper()
	o.request.Attempt, o.request.From = o.request.Attempt+1, uint64(len(o.output))
	ctx, o.detach = context.WithCancel(ctx)
	var err error
	if o.job, err = client.Attach(ctx, o.request); err != nil {
		o.t.Fatal(err)
	}
}

func (o *jobClient) send(in channel.JobInput) {
	o.t.Helper()
	if err := o.job.Send(in); err != nil {
		o.t.Fatal(err)
	}
}

func (o *jobClient) receive() *int {
	o.t.Helper()
	out, err := o.job.Receive()
	if err != nil {
		o.t.Fatalf("%v, after the output %.500q", err, o.output)
	}
	o.output = append(append(o.output, out.Stdout...), out.Stderr...)
	return out.Status
}

func (o *jobClient) await(text string) {
	o.t.Helper()
	for !bytes.Contains(o.output, []byte(text)) {
		if o.receive() != nil {
			o.t.Fatalf("the job ended without %q in %q", text, o.output)
		}
	}
}

// finish reads to the end, and returns the status.
func (o *jobClient) finish() int {
	o.t.Helper()
	for {
		o.send(channel.JobInput{Heard: uint64(len(o.output))})
		if status := o.receive(); status != nil {
			o.stop()
			return *status
		}
	}
}

func (o *jobClient) stop() {
	o.t.Helper()
	o.send(channel.JobInput{Stop: true})
	for {
		if _, err := o.job.Receive(); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			o.t.Fatal(err)
		}
	}
}

func jobOutlivesItsChannel(t *testing.T, sb *Sandbox) {
	const lines = 300_000 // twice what init holds
	first := sb.connect(t)
	o := sb.startJob(t, first, script(fmt.Sprintf("read a; echo $a; seq %d; touch all-written; cat >&2; exit 7", lines)))
	o.send(channel.JobInput{Stdin: []byte("one\ntw")})
	for len(o.output) < backlog.Output {
		o.receive()
	}
	first.Close()
	sb.Refuses(t, "cat all-written", "no such file")

	o.output = o.output[:1000] // the rest was lost on its way to the owner
	o.attach(sb.Context(t), sb.Client)
	o.send(channel.JobInput{Stdin: []byte("one\ntwo\n"), EOF: true})
	status := o.finish()
	want := []byte("one\n")
	for i := range lines {
		want = fmt.Appendln(want, i+1)
	}
	// The two pipes have no order between them.
	if got := bytes.Replace(o.output, []byte("two\n"), nil, 1); status != 7 || !bytes.Equal(got, want) || len(got) == len(o.output) {
		t.Errorf("got status %d and %d bytes, want 7 and %d", status, len(o.output), len(want)+4)
	}
}

func jobEndsWithoutItsOwner(t *testing.T, sb *Sandbox) {
	for i, leave := range []func(*jobClient){(*jobClient).stop, func(o *jobClient) { o.detach() }} {
		start := script(fmt.Sprintf("sleep 400%d & echo started; wait", i))
		start.Linger = time.Millisecond
		o := sb.startJob(t, sb.Client, start)
		o.await("started")
		leave(o)
		sb.Sh(t, fmt.Sprintf("while grep -qs '40[0]%d' /proc/[0-9]*/cmdline; do sleep 0.05; done", i))
		o.attach(sb.Context(t), sb.Client)
		if _, err := o.job.Receive(); err == nil || !strings.Contains(err.Error(), "is gone") {
			t.Errorf("asking for the job again gave %v", err)
		}
	}
	start := script("sleep 4000")
	start.Limit = time.Millisecond
	if status := sb.startJob(t, sb.Client, start).finish(); status != 137 {
		t.Errorf("a job past its limit ended with %d", status)
	}
}

func terminal(t *testing.T, sb *Sandbox) {
	// Debian 12's gVisor has no /dev/tty and no erase key, and makes no signal of Ctrl-C.
	device, keys, interrupt := "/dev/tty", "kex\x7fys\r", "\x03"
	if sb.subject.OwnKernel {
		device, keys, interrupt = "$(tty)", "keys\r", "\r"
	}
	start := script(`trap 'echo interrupted; seq 3000; exit 9' INT; stty size <` + device + `; find $(tty) -printf '%u %m\n'
		until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo resized; read line; echo "read $line"; read line; kill -INT $$`)
	start.Terminal = &channel.Size{Columns: 100, Rows: 30}
	o := sb.startJob(t, sb.Client, start)
	o.await("30 100\r\nworker 600\r\n")
	o.send(channel.JobInput{Size: &channel.Size{Columns: 120, Rows: 40}})
	o.await("resized")
	o.send(channel.JobInput{Stdin: []byte(keys)})
	o.await("read keys\r\n")
	o.send(channel.JobInput{Stdin: []byte(interrupt), Offset: uint64(len(keys))})
	if status := o.finish(); status != 9 || !bytes.HasSuffix(o.output, []byte("\r\n2999\r\n3000\r\n")) {
		t.Errorf("after Ctrl-C came status %d and %q", status, o.output)
	}
}

func copyTree(t *testing.T, sb *Sandbox) {
	sb.Sh(t, `mkdir -p tree/deep; echo text > tree/deep/file; ln -s /etc/hosts tree/link; mkfifo tree/fifo`)
	var archive, said bytes.Buffer
	for _, cmd := range []channel.Command{
		{Args: []string{channel.GuestBinary, channel.PackCommand, "tree"}, Stdout: &archive},
		{Args: []string{channel.GuestBinary, channel.UnpackCommand, "/tmp", "copied"}, Stdin: &archive},
	} {
		cmd.Helper, cmd.Stderr = true, &said
		if status, err := sb.Client.Run(sb.Context(t), cmd); status != 0 || err != nil {
			t.Fatalf("%s gave %d, %v: %s", cmd.Args[1], status, err, &said)
		}
	}
	sb.Expect(t, "cd /tmp/copied; echo $(ls -A; cat deep/file; readlink link)", "deep link text /etc/hosts")
}

func usage(t *testing.T, sb *Sandbox) {
	const busy = "echo started; while :; do :; done"
	o := sb.startJob(t, sb.Client, script(busy))
	defer o.stop()
	o.await("started")
	sb.Eventually(t, "the busy process shows", func() bool {
		u, err := sb.Client.Usage(sb.Context(t))
		if err != nil {
			t.Fatal(err)
		}
		return u.MilliCPUs > 0 && slices.ContainsFunc(u.Busiest, func(p channel.Process) bool {
			return p.Command == "sh -c "+busy && p.User == channel.NormalUser && p.MilliCPUs > 0 && p.Memory > 0 && p.Memory <= u.Memory
		})
	})
}
