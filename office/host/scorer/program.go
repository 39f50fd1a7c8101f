package scorer

import (
	"bufio"
	"bytes"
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

// RunProgram runs a scorer's program once. input holds the bytes that guestcmd.Score expects after the description. An error means that
// input or the channel failed, or that ctx ended. It says nothing about the program.
func RunProgram(ctx context.Context, guest *channel.Client, program guestcmd.Program, input io.Reader) (Result, error) {
	header, err := json.Marshal(program)
	if err != nil {
		return Result{}, err
	}
	errStuck := errors.New("the sandbox did not answer in time")
	ctx, cancel := context.WithTimeoutCause(ctx, program.Timeout+setupTimeout, errStuck)
	defer cancel()
	enclosure := &enclosure{guest: guest}
	defer enclosure.listen(ctx)()

	var report bytes.Buffer
	var output tail
	status, err := guest.Run(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.Score}, Helper: true,
		Stdin:  io.MultiReader(bytes.NewReader(append(header, '\n')), input),
		Stdout: &channel.LimitedWriter{W: &report, Left: 4 * guestcmd.MaxAnswer, Full: channel.ErrProtocol}, Stderr: &output})
	result := Result{Output: output.String()}
	var ended guestcmd.ProgramResult
	switch failure := enclosure.failure.Load(); {
	case errors.Is(err, errStuck):
		result.Error = err.Error()
	case err != nil:
		return Result{}, err
	case failure != nil:
		result.Error = *failure
	case status != 0 || json.Unmarshal(report.Bytes(), &ended) != nil:
		result.Error = fmt.Sprintf("the process that runs the program ended with status %d, and gave no result; see the output", status)
	case ended.Failure != "":
		result.Error = ended.Failure
	default:
		if result.Score, result.Reason, err = parseAnswer(string(ended.Answer)); err != nil {
			result.Error = fmt.Sprintf(`what %s wrote to $SCORE %v; write one number from 0 to 1, or {"score": 0.7, "reason": "..."}`, program.Files[0].Name, err)
		}
	}
	return result, nil
}

// enclosure is the host's side of guestcmd.Untrusted. It starts the server of that command when it is first needed, and keeps the
// first failure.
type enclosure struct {
	guest   *channel.Client
	start   sync.Once
	failure atomic.Pointer[string]
}

func (e *enclosure) fail(cause string) { e.failure.CompareAndSwap(nil, &cause) }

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
		e.start.Do(func() { e.startServer(ctx) })
	}
}

// startServer returns once the server is ready, or has failed. The server then runs until ctx ends.
func (e *enclosure) startServer(ctx context.Context) {
	ready, stdout := io.Pipe()
	defer ready.Close()
	go func() {
		defer stdout.Close()
		err := e.guest.RunChecked(ctx, channel.Command{Args: []string{channel.GuestBinary, guestcmd.UntrustedServer}, Helper: true,
			Enclosure: guestcmd.UntrustedEnclosure(), Stdout: stdout})
		e.fail(fmt.Sprintf("untrusted: the process that starts and watches the workers' code failed or was killed: %v", err))
	}()
	_, _ = ready.Read(make([]byte, 1)) // If the server fails, that is recorded before the pipe is closed.
}
