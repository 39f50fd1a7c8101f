package drivertest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"holdco/agent/driver"
	"holdco/api"
)

const (
	// agentEnv is the variable that makes the test binary act as an agent. It holds an agentRole in JSON.
	agentEnv   = "HOLDCO_DRIVERTEST_AGENT"
	agentReady = "the sandbox is ready"
)

type agentRole struct {
	Config driver.Config
	Dir    string
}

// actAsAgent starts a sandbox with a process waiting in it, and then waits to be killed.
func actAsAgent(t *testing.T, s Subject, encoded string) {
	var role agentRole
	must(t, json.Unmarshal([]byte(encoded), &role))
	b := &Bench{Driver: s.New(role.Config), subject: s}
	sb := b.startIn(t, role.Dir, &api.Profile{Permit: []string{"workspace-exec"}})
	sb.InstallHelper(t)
	sb.sockets(t)
	sb.Sh(t, "mkfifo ask reply; (word=remembered; cat ask; echo $word > reply) &")
	fmt.Println(agentReady)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// killAgent has another process start a sandbox, and kills that process's whole group, as a terminal would.
func killAgent(t *testing.T, b *Bench, tied bool) (dir string) {
	t.Helper()
	role := agentRole{Config: b.Config, Dir: b.NewDir(t)}
	role.Config.Tied = tied
	encoded, err := json.Marshal(role)
	must(t, err)
	test := "^" + strings.ReplaceAll(regexp.QuoteMeta(b.test), "/", "$/^") + "$"
	agent := exec.CommandContext(b.Context(t), "/proc/self/exe", "-test.run="+test)
	agent.Env = append(os.Environ(), agentEnv+"="+string(encoded))
	agent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, inErr := agent.StdinPipe()
	out, outErr := agent.StdoutPipe()
	agent.Stderr = agent.Stdout
	must(t, errors.Join(inErr, outErr, agent.Start()))
	defer func() {
		_ = syscall.Kill(-agent.Process.Pid, syscall.SIGKILL)
		_ = agent.Wait() // The error only says that the process was killed.
	}()
	var said []string
	for lines := bufio.NewScanner(out); lines.Scan(); said = append(said, lines.Text()) {
		if lines.Text() == agentReady {
			return role.Dir
		}
	}
	t.Fatalf("the agent failed:\n%s", strings.Join(said, "\n"))
	return ""
}

func adoptAfterKill(t *testing.T, b *Bench) {
	dir := killAgent(t, b, false)
	adopt := func() *Sandbox {
		instance, err := b.Driver.Adopt(b.Context(t), dir)
		must(t, err)
		return b.open(t, dir, instance)
	}
	released := adopt()
	released.Client.Close()
	released.Instance.Close()

	sb := adopt()
	sb.Expect(t, "echo > ask; cat reply", "remembered")
	capture(t, sb)
	hostSocket(t, sb)
	b.destroyNow(t, dir)
	nothingLeft(t, dir)
	select {
	case <-sb.Instance.Done():
	case <-b.Context(t).Done():
		t.Fatal("the end of an adopted sandbox went unnoticed")
	}
	select {
	case <-released.Instance.Done():
		t.Error("Done was closed after Close")
	default:
	}
}

func tied(t *testing.T, b *Bench) {
	dir := killAgent(t, b, true)
	b.Eventually(t, "the sandbox follows its agent", func() bool {
		_, err := os.Lstat(dir)
		return errors.Is(err, fs.ErrNotExist) && len(processes(dir)) == 0
	})
	nothingLeft(t, dir)
}
