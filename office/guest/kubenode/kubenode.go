// Package kubenode runs a one-node Kubernetes: k3s if the sandbox has it, and otherwise the upstream programs. It runs as root
// inside a firm's Kubernetes sandbox, and so is untrusted. It sets up the machine, and creates no Kubernetes object.
package kubenode

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"holdco/internal/channel"
	"holdco/internal/pipe"
	"holdco/office/guestcmd"
)

// runVerb is the subcommand that runs the node. The subcommand guestcmd.KubeStart starts it in the background.
const runVerb = "run"

const (
	stateDir        = "/var/lib/holdco"
	lockFile        = stateDir + "/lock"
	startedFile     = stateDir + "/started"
	credentialsFile = stateDir + "/credentials.json"
	logDir          = "/var/log/holdco"
	// stderrFile holds the standard error of the process that runs the node.
	stderrFile   = logDir + "/outcome"
	pollInterval = 100 * time.Millisecond
)

// Main runs the command guestcmd.Kubernetes, and returns its exit status.
func Main(args []string) int {
	var err error
	switch verb := strings.Join(args[:min(1, len(args))], ""); {
	case verb == guestcmd.KubeStart && len(args) == 2:
		err = start(args[1])
	case verb == runVerb && len(args) == 2:
		var memory int64
		if memory, err = strconv.ParseInt(args[1], 10, 64); err == nil {
			err = runNode(memory)
		}
	case verb == guestcmd.KubeTrunk:
		err = serveTrunk()
	case verb == guestcmd.KubeLog:
		_, err = fmt.Print(allLogs())
	default:
		err = errors.New("only a firm's foreman runs this command")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// start starts the node unless it has been started before, waits until it is ready, and prints its credentials.
func start(memory string) error {
	if err := errors.Join(os.MkdirAll(stateDir, 0o700), os.MkdirAll(logDir, 0o700)); err != nil {
		return err
	}
	if _, err := os.Stat(startedFile); err != nil {
		if err := spawn(memory); err != nil {
			return err
		}
	}
	for running() {
		if credentials, _ := os.ReadFile(credentialsFile); json.Valid(credentials) { // The node writes this file when it is ready.
			_, err := os.Stdout.Write(credentials)
			return err
		}
		time.Sleep(pollInterval)
	}
	return exitError()
}

// spawn starts the node's process. That process inherits the lock on lockFile, so the lock is held exactly while the node lives.
func spawn(memory string) error {
	lock, err := os.Create(lockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	out, err := os.Create(stderrFile)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.Command(channel.GuestBinary, guestcmd.Kubernetes, runVerb, memory)
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.SysProcAttr = "/", lock, out, &syscall.SysProcAttr{Setsid: true}
	return errors.Join(os.WriteFile(startedFile, nil, 0o600), cmd.Start())
}

func running() bool {
	lock := flock.New(lockFile)
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// exitError says why the node's process has ended.
func exitError() error {
	if words := tail(stderrFile, 5000); words != "" {
		return errors.New(words)
	}
	return errors.New("the node was killed, as happens when it is out of memory\n" + allLogs())
}

// serveTrunk forwards the connections that the host multiplexes over standard input and output, until the node ends.
func serveTrunk() error {
	l, err := channel.ListenTrunk(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	if err != nil {
		return err
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go forward(conn)
		}
	}()
	if err := flock.New(lockFile).RLock(); err != nil {
		return err
	}
	return exitError()
}

// forward reads an address from the first line of conn, and connects the rest of conn to that address.
func forward(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	address, err := in.ReadString('\n')
	if err != nil {
		return
	}
	far, err := net.DialTimeout("tcp", strings.TrimSpace(address), 10*time.Second)
	if err != nil {
		return
	}
	early, _ := in.Peek(in.Buffered()) // These bytes are already buffered.
	_, _ = far.Write(early)            // If this fails, Join fails too.
	// Hide far's CloseWrite. The host's stream can't be half closed, so when that stream ends, far must be closed completely.
	pipe.Join(conn, struct{ net.Conn }{far})
}

// tail returns the last whole lines of a file that fit in size bytes. If the last line is longer than that, it returns the line's end.
func tail(path string, size int) string {
	data, _ := os.ReadFile(path) // The file is missing if its program never started.
	text := strings.TrimSpace(string(data))
	if len(text) > size {
		text = text[len(text)-size:]
		if _, rest, ok := strings.Cut(text, "\n"); ok {
			text = rest
		}
	}
	return text
}

func allLogs() string {
	var all strings.Builder
	paths, _ := filepath.Glob(logDir + "/*.log") // Glob fails only on a malformed pattern.
	for _, path := range paths {
		fmt.Fprintf(&all, "== %s\n%s\n", filepath.Base(path), tail(path, 700))
	}
	return all.String()
}
