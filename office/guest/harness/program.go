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
	// maxLine is above the largest request, which a line may repeat.
	maxLine = 64 << 20
	// stopTimeout is how long a program has to save its conversation and exit.
	stopTimeout = 5 * time.Second
	// officeTimeoutSeconds is more than the office takes to give up on a call.
	officeTimeoutSeconds = 150

	// outputWaitDelay is how long a child may hold the output of a program that has exited.
	outputWaitDelay = 200 * time.Millisecond
	// maxUnread is how many messages may wait for a program to read them.
	maxUnread = 64
	// noTimeout stands for none where a program insists on a limit for a model request. netguard holds a request
	// while it tries again, and ends one that falls silent. A program that gave up first would pay twice.
	noTimeout = 24 * time.Hour

	systemFile = ".holdco/system.md"
)

// adapter is how one agent program is started and spoken to.
type adapter interface {
	// conversationGlob returns a pattern for the file, in the worker's home, to which the program appends a conversation.
	conversationGlob(session string) string
	launch(w Worker, t harnessrpc.Turn, session string) (launchSpec, error)
	sendPrompt(text string, h *turnState)
	// handleLine takes a line of the program's, and reports whether it ends the answer to a prompt.
	handleLine(line []byte, h *turnState) (ended bool)
}

// adapters holds a constructor for each harness in models.Harnesses except the builtin one. Each harness's file adds its own.
var adapters = map[string]func() adapter{}

type launchSpec struct {
	args, env []string
	// files go in the worker's home. One that is not a string is written as JSON.
	files map[string]any
	// release is called once the program is gone, unless it is nil.
	release func()
}

// crash is a failure after which the program is started anew.
type crash struct{ error }

// program is an agent program, running.
type program struct {
	adapter
	worker Worker
	name   string
	cmd    *exec.Cmd
	in     io.WriteCloser
	// input is what has yet to be written to in.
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
		return nil, fmt.Errorf("the sandbox has no program %s; use an image that has, as that of `holdco image build office` does", p.name)
	}
	if p.conversationIsGarbled() {
		w.loseConversation()
	}
	session := cmp.Or(w.session(), uuid.NewString())
	l, err := p.launch(w, t, session)
	if err != nil {
		return nil, fmt.Errorf("set up %s: %w", p.name, err)
	}
	files := map[string]any{sessionFile: session, systemFile: t.System}
	maps.Copy(files, l.files)
	err = p.execute(l, files)
	if l.release != nil {
		go func() {
			if err == nil {
				<-p.exited
			}
			l.release()
		}()
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

func (p *program) execute(l launchSpec, files map[string]any) error {
	for name, content := range files {
		if err := p.worker.WriteFile(name, content); err != nil {
			return err
		}
	}
	p.cmd = exec.Command(p.name, l.args...)
	p.cmd.Dir, p.cmd.Stderr, p.cmd.WaitDelay = p.worker.Workspace, p.stderr, outputWaitDelay
	p.cmd.Env = append(append(os.Environ(), p.worker.Env...), l.env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return p.spawn()
}

// spawn makes its own pipes. Those of os/exec close when the program exits, and could lose its last lines.
func (p *program) spawn() error {
	out, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	p.cmd.Stdout = stdout
	if p.in, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return errors.Join(err, out.Close())
	}
	go p.write()
	go func() {
		_ = p.cmd.Wait() // ProcessState has the result.
		close(p.exited)
		_ = out.SetReadDeadline(time.Now().Add(time.Second)) // A child may hold it open.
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

// running reports false for a program that has exited, and lets go of it.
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
	_ = p.cmd.Process.Kill() // It may have exited.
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

// write runs beside the reading, since the program may write before it reads.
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

// officeServer is the office's entry in a program's list of MCP servers.
func officeServer(more object) object {
	more["command"], more["args"] = channel.GuestBinary, []string{"mcp"}
	return object{"mcpServers": object{"office": more}}
}

const skillDescription = "How work is done at this firm - turns, tokens, mail, tasks, access, git and shipping. Read it before you first act."

func skill(t harnessrpc.Turn) string {
	return "---\nname: handbook\ndescription: " + skillDescription + "\n---\n\n" + t.Handbook + "\n"
}
