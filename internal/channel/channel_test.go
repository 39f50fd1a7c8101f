package channel

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"
)

// runner is a fake Guest that runs every command by calling itself.
type runner func(context.Context, Command) (int, error)

func (r runner) Run(ctx context.Context, cmd Command) (int, error) { return r(ctx, cmd) }

func (runner) Confine(Confinement) error    { return errors.ErrUnsupported }
func (runner) Usage() (Usage, error)        { return Usage{}, errors.ErrUnsupported }
func (runner) Prepare() error               { return errors.ErrUnsupported }
func (runner) Wake(time.Time, []byte) error { return errors.ErrUnsupported }

func (runner) Setup(s Setup, now time.Time) error {
	if now.IsZero() {
		return errors.New("the time did not arrive")
	}
	return errors.New("no name like " + s.Hostname)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func connect(t *testing.T, s *Server) *Client {
	t.Helper()
	near, far := net.Pipe()
	go s.Serve(far) //nolint:errcheck // If serving fails, Connect fails too.
	c, err := Connect(t.Context(), near)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func serve(t *testing.T, run runner) *Client { return connect(t, &Server{Guest: run}) }

var anything = Command{Args: []string{"anything"}}

func TestCommandArrivesAsItWasSent(t *testing.T) {
	want := Command{Args: []string{"a", "", "\xff"}, Env: []string{"K=\xfe"}, Dir: "in side", Root: true}
	var got Command
	status, err := serve(t, func(_ context.Context, cmd Command) (int, error) {
		got = Command{Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Root: cmd.Root}
		return 7, nil
	}).Run(t.Context(), want)
	if status != 7 || err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d, %v and %+v, want 7 and %+v", status, err, got, want)
	}
}

// A sandbox keeps its old init when its agent is upgraded. So each release must be able to decode the other's Run request.
func TestRunRequestIsCompatibleWithTheFirstRelease(t *testing.T) {
	type oldRun struct {
		Args, Env    []string
		Dir          string
		Root, Helper bool
	}
	type oldRequest struct{ Run *oldRun }
	old := oldRequest{&oldRun{Args: []string{"a"}, Env: []string{"K=v"}, Dir: "d", Root: true, Helper: true}}
	current := request{Run: &CommandSpec{Args: []string{"a"}, Env: []string{"K=v"}, Dir: "d", Root: true, Helper: true}}
	for _, c := range []struct{ sent, got, want any }{{old, &request{}, &current}, {current, &oldRequest{}, &old}} {
		var encoded bytes.Buffer
		check(t, gob.NewEncoder(&encoded).Encode(c.sent))
		check(t, gob.NewDecoder(&encoded).Decode(c.got))
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("a %T did not arrive whole as a %T", c.sent, c.got)
		}
	}
}

func TestRunCheckedReportsStatusAndStderr(t *testing.T) {
	c := serve(t, func(_ context.Context, cmd Command) (int, error) {
		_, err := io.WriteString(cmd.Stderr, "first"+strings.Repeat(".", 4*maxPayload)+"last\n")
		return len(cmd.Args) - 1, err
	})
	check(t, c.RunChecked(t.Context(), anything))
	exit, ok := errors.AsType[*ExitError](c.RunChecked(t.Context(), Command{Args: []string{"with", "two", "arguments"}}))
	if !ok || exit.Status != 2 || len(exit.Stderr) > maxPayload+100 || !strings.HasPrefix(exit.Stderr, "first") || !strings.HasSuffix(exit.Stderr, "last") {
		t.Errorf("got %v", exit)
	}
}

func TestCommandsThatCannotBeSent(t *testing.T) {
	c := serve(t, func(context.Context, Command) (int, error) {
		t.Error("a command reached the guest")
		return 0, nil
	})
	_, err := c.Run(t.Context(), Command{})
	wantError(t, err, "name a program")
	_, err = c.Run(t.Context(), Command{Args: []string{strings.Repeat("x", maxRequest)}})
	wantError(t, err, "pass large input on stdin")
	c.Close()
	if _, err := c.Run(t.Context(), anything); !errors.Is(err, ErrLost) {
		t.Errorf("a closed channel gave %v", err)
	}
}

func TestGuestsErrorIsQuotedAndCut(t *testing.T) {
	err := serve(t, nil).Setup(t.Context(), Setup{Hostname: "\x1b[2J" + strings.Repeat("x", 2*maxPayload)})
	wantError(t, err, `init says "no name like \x1b[2Jxxx`)
	if size := len(err.Error()); size > 1100 {
		t.Errorf("the error has %d bytes", size)
	}
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestBrokenOutputEndsTheCommand(t *testing.T) {
	broke, ended := errors.New("it broke"), make(chan struct{})
	c := serve(t, func(ctx context.Context, cmd Command) (int, error) {
		_, err := io.WriteString(cmd.Stdout, "words")
		<-ctx.Done()
		close(ended)
		return 0, err
	})
	if _, err := c.Run(t.Context(), Command{Args: anything.Args, Stdout: failingWriter{broke}}); !errors.Is(err, broke) {
		t.Errorf("got %v, want the writer's error", err)
	}
	<-ended
}

func TestInputThatBreaksOffDoesNotLookComplete(t *testing.T) {
	source, feed := io.Pipe()
	ended := make(chan error, 1)
	c := serve(t, func(_ context.Context, cmd Command) (int, error) {
		feed.CloseWithError(errors.New("it broke"))
		_, err := io.ReadAll(cmd.Stdin)
		ended <- err
		return 0, err
	})
	_, err := c.Run(t.Context(), Command{Args: anything.Args, Stdin: source})
	wantError(t, err, "it broke")
	if <-ended == nil {
		t.Error("the guest saw a clean end of input")
	}
}

func TestUnreadOutputHoldsUpNoOtherCommand(t *testing.T) {
	c := serve(t, func(_ context.Context, cmd Command) (int, error) {
		_, err := cmd.Stdout.Write(make([]byte, 4<<20))
		return 0, err
	})
	unread, stuck := io.Pipe()
	first := make(chan error, 1)
	go func() {
		_, err := c.Run(t.Context(), Command{Args: anything.Args, Stdout: stuck})
		first <- err
	}()
	_, err := unread.Read(make([]byte, 1))
	check(t, err)
	var out bytes.Buffer
	_, err = c.Run(t.Context(), Command{Args: anything.Args, Stdout: &out})
	if err != nil || out.Len() != 4<<20 {
		t.Errorf("the second command gave %d bytes and %v", out.Len(), err)
	}
	unread.Close()
	if err := <-first; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the first command gave %v", err)
	}
}

func TestFileFailures(t *testing.T) {
	for status, want := range map[int]error{StatusNotExist: fs.ErrNotExist, StatusPermission: fs.ErrPermission, StatusNotRegular: ErrNotRegular} {
		c := serve(t, func(context.Context, Command) (int, error) { return status, nil })
		if err := c.ReadFile(t.Context(), "file", 1, io.Discard); !errors.Is(err, want) {
			t.Errorf("status %d gave %v, want %v", status, err, want)
		}
	}
	c := serve(t, func(_ context.Context, cmd Command) (int, error) {
		_, _ = io.WriteString(cmd.Stderr, "no space left\n")
		_, _ = cmd.Stdout.Write(make([]byte, 3*maxPayload))
		return 1, nil
	})
	wantError(t, c.WriteFile(t.Context(), "file", 0o644, nil), `write file: status 1: "no space left"`)
	var out bytes.Buffer
	if err := c.ReadFile(t.Context(), "file", maxPayload+1, &out); !errors.Is(err, ErrTooLarge) || out.Len() > maxPayload+1 {
		t.Errorf("a file over the limit gave %d bytes and %v", out.Len(), err)
	}
}

func TestHostSocketLeadsToTheNewestChannel(t *testing.T) {
	server := &Server{}
	ask := func() string {
		near, far := net.Pipe()
		defer near.Close()
		go server.Forward(far)
		answer, _ := io.ReadAll(near)
		return string(answer)
	}
	if got := ask(); got != "" {
		t.Errorf("with no host, the answer is %q", got)
	}
	for _, name := range []string{"older", "newer"} {
		l := connect(t, server).Listener()
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				_, _ = io.WriteString(conn, name)
				conn.Close()
			}
		}()
		// The loop makes more connections than the host serves at once, so it finishes only if each closed connection frees its slot.
		for range maxHostConns + 2 {
			if got := ask(); got != name {
				t.Fatalf("the answer is %q, want %q", got, name)
			}
		}
	}
}

func TestClosingTheListenerLeavesTheChannel(t *testing.T) {
	c := serve(t, func(context.Context, Command) (int, error) { return 0, nil })
	l := c.Listener()
	check(t, l.Close())
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept gave %v", err)
	}
	_, err := c.Run(t.Context(), anything)
	check(t, err)
}
