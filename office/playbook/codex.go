package playbook

import (
	"regexp"
	"strconv"
)

// Codex's shell is two tools. codexShell starts a command, and leaves a slow one running. codexPoll waits for that command.
const (
	codexShell = "exec_command"
	codexPoll  = "write_stdin"
	// codexWaitMillis is the longest that one call of codexShell or codexPoll waits for the command.
	codexWaitMillis = 30_000
)

// runningCommand is a command that Codex has left running, with its output so far.
type runningCommand struct {
	Session int    `json:"session"`
	Output  string `json:"output"`
}

// codexCommand returns the call that starts a command, or that waits for the running one.
func codexCommand(args map[string]any, running runningCommand) (tool string, with map[string]any) {
	if running.Session != 0 {
		return codexPoll, map[string]any{"session_id": running.Session, "yield_time_ms": codexWaitMillis}
	}
	return codexShell, map[string]any{"cmd": args["command"], "yield_time_ms": codexWaitMillis}
}

var (
	// codexHeader is what Codex puts before the output of a command or an MCP tool.
	codexHeader = regexp.MustCompile(`^(?:Chunk ID: \w+\n)?Wall time: [\d.]+ seconds\n` +
		`(?:Process exited with code (-?\d+)\n)?(?:Process running with session ID (\d+)\n)?(?:Original token count: \d+\n)?Output:\n?`)
	codexFailure = regexp.MustCompile(`^(aborted( by user.*)?$|unsupported call: |(exec_command|write_stdin) failed|` +
		`failed to parse function arguments|tool call error: )`)
)

// readCodexResult parses and removes Codex's header from a result. It leaves another harness's result unchanged.
func (e *event) readCodexResult() {
	if header := codexHeader.FindStringSubmatch(e.text); header != nil {
		e.text = e.text[len(header[0]):]
		e.failed = header[1] != "" && header[1] != "0"
		e.session, _ = strconv.Atoi(header[2]) // A command that has ended has no session.
	}
	e.failed = e.failed || codexFailure.MatchString(e.text)
}
