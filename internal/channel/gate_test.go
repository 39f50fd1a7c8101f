package channel

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var someStart = Start{User: 1000, Programs: []Program{
	{Paths: []string{"/a", "/\xff"}, Args: []string{"", "two words"}}, {Paths: []string{"/bin/sh"}, Args: []string{}},
}}

func startFrame(t testing.TB, s Start) []byte {
	encoded, err := s.encode()
	check(t, err)
	return frame(frameStart, string(encoded))
}

func TestAQuestionWaitsForTheNextHost(t *testing.T) {
	s := &Server{Gate: GateServer{Supported: true}}
	if denial, err := s.Gate.Ask(t.Context(), someStart); denial != "" || err != nil {
		t.Errorf("before any gate, the answer is %q and %v", denial, err)
	}
	// The first host to connect is asked whether the program may start. It neither answers nor disconnects.
	heard := make(chan struct{})
	check(t, connect(t, s).Gate(t.Context(), func(Start) string { close(heard); <-t.Context().Done(); return "" }))
	answer := make(chan string)
	go func() {
		denial, _ := s.Gate.Ask(t.Context(), someStart)
		answer <- denial
	}()
	<-heard
	gone, giveUp := context.WithCancel(t.Context())
	giveUp()
	if _, err := s.Gate.Ask(gone, someStart); !errors.Is(err, context.Canceled) {
		t.Errorf("a question that was given up gave %v", err)
	}
	check(t, connect(t, s).Gate(t.Context(), func(got Start) string {
		if !reflect.DeepEqual(got, someStart) {
			t.Errorf("the host heard %+v", got)
		}
		return "no"
	}))
	if denial := <-answer; denial != "no" {
		t.Errorf("the answer is %q", denial)
	}
	huge := Start{Programs: []Program{{Paths: []string{"/a"}, Args: []string{strings.Repeat("x", MaxStartBytes)}}}}
	if _, err := s.Gate.Ask(t.Context(), huge); !errors.Is(err, ErrStartTooLarge) {
		t.Errorf("a start beyond the limit gave %v", err)
	}
}

func TestAGuestWithNoGateSaysSo(t *testing.T) {
	if err := serve(t, nil).Gate(t.Context(), nil); !errors.Is(err, ErrNoGate) {
		t.Errorf("got %v", err)
	}
}

func TestAGarbledGateEndsTheChannel(t *testing.T) {
	const user = "\x00\x00\x00\x00"
	for name, garbled := range map[string][]byte{
		"no program":           frame(frameStart, user),
		"no path":              frame(frameStart, user+"\x00\x00\x00\x00\x00\x00\x00\x00"),
		"4 billion arguments":  frame(frameStart, user+"\x00\x00\x00\x01\xff\xff\xff\xff/a\x00"),
		"a word with no end":   frame(frameStart, user+"\x00\x00\x00\x01\x00\x00\x00\x00/a"),
		"too many programs":    frame(frameStart, user+strings.Repeat("\x00\x00\x00\x01\x00\x00\x00\x00/a\x00", MaxPrograms+1)),
		"a frame of 4 GiB":     {frameStart, 0xff, 0xff, 0xff, 0xff},
		"a frame of a command": finished,
	} {
		c := scripted(t, reply(frame(frameGateOpen, "\x01"), garbled), false)
		check(t, c.Gate(t.Context(), func(s Start) string {
			t.Errorf("%s was taken for %+v", name, s)
			return ""
		}))
		<-c.Done()
	}
}

// FuzzGate fuzzes the exec gate's frames directly, without yamux.
func FuzzGate(f *testing.F) {
	f.Add(slices.Concat(frame(frameGateOpen, "\x01"), startFrame(f, someStart), startFrame(f, someStart)))
	f.Add(frame(frameFailed, "\x1b[2J\n"))
	f.Fuzz(func(t *testing.T, script []byte) {
		frames := &framer{stream: discardWrites{bytes.NewReader(script)}}
		err := awaitGateOpen(frames)
		for err == nil {
			err = answerStart(frames, func(s Start) string {
				if len(s.Programs) == 0 || len(s.Programs[0].Paths) == 0 || !bytes.Contains(script, startFrame(t, s)) {
					t.Errorf("the host heard %+v, which was not sent", s)
				}
				return ""
			})
		}
		checkOutcome(t, 0, err, 0, len(script))
	})
}

// discardWrites is a stream that reads from a fixed buffer, and discards all writes.
type discardWrites struct{ *bytes.Reader }

func (discardWrites) Write(p []byte) (int, error) { return len(p), nil }
