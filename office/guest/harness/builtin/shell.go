package builtin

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

	"holdco/internal/clip"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

const (
	shellName = "shell"
	// maxCommand is below the 128 KiB that Linux allows one argument.
	maxCommand = 120 << 10
	// outputWaitDelay is how long a background job may hold a finished command's output open.
	outputWaitDelay = 200 * time.Millisecond
)

// shellProgram returns bash, which models write their commands for, or sh if the sandbox has no bash.
func shellProgram() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
}

func shellTool(t harnessrpc.Turn) toolrpc.Tool {
	usual, most := t.ShellLimits()
	return toolrpc.Tool{
		Name: shellName,
		Description: "Run a command with " + shellProgram() + " in your sandbox. Each starts in your workspace, with no input. " +
			"Long output is cut in the middle. Send a background job's output to a file.",
		Schema: json.RawMessage(fmt.Sprintf(`{"type":"object","required":["command"],"properties":{"command":{"type":"string"},`+
			`"seconds":{"type":"number","description":"Time limit: %g by default, at most %g"}}}`, usual, most)),
	}
}

type shellArgs struct {
	Command string `json:"command"`
	Seconds number `json:"seconds"`
}

func (w worker) shell(ctx context.Context, t harnessrpc.Turn, args shellArgs) (string, error) {
	switch {
	case args.Command == "":
		return "", errors.New("give command as a string, and optionally seconds as a number")
	case len(args.Command) > maxCommand:
		return "", fmt.Errorf("a command has at most %d KiB; use %s for a long file", maxCommand>>10, writeName)
	}
	usual, most := t.ShellLimits()
	limit := time.Duration(min(cmp.Or(max(float64(args.Seconds), 0), usual), most) * float64(time.Second))
	running, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	out := clip.New(maxOutput) // The buffer keeps the start and the end of long output, which usually matter most.
	cmd := exec.CommandContext(running, shellProgram(), "-c", args.Command)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.Workspace, append(os.Environ(), w.Env...), out, out
	// In a new session the command has no terminal to prompt on, and all of its processes can be killed as one group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = outputWaitDelay
	err := cmd.Run()
	timedOut := running.Err() != nil
	text := strings.TrimRight(out.String(), " \t\r\n")
	// Tell the model of any connections that the policy blocked. If the lookup fails, a later turn still tells of any access requests that
	// were filed for them.
	if blocked, _ := w.Office.Blocked(ctx); blocked != "" {
		text += "\n" + blocked
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		if text == "" || strings.HasPrefix(text, prompt.ErrorPrefix) {
			text = strings.TrimSpace("exit status 0\n" + text)
		}
		return text, nil
	case timedOut:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("stopped at the time limit of %s; run a longer job in the background\n%s", limit, text)))
	default:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("%v\n%s", err, text)))
	}
}
