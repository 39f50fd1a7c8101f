package channel

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Flags of a yamux frame.
const (
	yamuxSYN = 1
	yamuxACK = 2
	yamuxFIN = 4
	yamuxRST = 8
)

func frame(kind byte, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...)
}

func packet(kind byte, flags uint16, stream uint32, body ...[]byte) []byte {
	data := slices.Concat(body...)
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{0, kind}, flags), stream)
	return append(binary.BigEndian.AppendUint32(head, uint32(len(data))), data...)
}

// reply returns a yamux packet that carries frames on the stream of the host's first request.
func reply(frames ...[]byte) []byte { return packet(yamuxData, yamuxACK, 1, frames...) }

var finished = frame(frameFinished, "\x00\x00\x00\x2a")

// scripted connects to a fake guest that ignores what the host says. Once the host has opened a stream, the guest sends
// script, and then closes the connection if hangUp is set.
func scripted(t *testing.T, script []byte, hangUp bool) *Client {
	t.Helper()
	near, far := net.Pipe()
	go func() {
		if readGreeting(far) != nil || writeGreeting(far) != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, far, yamuxHeaderSize)
		go io.Copy(io.Discard, far) //nolint:errcheck // The copy ends when the connection closes.
		_, _ = far.Write(script)
		if hangUp {
			far.Close()
		}
	}()
	c, err := Connect(t.Context(), near)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestGarbledReplies(t *testing.T) {
	for name, c := range map[string]struct {
		script []byte
		want   error
	}{
		"a frame of 4 GiB":        {reply([]byte{frameStdout, 0xff, 0xff, 0xff, 0xff}), ErrProtocol},
		"an unknown frame":        {reply(frame('?', "")), ErrProtocol},
		"a frame of the host's":   {reply(frame(frameRequest, "x")), ErrProtocol},
		"a short status":          {reply(frame(frameFinished, "\x00")), ErrProtocol},
		"more credit than input":  {reply(frame(frameCredit, ""), frame(frameCredit, "")), ErrProtocol},
		"an end without a status": {packet(yamuxData, yamuxACK|yamuxFIN, 1, frame(frameStdout, "x")), ErrLost},
		"a reset":                 {packet(yamuxData, yamuxRST, 1), ErrLost},
		"a ping":                  {packet(yamuxPing, yamuxSYN, 0), ErrLost},
		"more than the window":    {reply(make([]byte, 1<<20)), ErrLost},
		"text":                    {[]byte("Kernel panic - not syncing"), ErrLost},
	} {
		if _, err := scripted(t, c.script, false).Run(t.Context(), anything); !errors.Is(err, c.want) {
			t.Errorf("%s gave %v, want %v", name, err, c.want)
		}
	}
}

func TestBadGreetings(t *testing.T) {
	for greeting, want := range map[string]string{
		magic + "\x00\x09":     "speaks version 9 and this one 1; use holdco and holdco-guest of one release",
		"SSH-2.0-Other\x1b[2J": `it opened with "SSH-2.0-Other\x1b[2"`,
		"holdco":               "unexpected EOF",
	} {
		near, far := net.Pipe()
		go func() {
			_ = readGreeting(far)
			_, _ = io.WriteString(far, greeting)
			far.Close()
		}()
		_, err := Connect(t.Context(), near)
		wantError(t, err, want)
	}
}

func TestSilentGuestCannotOutlastAContext(t *testing.T) {
	near, far := net.Pipe()
	greeting, giveUp := context.WithCancel(t.Context())
	go func() {
		_ = readGreeting(far)
		giveUp()
	}()
	if _, err := Connect(greeting, near); !errors.Is(err, context.Canceled) {
		t.Errorf("the greeting gave %v", err)
	}

	// This fake guest never acknowledges a yamux stream, so the later commands block while opening their streams.
	c := scripted(t, nil, false)
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for range 2 * maxHostConns {
		all.Go(func() {
			if _, err := c.Run(ctx, anything); !errors.Is(err, context.Canceled) {
				t.Errorf("a command gave %v", err)
			}
		})
	}
	for c.session.NumStreams() < maxHostConns {
		runtime.Gosched()
	}
	cancel()
	all.Wait()
}

func TestFloodOfStreamsIsBounded(t *testing.T) {
	var script []byte
	for i := range uint32(4 * maxStreams) {
		script = append(script, packet(yamuxData, yamuxSYN, 2+2*i)...)
	}
	c := scripted(t, append(script, reply(finished)...), false)
	if status, err := c.Run(t.Context(), anything); status != 42 || err != nil {
		t.Errorf("the command gave %d and %v", status, err)
	}
	if held := c.session.NumStreams(); held > maxHostConns+1 {
		t.Errorf("the host holds %d streams", held)
	}
}

// FuzzHost sends arbitrary bytes to a host that runs a command and serves the host socket.
func FuzzHost(f *testing.F) {
	f.Add(reply(frame(frameStdout, "out"), frame(frameCredit, ""), frame(frameStderr, "err"), finished))
	f.Add(reply(frame(frameFailed, "\x1b[2J\n")))
	f.Add(slices.Concat(packet(yamuxData, yamuxSYN, 2, []byte("GET /")), packet(yamuxData, yamuxFIN, 2), reply(finished)))
	f.Add(slices.Concat(packet(yamuxData, yamuxSYN|yamuxRST, 1), packet(1, yamuxSYN, 3), packet(3, 0, 0)))
	f.Add(packet(yamuxPing, yamuxSYN, 0))
	f.Fuzz(func(t *testing.T, script []byte) {
		c := scripted(t, script, true)
		var serving sync.WaitGroup
		serving.Go(func() {
			l := c.Listener()
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				serving.Go(func() {
					_, _ = io.Copy(conn, conn)
					conn.Close()
				})
			}
		})
		var out bytes.Buffer
		status, err := c.Run(t.Context(), Command{Args: anything.Args, Stdin: strings.NewReader("input"), Stdout: &out, Stderr: &out})
		checkOutcome(t, status, err, out.Len(), len(script))
		<-c.Done()
		serving.Wait()
	})
}

// FuzzReply fuzzes the frames of one command without yamux, since FuzzHost's random input is seldom valid yamux.
func FuzzReply(f *testing.F) {
	f.Add(slices.Concat(frame(frameStdout, "out"), frame(frameCredit, ""), finished))
	f.Add(frame(frameFailed, "\x1b[2J\n"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		credit := make(chan struct{}, 1)
		credit <- struct{}{}
		var out bytes.Buffer
		status, err := receive(&framer{stream: bytes.NewBuffer(frames)}, Command{Stdout: &out, Stderr: &out}, credit)
		checkOutcome(t, status, err, out.Len(), len(frames))
	})
}

func checkOutcome(t *testing.T, status int, err error, delivered, sent int) {
	t.Helper()
	if status < 0 || status > 255 || delivered > sent {
		t.Errorf("%d bytes gave status %d and %d bytes of output", sent, status, delivered)
	}
	if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
		t.Errorf("the error %q has a control character", err)
	}
}
