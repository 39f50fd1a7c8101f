package drivertest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"holdco/internal/backlog"
	"holdco/internal/channel"
)

// jobClient attaches to a job as the API's client does, and collects its output.
type jobClient struct {
	t       *testing.T
	request channel.Job
	job     *channel.Attachment
	detach  context.CancelFunc
	output  []byte
}

func (sb *Sandbox) startJob(t *testing.T, client *channel.Client, start channel.CommandSpec) *jobClient {
	t.Helper()
	c := &jobClient{t: t, request: channel.Job{ID: fmt.Sprint(t.Name(), start.Args), Start: &start}}
	c.attach(sb.Context(t), client)
	return c
}

func script(text string) channel.CommandSpec {
	return channel.CommandSpec{Args: shell(text).Args, Linger: time.Hour}
}

func (c *jobClient) attach(ctx context.Context, client *channel.Client) {
	c.t.Helper()
	c.request.Attempt, c.request.From = c.request.Attempt+1, uint64(len(c.output))
	ctx, c.detach = context.WithCancel(ctx)
	job, err := client.Attach(ctx, c.request)
	must(c.t, err)
	c.job = job
}

func (c *jobClient) send(in channel.JobInput) {
	c.t.Helper()
	must(c.t, c.job.Send(in))
}

func (c *jobClient) receive() *int {
	c.t.Helper()
	out, err := c.job.Receive()
	if err != nil {
		c.t.Fatalf("%v, after the output %.500q", err, c.output)
	}
	c.output = append(append(c.output, out.Stdout...), out.Stderr...)
	return out.Status
}

func (c *jobClient) await(text string) {
	c.t.Helper()
	for !bytes.Contains(c.output, []byte(text)) {
		if c.receive() != nil {
			c.t.Fatalf("the job ended without %q in %q", text, c.output)
		}
	}
}

// finish reads the job's remaining output, and returns its exit status.
func (c *jobClient) finish() int {
	c.t.Helper()
	for {
		c.send(channel.JobInput{Heard: uint64(len(c.output))})
		if status := c.receive(); status != nil {
			c.stop()
			return *status
		}
	}
}

func (c *jobClient) stop() {
	c.t.Helper()
	c.send(channel.JobInput{Stop: true})
	var err error
	for err == nil {
		_, err = c.job.Receive()
	}
	wantError(c.t, "a stopped job", err, io.EOF)
}

func jobOutlivesItsChannel(t *testing.T, sb *Sandbox) {
	const lines = 300_000 // twice as much output as init buffers
	first := sb.connect(t)
	c := sb.startJob(t, first, script(fmt.Sprintf("read a; echo $a; seq %d; touch all-written; cat >&2; exit 7", lines)))
	c.send(channel.JobInput{Stdin: []byte("one\ntw")})
	for len(c.output) < backlog.Output {
		c.receive()
	}
	first.Close()
	sb.Refuses(t, "cat all-written", "no such file")

	c.output = c.output[:1000] // Pretend that the rest never reached the client, so that init must send it again.
	c.attach(sb.Context(t), sb.Client)
	c.send(channel.JobInput{Stdin: []byte("one\ntwo\n"), EOF: true})
	status := c.finish()
	want := []byte("one\n")
	for i := range lines {
		want = fmt.Appendln(want, i+1)
	}
	// Standard output and standard error may interleave in any order.
	if got := bytes.Replace(c.output, []byte("two\n"), nil, 1); status != 7 || !bytes.Equal(got, want) || len(got) == len(c.output) {
		t.Errorf("got status %d and %d bytes, want 7 and %d", status, len(c.output), len(want)+4)
	}
}

func jobEndsWithoutItsOwner(t *testing.T, sb *Sandbox) {
	for i, leave := range []func(*jobClient){(*jobClient).stop, func(c *jobClient) { c.detach() }} {
		start := script(fmt.Sprintf("sleep 400%d & echo started; wait", i))
		start.Linger = time.Millisecond
		c := sb.startJob(t, sb.Client, start)
		c.await("started")
		leave(c)
		sb.Sh(t, fmt.Sprintf("while grep -qs '40[0]%d' /proc/[0-9]*/cmdline; do sleep 0.05; done", i))
		c.attach(sb.Context(t), sb.Client)
		if _, err := c.job.Receive(); err == nil || !strings.Contains(err.Error(), "is gone") {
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
	// Debian 12's gVisor has no /dev/tty and no erase key, and does not turn Ctrl-C into SIGINT.
	device, keys, interrupt := "/dev/tty", "kex\x7fys\r", "\x03"
	if sb.subject.OwnKernel {
		device, keys, interrupt = "$(tty)", "keys\r", "\r"
	}
	start := script(`trap 'echo interrupted; seq 3000; exit 9' INT; stty size <` + device + `; find $(tty) -printf '%u %m\n'
		until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo resized; read line; echo "read $line"; read line; kill -INT $$`)
	start.Terminal = &channel.Size{Columns: 100, Rows: 30}
	c := sb.startJob(t, sb.Client, start)
	c.await("30 100\r\nworker 600\r\n")
	c.send(channel.JobInput{Size: &channel.Size{Columns: 120, Rows: 40}})
	c.await("resized")
	c.send(channel.JobInput{Stdin: []byte(keys)})
	c.await("read keys\r\n")
	c.send(channel.JobInput{Stdin: []byte(interrupt), Offset: uint64(len(keys))})
	if status := c.finish(); status != 9 || !bytes.HasSuffix(c.output, []byte("\r\n2999\r\n3000\r\n")) {
		t.Errorf("after Ctrl-C came status %d and %q", status, c.output)
	}
}

func copyTree(t *testing.T, sb *Sandbox) {
	sb.Sh(t, `mkdir -p tree/deep; echo text > tree/deep/file; ln -s /etc/hosts tree/link; mkfifo tree/fifo`)
	var archive bytes.Buffer
	for _, cmd := range []channel.Command{
		{Args: []string{channel.GuestBinary, channel.PackCommand, "tree"}, Stdout: &archive},
		{Args: []string{channel.GuestBinary, channel.UnpackCommand, "/tmp", "copied"}, Stdin: &archive},
	} {
		cmd.Helper = true
		must(t, sb.Client.RunChecked(sb.Context(t), cmd))
	}
	sb.Expect(t, "cd /tmp/copied; echo $(ls -A; cat deep/file; readlink link)", "deep link text /etc/hosts")
}

func usage(t *testing.T, sb *Sandbox) {
	const busy = "echo started; while :; do :; done"
	c := sb.startJob(t, sb.Client, script(busy))
	defer c.stop()
	c.await("started")
	sb.Eventually(t, "the busy process shows", func() bool {
		u, err := sb.Client.Usage(sb.Context(t))
		must(t, err)
		return u.MilliCPUs > 0 && slices.ContainsFunc(u.Busiest, func(p channel.Process) bool {
			return p.Command == "sh -c "+busy && p.User == channel.NormalUser && p.MilliCPUs > 0 && p.Memory > 0 && p.Memory <= u.Memory
		})
	})
}
