package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/unblock"
	"holdco/internal/yamlfile"
)

// This file reads what the user gives a command: the values of flags, and standard input.

// duration is a flag for a length of time, written as in a firm file, such as 90s or 2d.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	if err := (*yamlfile.Duration)(d).UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if *d <= 0 {
		return fmt.Errorf("%s is no time at all; write it like 90s, 1h30m or 2d", yamlfile.Quote(text))
	}
	return nil
}

// setCount returns the function that parses a flag for a number of tokens, written as in a firm file, such as 500k.
func setCount(into *int64) func(string) error {
	return func(text string) error {
		if err := (*yamlfile.Count)(into).UnmarshalText([]byte(text)); err != nil || *into > 0 {
			return err
		}
		return errors.New("must be above zero, such as 500k or 2M")
	}
}

// timeFlag is a flag for a time, or for a duration such as 5m, which means five minutes ago. A time with no zone is local, like the
// times that holdco prints.
type timeFlag struct {
	into **timestamppb.Timestamp
	// relative is true if the flag gave a duration, and countFromClusterTime has not yet corrected the resulting time.
	relative bool
}

func (*timeFlag) Type() string   { return "time" }
func (*timeFlag) String() string { return "" }

// countFromClusterTime makes a flag such as `--since 5m` count back from the cluster's time, in case this machine's clock is wrong.
func countFromClusterTime(cmd *cobra.Command, client *api.Client) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if m, ok := flag.Value.(*timeFlag); ok && m.relative {
			*m.into, m.relative = timestamppb.New((*m.into).AsTime().Add(-client.ClockOffset(cmd.Context()))), false
		}
	})
}

func (m *timeFlag) Set(text string) error {
	var ago duration
	m.relative = ago.Set(text) == nil
	if m.relative {
		*m.into = timestamppb.New(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m.into = timestamppb.New(t)
			return nil
		}
	}
	return errors.New("write a time like 2030-01-31T09:00:00Z or 2030-01-31, or how long ago, like 15m")
}

// plainFlagError replaces pflag's message for a bad number or bool, which quotes strconv, with the kind of value expected.
func plainFlagError(_ *cobra.Command, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	number, ok := invalid.Unwrap().(*strconv.NumError) //nolint:errorlint // A wrapped NumError already has a better message.
	if !ok {
		return err
	}
	wanted := map[string]string{"ParseInt": "a whole number", "ParseUint": "a whole number from 0", "ParseFloat": "a number", "ParseBool": "true or false"}[number.Func]
	if errors.Is(number, strconv.ErrRange) {
		wanted = "a smaller number"
	}
	return fmt.Errorf("--%s takes %s, not %s", invalid.GetFlag().Name, wanted, yamlfile.Quote(invalid.GetValue()))
}

// readInput returns standard input, up to limit bytes.
func readInput(cmd *cobra.Command, limit int64) ([]byte, error) {
	return unblock.Call(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), limit)) })
}

// readHidden is like readInput, but on a terminal it prompts for one line, and does not echo what is typed.
func readHidden(cmd *cobra.Command, prompt string, limit int64) ([]byte, error) {
	file, ok := cmd.InOrStdin().(*os.File)
	if !ok || !isTerminal(file) {
		return readInput(cmd, limit)
	}
	interrupt.ExpectCleanup()
	fd := int(file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, state) //nolint:errcheck // This turns echo back on after Ctrl-C, and has no fallback.
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return unblock.Call(cmd.Context(), func() ([]byte, error) { return term.ReadPassword(fd) })
}
