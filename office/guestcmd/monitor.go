package guestcmd

import "time"

// InstallMonitor sets up a program that ServeMonitor then runs many times. Its input and output are those of Score, with no bundle, no
// export and no answer. With the argument KeepInstalled, it changes nothing in a sandbox that already has the program.
const (
	InstallMonitor = "install-monitor"
	KeepInstalled  = "keep"
)

// ServeMonitor runs the installed program once for each MonitorCall, side by side, until its input ends. It reads each call as a line
// of JSON, which is followed by the call's input. It writes each MonitorAnswer as a line of JSON.
const ServeMonitor = "serve-monitor"

// MonitorCall starts one run of a monitor's program, or with Cancel kills the run of that ID. Each run gets one answer.
type MonitorCall struct {
	ID uint64
	// Size is the number of bytes in the program's standard input.
	Size    int64
	Timeout time.Duration
	Cancel  bool
}

// MonitorAnswer is how one run of a monitor's program ended.
type MonitorAnswer struct {
	ID uint64
	ProgramResult
	// Output is the start and the end of what the program printed, in about 2*MaxOutput bytes at most.
	Output string
	// Shared is set if another run may have caused the failure.
	Shared bool
}

// MaxOutput is how many bytes are kept of the end of a program's output, or of a judge's reply.
const MaxOutput = 16 << 10
