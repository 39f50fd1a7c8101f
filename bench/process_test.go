//go:build full

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// waitTimeout bounds each wait. It is far longer than anything should take.
const waitTimeout = 3 * time.Minute

// command returns a command whose whole environment is env, and which is killed when the benchmark's process ends.
func command(env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.SysProcAttr = append([]string{}, env...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stderr, out)
	}
	return strings.TrimSpace(string(out))
}

// daemon is a program that runs until it is stopped, or the benchmark ends.
type daemon struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func spawn(t *testing.T, cmd *exec.Cmd) *daemon {
	t.Helper()
	d := &daemon{t: t, cmd: cmd, log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(d.log)
	check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // await reports an early exit
		close(d.exited)
	}()
	t.Cleanup(func() {
		d.stop()
		if t.Failed() {
			text := d.printed()
			t.Logf("the output of %s ends:\n%s", cmd, text[max(0, len(text)-4000):])
		}
	})
	return d
}

func (d *daemon) printed() string {
	text, err := os.ReadFile(d.log)
	check(d.t, err)
	return string(text)
}

// await waits until the daemon's output matches a regular expression, and returns the text of the last capture group.
func (d *daemon) await(pattern string) string {
	d.t.Helper()
	var match []string
	eventually(d.t, "output that matches "+pattern, func() bool {
		select {
		case <-d.exited:
			d.t.Fatalf("%s ended", d.cmd)
		default:
		}
		match = regexp.MustCompile(pattern).FindStringSubmatch(d.printed())
		return match != nil
	})
	return match[len(match)-1]
}

func (d *daemon) stop() {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-d.exited:
	case <-time.After(30 * time.Second):
		_ = d.cmd.Process.Kill() // The process may have just ended.
		<-d.exited
	}
}

// eventually polls until holds is true. It is for setup, and polls too slowly to time anything short.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > waitTimeout {
			t.Fatal("this never happened: " + what)
		}
	}
}
