package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"holdco/office/internal/prompt"
	"holdco/office/tools"
)

const (
	defaultSeconds = 120
	maxSeconds     = 600
	// maxCommand is below the 128 KiB that Linux allows one argument.
	maxCommand = 120 << 10
	maxOutput  = 16 << 10
	// lingering is how long a background job may hold a finished command's output open.
	lingering = 200 * time.Millisecond
)

const shellName = "shell"

// shellLimits returns a command's time limit where the model names none, and the most that it may name.
func (t Turn) shellLimits() (usual, most float64) {
	most = cmp.Or(t.ShellSeconds, maxSeconds)
	return min(defaultSeconds, most), most
}

func (t Turn) shellTool() tools.Tool {
	usual, most := t.shellLimits()
	return tools.Tool{
		Name: shellName,
		Description: "Run a command with sh in your sandbox. Each starts in your workspace, with no input. " +
			"Long output is cut in the middle. Send a background job's output to a file.",
		Schema: json.RawMessage(fmt.Sprintf(`{"type":"object","required":["command"],"properties":{"command":{"type":"string"},`+
			`"seconds":{"type":"number","description":"Time limit: %g by default, at most %g"}}}`, usual, most)),
	}
}

func (w Worker) shell(ctx context.Context, t Turn, raw json.RawMessage) (text string, failed bool) {
	usual, most := t.shellLimits()
	var args struct {
		Command string
		Seconds float64
	}
	switch err := json.Unmarshal(raw, &args); {
	case err != nil || args.Command == "":
		return "give command as a string, and optionally seconds as a number", true
	case len(args.Command) > maxCommand:
		return fmt.Sprintf("a command has at most %d KiB; write a long file in parts", maxCommand>>10), true
	case args.Seconds < 0 || args.Seconds > most:
		return fmt.Sprintf("seconds must be above 0 and at most %g; run a longer job in the background", most), true
	}
	limit := time.Duration(cmp.Or(args.Seconds, usual) * float64(time.Second))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var out ends
	cmd := exec.CommandContext(ctx, "sh", "-c", args.Command)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.Workspace, append(os.Environ(), w.Env...), &out, &out
	// A session of its own gives the command no terminal to prompt on, and one group to kill.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = lingering
	err := cmd.Run()
	switch text = out.String(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		if text == "" || strings.HasPrefix(text, prompt.ErrorPrefix) {
			text = strings.TrimSpace("exit status 0\n" + text)
		}
		return text, false
	case ctx.Err() != nil:
		return strings.TrimSpace(fmt.Sprintf("stopped at the time limit of %s\n%s", limit, text)), true
	default:
		return strings.TrimSpace(fmt.Sprintf("%v\n%s", err, text)), true
	}
}

// ends keeps the start and the end of what is written to it, which is where a command says what it
// does and how that went.
type ends struct {
	head, tail []byte
	total      int64
}

func (e *ends) Write(p []byte) (int, error) {
	const half = maxOutput / 2
	e.total += int64(len(p))
	n := min(len(p), half-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	if extra := len(e.tail) - half; extra > 0 {
		e.tail = append(e.tail[:0], e.tail[extra:]...)
	}
	return len(p), nil
}

func (e *ends) String() string {
	gap := ""
	if lost := e.total - int64(len(e.head)+len(e.tail)); lost > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", lost)
	}
	return strings.TrimRight(strings.ToValidUTF8(string(e.head)+gap+string(e.tail), "\uFFFD"), " \t\r\n")
}
