package e2e

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// interrupt starts a command, sends it a signal once ready returns, and returns its exit status and standard error.
func (m *machine) interrupt(signal syscall.Signal, stdout io.Writer, ready func(), args ...string) (int, string) {
	m.t.Helper()
	var stderr bytes.Buffer
	cmd := m.command(m.t.Context(), m.holdcoPath(), args...)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	m.start(cmd)
	ready()
	check(m.t, cmd.Process.Signal(signal))
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	eventually(m.t, "holdco "+strings.Join(args, " ")+" has ended", func() bool { return len(ended) > 0 })
	return cmd.ProcessState.ExitCode(), stderr.String()
}

func TestASignalEndsACommandThatWaitsOnAFIFO(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]int{
		"policy check FIFO --net a.com:443":        1,
		"sweep run FIFO --dry-run":                 1,
		"server init --config FIFO --data-dir DIR": 1,
		"run --no-cluster --profile FIFO -- true":  125,
		"backup restore FIFO --data-dir DIR":       1,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			fifo := filepath.Join(t.TempDir(), "fifo")
			check(t, syscall.Mkfifo(fifo, 0o600))
			ready := func() {
				eventually(t, "the command has opened the FIFO", func() bool {
					writer, err := os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
					if err == nil {
						t.Cleanup(func() { writer.Close() })
					}
					return err == nil
				})
			}
			args := strings.Fields(strings.NewReplacer("FIFO", fifo, "DIR", filepath.Join(t.TempDir(), "data")).Replace(line))
			if status, said := local(t).interrupt(syscall.SIGTERM, nil, ready, args...); status != want || !strings.Contains(said, "interrupted") {
				t.Errorf("it ends with %d, and says %q", status, said)
			}
		})
	}
}

func TestASignalEndsACommandWhoseOutputNobodyReads(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.createScratch()
	for _, args := range [][]string{{"sandbox", "exec", "scratch", "--", "yes"}, {"run", "--driver", "namespace", "--timeout", "0", "--", "yes"}} {
		reader, writer, err := os.Pipe()
		check(t, err)
		defer reader.Close()
		defer writer.Close()
		full := func() {
			eventually(t, "the pipe is full", func() bool {
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}, 0)
				return ready == 0
			})
		}
		if status, said := dev.interrupt(syscall.SIGINT, writer, full, args...); status != 125 || !strings.Contains(said, "interrupted") {
			t.Errorf("%v ends with %d, and says %q", args, status, said)
		}
	}
	// Both commands must still have cleaned up: `sandbox exec` has stopped yes, and `run` has sent its run to the record.
	eventually(t, "yes has ended", func() bool { return dev.inScratch("! grep -qx yes /proc/[0-9]*/comm").status == 0 })
	if runs := dev.events("--kind", "run_output"); len(runs) != 1 {
		t.Errorf("the record has %d runs", len(runs))
	}
}
