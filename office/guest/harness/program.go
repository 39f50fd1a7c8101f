package harness

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"

	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/internal/harnessrpc"
)

const (
	// maxLine limits a line of a harness program's output. A line may repeat a whole model request, so the limit is larger than any request.
	maxLine = 64 << 20
	// stopTimeout is how long a program has to save its conversation and exit.
	stopTimeout = 5 * time.Second
	// officeTimeoutSeconds is how long a harness's program waits for an office tool. It is longer than the host's own limit for the call.
	officeTimeoutSeconds = 150

	// outputWaitDelay is how long to wait for a child process that still holds the stderr of a program that has exited.
	outputWaitDelay = 200 * time.Millisecond
	// maxUnread is how many messages may be queued for a harness program's standard input.
	maxUnread = 64
	// noTimeout is given to programs that insist on a time limit for model requests. netguard holds a request open while it
	// retries, and ends a request that goes silent. A program that gave up first would pay for the request twice.
	noTimeout = 24 * time.Hour

	// systemFile, in the worker's home, holds the system prompt. It is written before a program starts.
	systemFile = ".holdco/system.md"
)

// adapter knows how to start one harness's program and how to talk to it. The program reads lines of JSON from its standard input,
// writes lines to its standard output, and stays running between turns. Each start of the program gets a new adapter.
type adapter interface {
	// conversationGlob returns a pattern, relative to the worker's home, for the file to which the program appends the
	// conversation with this id, as lines of JSON. A refused turn is undone by truncating that file.
	conversationGlob(session string) string
	// launch returns how to start the program, so that it begins or resumes the conversation with this id. The program needs
	// the model's address (t.ClientURL), its key (Key), the system prompt (systemFile) and the office's tools (officeServer).
	launch(w Worker, t harnessrpc.Turn, session string) (launchSpec, error)
	// sendPrompt gives the program a prompt, through turn.send.
	sendPrompt(text string, turn *turnState)
	// handleLine takes a line of the program's output, and updates turn. It reports whether the program has finished answering
	// the prompt. It must set turn.began once the program accepts the prompt. It should pass each tool call to turn.ReportCall
	// and add each reply's tokens to turn.tokens, since the host compares both with the model traffic that it saw.
	handleLine(line []byte, turn *turnState) (ended bool)
}

// adapters holds a constructor for each harness in models.Harnesses except the builtin one. Each harness's file adds its own.
var adapters = map[string]func() adapter{}

// launchSpec says how to start a harness's program.
type launchSpec struct {
	args, env []string
	// files maps paths in the worker's home to contents to write before the start. A value that is not a string is written as JSON.
	files map[string]any
	// skillFile is the path in the worker's home from which the program loads the handbook, if the firm has one.
	skillFile string
	// release, if not nil, is called once the program has exited or has failed to start.
	release func()
}

// crash wraps an error after which the harness's program must be killed. The next turn starts the program again.
type crash struct{ error }

// program is a running process of an external harness.
type program struct {
	adapter
	worker Worker
	name   string
	cmd    *exec.Cmd
	in     io.WriteCloser
	// input queues the messages to write to in. lines carries the program's output.
	input    chan any
	lines    chan []byte
	exited   chan struct{}
	stderr   *clip.Buffer
	hasBegun bool
}

func (w Worker) start(t harnessrpc.Turn) (*program, error) {
	newAdapter := adapters[t.Harness]
	if newAdapter == nil {
		return nil, yamlfile.OneOf("harness", t.Harness, models.HarnessNames(nil)...)
	}
	p := &program{adapter: newAdapter(), worker: w, name: models.FindHarness(t.Harness).Program,
		input: make(chan any, maxUnread), lines: make(chan []byte), exited: make(chan struct{}), stderr: clip.New(maxFailure / 2)}
	if _, err := exec.LookPath(p.name); err != nil {
		return nil, fmt.Errorf("the sandbox has no program %s; use an image that has it, such as the one from `holdco image build office`", p.name)
	}
	if p.conversationIsGarbled() {
		w.forgetConversation(true)
	}
	session := cmp.Or(w.sessionIn(sessionFile), uuid.NewString())
	l, err := p.launch(w, t, session)
	if err != nil {
		return nil, fmt.Errorf("set up %s: %w", p.name, err)
	}
	if l.release != nil {
		go func() {
			<-p.exited
			l.release()
		}()
	}
	files := map[string]any{sessionFile: session, systemFile: t.System}
	maps.Copy(files, l.files)
	if t.Handbook != "" {
		files[l.skillFile] = skill(t)
	}
	if err := p.spawn(l, files); err != nil {
		close(p.exited)
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

// spawn writes files, and starts the process.
func (p *program) spawn(l launchSpec, files map[string]any) error {
	for name, content := range files {
		if err := p.worker.WriteFile(name, content); err != nil {
			return err
		}
	}
	out, stdout, err := os.Pipe() // Avoid cmd.StdoutPipe, which is closed when the program exits and could lose the last lines.
	if err != nil {
		return err
	}
	defer stdout.Close()
	p.cmd = exec.Command(p.name, l.args...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p.worker.Workspace, stdout, p.stderr, outputWaitDelay
	p.cmd.Env = slices.Concat(os.Environ(), p.worker.Env, l.env)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if p.in, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return errors.Join(err, out.Close())
	}
	go p.write()
	go func() {
		_ = p.cmd.Wait() // The result is read from ProcessState later.
		close(p.exited)
		_ = out.SetReadDeadline(time.Now().Add(time.Second)) // A child process may hold the pipe open.
	}()
	go func() {
		defer close(p.lines)
		defer out.Close()
		lines := bufio.NewScanner(out)
		lines.Buffer(nil, maxLine)
		for lines.Scan() {
			p.lines <- slices.Clone(lines.Bytes())
		}
	}()
	return nil
}

// running reports whether the program is alive. If it has exited, running discards its unread output. p may be nil.
func (p *program) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		p.kill()
		return false
	default:
		return true
	}
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // The process may have exited already.
	<-p.exited
	for range p.lines {
	}
}

func (p *program) stop() {
	if p.running() {
		p.in.Close()
		defer time.AfterFunc(stopTimeout, func() { _ = p.cmd.Process.Kill() }).Stop()
		for range p.lines {
		}
		<-p.exited
	}
}

// write feeds the program's input. It has its own goroutine, since the program may not read until its output has been read.
func (p *program) write() {
	for lines := json.NewEncoder(p.in); ; {
		select {
		case message := <-p.input:
			_ = lines.Encode(message) // If this fails, the program has exited.
		case <-p.exited:
			return
		}
	}
}

func (p *program) send(message any) {
	select {
	case p.input <- message:
	case <-p.exited:
	}
}

// officeServer returns an MCP configuration whose only server offers the office's tools. more holds the program's own options.
func officeServer(more object) object {
	more["command"], more["args"] = channel.GuestBinary, []string{"mcp"}
	return object{"mcpServers": object{"office": more}}
}

const skillDescription = "How work is done at this firm - turns, tokens, mail, tasks, access, git and shipping. Read it before you first act."

// skill returns the firm's handbook as a SKILL.md file.
func skill(t harnessrpc.Turn) string {
	return "---\nname: handbook\ndescription: " + skillDescription + "\n---\n\n" + t.Handbook + "\n"
}
