package testcluster

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
)

// Check panics on an error, which fails the test with the stack of the call.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns value, or panics as Check does.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// ReadAll returns the messages of a stream, once the stream has ended.
func ReadAll[T any](stream grpc.ServerStreamingClient[T], err error) (messages []*T) {
	Check(err)
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return messages
		}
		messages = append(messages, Must(message, err))
	}
}

// Eventually waits until holds returns true. After two minutes it fails the test, with the description.
func Eventually(t *testing.T, description string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5*time.Millisecond + time.Since(start)/10) {
		if time.Since(start) > timeout {
			t.Fatal("this never happened: " + description)
		}
	}
}

// AwaitSandbox waits until a sandbox exists and meets a condition, and returns it.
func (s *Server) AwaitSandbox(name string, wanted func(*api.Sandbox) bool) (sandbox *api.Sandbox) {
	s.T.Helper()
	Eventually(s.T, "the sandbox "+name+" is as the test expects", func() bool {
		var err error
		sandbox, err = s.GetSandbox(s.T.Context(), &api.Name{Name: name})
		return err == nil && wanted(sandbox)
	})
	return sandbox
}

// Firm returns a firm as it is now.
func (s *Server) Firm(name string) *api.Firm {
	return Must(s.GetFirm(s.T.Context(), &api.Name{Name: name}))
}

// AwaitEnd waits until a firm has ended, and returns the firm and the text of its steps, one on each line.
func (s *Server) AwaitEnd(name string) (*api.Firm, string) {
	s.T.Helper()
	deadline := time.Now().Add(timeout / 2)
	Eventually(s.T, "the firm "+name+" has ended", func() bool { return s.Firm(name).GetOutcome() != "" || time.Now().After(deadline) })
	firm := s.Firm(name)
	var story strings.Builder
	for _, step := range ReadAll(s.ListSteps(s.T.Context(), &api.ListStepsRequest{Name: name})) {
		story.WriteString(step.GetText() + "\n")
	}
	if firm.GetOutcome() == "" {
		s.T.Fatalf("the firm has not ended: %v\n%s", firm, &story)
	}
	return firm, story.String()
}
