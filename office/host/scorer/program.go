package scorer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

const (
	// setupTimeout is how long a sandbox may take to receive and unpack its input, on top of the program's own timeout.
	setupTimeout = 10 * time.Minute
	// maxComplaint is the most bytes that are read of a cause which the sandbox reports.
	maxComplaint = 2000
)

var errStuck = errors.New("the sandbox did not answer in time")

// RunProgram runs a scorer's program once. input holds the bytes that guestcmd.Score expects after the description. An error means that
// input or the channel failed, or that ctx ended. It says nothing about the program.
func RunProgram(ctx context.Context, guest *channel.Client, program guestcmd.Program, input io.Reader) (Result, error) {
	enclosure := &enclosure{guest: guest}
	defer enclosure.listen(ctx)()
	var output tail
	enclosureFailure := enclosure.watch()
	ended, err := sendProgram(ctx, guest, program, input, &output, guestcmd.Score)
	if err != nil {
		return Result{}, err
	}
	ended.Failure = cmp.Or(enclosureFailure(), ended.Failure)
	return readResult(program, ended, output.String()), nil
}

// sendProgram runs a command that takes the input of guestcmd.Score, and returns what it reports.
func sendProgram(ctx context.Context, guest *channel.Client, program guestcmd.Program, input io.Reader, output io.Writer, args ...string) (ended guestcmd.ProgramResult, _ error) {
	header, err := json.Marshal(program)
	if err != nil {
		return ended, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, program.Timeout+setupTimeout, errStuck)
	defer cancel()
	var report bytes.Buffer
	status, err := guest.Run(ctx, channel.Command{Args: append([]string{channel.GuestBinary}, args...), Helper: true,
		Stdin:  io.MultiReader(bytes.NewReader(append(header, '\n')), input),
		Stdout: &channel.LimitedWriter{W: &report, Left: 4 * guestcmd.MaxAnswer, Full: channel.ErrProtocol}, Stderr: output})
	switch {
	case errors.Is(err, errStuck):
		ended.Failure = err.Error()
	case err != nil:
		return ended, err
	case status != 0 || json.Unmarshal(report.Bytes(), &ended) != nil:
		ended.Failure = fmt.Sprintf("the process that runs the program ended with status %d, and gave no result; see the output", status)
	}
	return ended, nil
}

// readResult reads the answer of a program that has ended.
func readResult(program guestcmd.Program, ended guestcmd.ProgramResult, output string) Result {
	result := Result{Error: ended.Failure, Output: lastBytes(output)}
	if result.Error == "" {
		var err error
		if result.Score, result.Reason, err = parseAnswer(string(ended.Answer)); err != nil {
			result.Error = fmt.Sprintf(`what %s wrote to $SCORE %v; write one number from 0 to 1, or {"score": 0.7, "reason": "..."}`, program.Files[0].Name, err)
		}
	}
	return result
}

// enclosure is the host's side of guestcmd.Untrusted. It starts the server of that command when it is needed, and tells each running
// try of a failure.
type enclosure struct {
	guest *channel.Client
	// tries has an *atomic.Pointer[string] as a key for each running try, which holds the first failure since that try began.
	tries    sync.Map
	starting sync.Mutex
	running  atomic.Bool
}

// watch is called as a try begins, and the function that it returns as the try ends. That gives the first failure in between, or "".
func (e *enclosure) watch() (end func() string) {
	var first atomic.Pointer[string]
	e.tries.Store(&first, nil)
	return func() string {
		e.tries.Delete(&first)
		return *cmp.Or(first.Load(), new(""))
	}
}

func (e *enclosure) fail(cause string) {
	for first := range e.tries.Range {
		first.(*atomic.Pointer[string]).CompareAndSwap(nil, &cause)
	}
}

// listen answers the sandbox's connections until stop is called.
func (e *enclosure) listen(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	l := e.guest.Listener()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go e.serve(ctx, conn)
		}
	}()
	return func() {
		cancel()
		l.Close()
		<-done
	}
}

func (e *enclosure) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	line, err := bufio.NewReader(io.LimitReader(conn, maxComplaint)).ReadString('\n')
	if cause := strings.TrimSpace(line); cause != "" {
		e.fail(cause)
	} else if err == nil {
		e.startServer(ctx)
	}
}

// startServer returns once the server is ready, or has failed. The server then runs until ctx ends.
func (e *enclosure) startServer(ctx context.Context) {
	e.starting.Lock()
	defer e.starting.Unlock()
	if e.running.Swap(true) {
		return
	}
	ready, stdout := io.Pipe()
	defer ready.Close()
	go func() {
		defer stdout.Close()
		defer e.running.Store(false)
		err := e.guest.RunChecked(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.UntrustedServer}, Helper: true,
			Enclosure: guestcmd.UntrustedEnclosure(), Stdout: stdout})
		e.fail(fmt.Sprintf("untrusted: the process that starts and watches the workers' code failed or was killed: %v", err))
	}()
	_, _ = ready.Read(make([]byte, 1)) // If the server fails, that is recorded before the pipe is closed.
}
