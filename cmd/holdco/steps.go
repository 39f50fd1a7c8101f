package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/termtext"
)

const (
	// stepsPatience outlasts a server's restart and an election.
	stepsPatience = time.Minute
	retryPause    = 250 * time.Millisecond
)

// followSteps prints a firm's steps, each in one Write, until the firm ends.
func followSteps(ctx context.Context, client *api.Client, firm string, w io.Writer, prefix string) error {
	return eachStep(ctx, client, firm, true, func(step *api.Step) error { return printStep(w, prefix, step) })
}

func printStep(w io.Writer, prefix string, step *api.Step) error {
	_, err := fmt.Fprintf(w, "%s%s  %s\n", prefix, localTime(step.Time, time.TimeOnly), termtext.Line(step.Text))
	return err
}

// eachStep visits every step once. A run takes hours, so when a server goes away it carries on
// from the last step that it saw.
func eachStep(ctx context.Context, client *api.Client, firm string, follow bool, visit func(*api.Step) error) error {
	request := &api.ListStepsRequest{Name: firm, Follow: follow}
	var lost time.Time
	for {
		stream, err := client.ListSteps(ctx, request)
		if err == nil {
			opened := time.Now()
			err = drain(stream.Recv, func(step *api.Step) error {
				request.After, lost = step.Seq, time.Time{}
				return visit(step)
			})
			if time.Since(opened) > stepsPatience { // a quiet firm, not a cluster that stays away
				lost = time.Time{}
			}
		}
		if lost.IsZero() {
			lost = time.Now()
		}
		if status.Code(err) != codes.Unavailable || time.Since(lost) > stepsPatience {
			return err
		}
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

// drain visits a stream's messages until it ends.
func drain[T any](receive func() (T, error), visit func(T) error) error {
	for {
		message, err := receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(message); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
