package scorer

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/clip"
	"holdco/office/guestcmd"
)

// This file runs a monitor's program, which is set up once and called many times. One process stays in the sandbox and starts each
// call, so that a call costs no process but the program's own.

// installedFile holds the installation as JSON. It is written last, so it also shows that the installation is whole.
const installedFile = guestcmd.ScorerRoot + "/installed.json"

func readInstallation() (installed *installation, err error) {
	text, err := os.ReadFile(installedFile)
	if err == nil {
		err = json.Unmarshal(text, &installed)
	}
	return installed, err
}

// InstallMain implements guestcmd.InstallMonitor.
func InstallMain(args []string) int {
	return reportToHost(func(in *bufio.Reader) ([]byte, error) {
		if _, err := readInstallation(); err == nil && slices.Contains(args, guestcmd.KeepInstalled) {
			return nil, nil
		}
		installed, _, err := install(in)
		if err != nil {
			return nil, err
		}
		text, _ := json.Marshal(installed) // Strings always encode.
		return nil, os.WriteFile(installedFile, text, 0o400)
	})
}

// MonitorMain implements guestcmd.ServeMonitor.
func MonitorMain([]string) int {
	if !startedByHost() {
		return 2
	}
	installed, err := readInstallation()
	if err == nil {
		m := &monitor{installation: installed, out: json.NewEncoder(os.Stdout)}
		m.endInterruptedCalls()
		err = m.serve(bufio.NewReaderSize(os.Stdin, 64<<10))
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

type monitor struct {
	*installation
	// cancels maps the id of each running call to the function that ends it.
	cancels sync.Map

	mu  sync.Mutex
	out *json.Encoder
}

// endInterruptedCalls cleans up after an earlier process like this one. Each call has a folder until it ends, whose name is its mark.
func (m *monitor) endInterruptedCalls() {
	folders, _ := os.ReadDir(m.Answers) // If this folder is unusable, each call says so.
	for _, folder := range folders {
		killCall(folder.Name(), 0)
		_ = os.RemoveAll(filepath.Join(m.Answers, folder.Name()))
	}
}

// serve returns only with an error, which is io.EOF if the host has no more calls.
func (m *monitor) serve(in *bufio.Reader) error {
	for {
		var call guestcmd.MonitorCall
		header, err := in.ReadBytes('\n')
		if err != nil {
			return err
		}
		if err := json.Unmarshal(header, &call); err != nil {
			return err
		}
		if call.Cancel {
			if cancel, running := m.cancels.Load(call.ID); running {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		input, err := readInput(in, call.Size)
		if err != nil {
			return fmt.Errorf("receiving a call's input: %w", err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		m.cancels.Store(call.ID, cancel)
		go func() {
			answer := m.answer(ctx, call, input)
			input.Close()
			m.cancels.Delete(call.ID)
			cancel()
			m.mu.Lock()
			defer m.mu.Unlock()
			_ = m.out.Encode(answer) // If the host has gone, the next read fails too.
		}()
	}
}

// readInput puts a call's input in a file in memory. With a pipe, a program that read slowly would hold up the calls behind its own.
func readInput(in io.Reader, size int64) (*os.File, error) {
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "input")
	if _, err = io.CopyN(file, in, size); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return file, err
}

func (m *monitor) answer(ctx context.Context, call guestcmd.MonitorCall, input *os.File) guestcmd.MonitorAnswer {
	answer := guestcmd.MonitorAnswer{ID: call.ID}
	mark := rand.Text()
	folder := filepath.Join(m.Answers, mark)
	t := &try{installation: m.installation, scorePath: filepath.Join(folder, "score"), timeout: call.Timeout, input: input,
		env: []string{callVariable + "=" + mark}, kill: func(pid int) { killCall(mark, pid) }}
	err := os.Mkdir(folder, 0o700)
	if err == nil {
		defer os.RemoveAll(folder)
		answer.Output, err = t.runKeepingOutput(ctx)
	}
	answer.Shared = errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOSPC)
	if err == nil {
		if err = checkForLateLinks(); err != nil {
			answer.Shared = true
			_ = disarmLinks() // If a link stays, the next call fails too.
		}
	}
	if err == nil {
		answer.Answer, err = t.readAnswer()
	}
	if err != nil {
		answer.Failure = err.Error()
	}
	return answer
}

// runKeepingOutput runs the program, and returns what it has printed by its end. What a daemon prints after that is read and dropped,
// so that the daemon neither blocks nor dies of SIGPIPE.
func (t *try) runKeepingOutput(ctx context.Context) (string, error) {
	ends, err := newPipe(0)
	if err != nil {
		return "", err
	}
	from, output := os.NewFile(uintptr(ends[0]), "output"), clip.New(2*guestcmd.MaxOutput)
	t.output = os.NewFile(uintptr(ends[1]), "output")
	copied := make(chan struct{})
	go func() {
		defer from.Close()
		_ = copyOutput(output, from) // The output is only for people.
		close(copied)
		_ = from.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, from)
	}()
	defer t.output.Close()
	_, err = t.run(ctx)
	_ = from.SetReadDeadline(time.Now()) // This can't fail on an open pipe.
	<-copied
	return output.String(), err
}
