// Package console holds the exit statuses and the messages to the user that every part of the holdco command shares.
// It runs on a user's machine.
package console

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/status"

	"holdco/internal/termtext"
)

// The exit statuses of the holdco command. The last three follow timeout(1) and env(1). They are used when holdco runs a program in
// a sandbox, and has no exit status of that program to pass on.
const (
	ExitDone         = 0
	ExitFailed       = 1
	ExitUsage        = 2
	ExitTimedOut     = 124
	ExitHoldcoFailed = 125
	ExitDenied       = 126
)

// Note writes one line of progress or advice to stderr, with control characters escaped.
func Note(stderr io.Writer, format string, a ...any) {
	fmt.Fprintln(stderr, termtext.Line(fmt.Sprintf(format, a...)))
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// ErrorText returns err's text without gRPC's "rpc error: code = ..." prefix.
func ErrorText(err error) string {
	if inner, ok := errors.AsType[statusError](err); ok {
		return strings.Replace(err.Error(), inner.Error(), inner.GRPCStatus().Message(), 1)
	}
	return err.Error()
}

// ByteSize formats a number of bytes, such as "1.5 MiB".
func ByteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
