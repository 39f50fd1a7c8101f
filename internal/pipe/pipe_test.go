package pipe

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
)

func pair(t *testing.T) (a, b net.Conn) {
	t.Helper()
	a, b, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func say(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	if _, err := io.WriteString(conn, text); err != nil {
		t.Error(err)
	}
}

func hear(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(conn); err != nil || string(got) != want {
		t.Errorf("got %d bytes and %v, want %d", len(got), err, len(want))
	}
}

// join runs Join in a goroutine, and returns a channel that is closed when Join has returned.
func join(a, b net.Conn) <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		Join(a, b)
		close(ended)
	}()
	return ended
}

func TestJoinLetsAReplyFollowAHalfClose(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	ended, request := join(a, b), strings.Repeat("more than any buffer ", 100_000)
	go func() {
		say(t, client, request)
		if err := client.(*net.UnixConn).CloseWrite(); err != nil {
			t.Error(err)
		}
	}()
	hear(t, server, request)
	say(t, server, "reply")
	server.Close()
	hear(t, client, "reply")
	<-ended
}

func TestJoinClosesWhatCannotBeHalfClosed(t *testing.T) {
	client, a := pair(t)
	b, server := net.Pipe()
	ended := join(a, b)
	say(t, client, "bye")
	client.Close()
	hear(t, server, "bye")
	<-ended
}

func TestClosingOneSideEndsAJoin(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	ended := join(a, b)
	a.Close()
	<-ended
	hear(t, client, "")
	hear(t, server, "")
}

func TestListener(t *testing.T) {
	l := NewListener(&net.UnixAddr{Name: "here"})
	given, _ := pair(t)
	go l.Give(given)
	if got, err := l.Accept(); got != given || err != nil {
		t.Error(got, err)
	}
	if err := errors.Join(l.Close(), l.Close()); err != nil {
		t.Error(err)
	}
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Error(err)
	}
	late, peer := pair(t)
	l.Give(late)
	hear(t, peer, "")
}
