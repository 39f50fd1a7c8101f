package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"holdco/internal/testenv/testbin"
)

// console is a holdco command that runs on a pseudoterminal. ours is the test's end of that terminal, and theirs is the command's.
type console struct {
	*daemon
	ours, theirs *os.File
}

func (m *machine) console(args ...string) *console {
	m.t.Helper()
	ours, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(m.t, err)
	check(m.t, unix.IoctlSetPointerInt(int(ours.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(ours.Fd()), unix.TIOCGPTN)
	check(m.t, err)
	theirs, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(m.t, err)
	d := &daemon{machine: m, cmd: m.command(context.Background(), testbin.Holdco(m.t), args...), exited: make(chan struct{})}
	c := &console{d, ours, theirs}
	c.resize(100, 30)
	d.cmd.Stdin, d.cmd.Stdout, d.cmd.Stderr = theirs, theirs, theirs
	d.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	m.start(d.cmd)
	go io.Copy(d, ours) //nolint:errcheck // The copy ends when the terminal is closed.
	go func() {
		_ = d.cmd.Wait() // console.status reports the exit status.
		close(d.exited)
	}()
	m.t.Cleanup(func() {
		if d.signal(syscall.SIGKILL); m.t.Failed() {
			m.t.Logf("the terminal shows:\n%q", d.log())
		}
		theirs.Close()
		ours.Close()
	})
	return c
}

func (c *console) resize(columns, rows uint16) {
	check(c.t, unix.IoctlSetWinsize(int(c.ours.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: columns, Row: rows}))
}

func (c *console) press(keys string) {
	_, err := c.ours.WriteString(keys)
	check(c.t, err)
}

// status waits for the command to exit, and returns its status. It requires that the command took the terminal out of raw mode.
func (c *console) status() int {
	<-c.exited
	if mode, err := unix.IoctlGetTermios(int(c.theirs.Fd()), unix.TCGETS); err != nil || mode.Lflag&unix.ICANON == 0 {
		c.t.Errorf("the terminal was left raw: %v", err)
	}
	return c.cmd.ProcessState.ExitCode()
}

func TestShell(t *testing.T) {
	t.Parallel()
	m := local(t)
	leader := m.initServer("s1")
	follower := m.join(leader, "server", "s2")
	agent := m.join(leader, "agent", "a")
	user := m.with("HOLDCO_TOKEN="+leader.holdco("token", "create", "--role", "admin").ok(), "HOLDCO_ADDR="+follower.loggedAddress("listen"), "TERM=vt220")
	user.createScratch()

	c := user.console("sandbox", "shell", "scratch", "--reconnect", "10m")
	c.await(`\$ $`)
	c.press(`kept=41; echo $TERM $(stty size); printf '\033]52;c;aGk=\a\033[1m%s\n' €` + "\r")
	c.await("vt220 30 100\r\n\x1b\\[1m€")
	c.press("sleep 4001\r")
	user.awaitSleep("4001", true)
	c.press("\x03")
	user.awaitSleep("4001", false)
	const awaitSize = `until [ "$(stty size)" = "%s" ]; do sleep 0.1; done; echo now $((kept += 1))` + "\r"
	c.resize(120, 40)
	c.press(fmt.Sprintf(awaitSize, "40 120"))
	c.await("now 42")

	agent.signal(syscall.SIGKILL)
	c.await("out of reach")
	c.resize(90, 20)
	c.press(fmt.Sprintf(awaitSize, "20 90"))
	agent = m.node(agent.dir, "agent", "run")
	c.await("now 43")
	c.press("stty -echo; echo quiet $kept; read word; exit 3\r")
	c.await("quiet 43")
	c.press("hunter2\r")
	if status := c.status(); status != 3 {
		t.Errorf("the shell ended with %d", status)
	}

	list := decode[[]struct {
		ID     string
		Status int
	}](t, user.holdco("sandbox", "recording", "list", "scratch", "--json").ok())
	if len(list) != 1 || list[0].Status != 3 {
		t.Fatalf("the recordings are %+v", list)
	}
	file := t.TempDir() + "/shell.cast"
	user.holdco("sandbox", "recording", "export", "scratch", list[0].ID, "-o", file).ok()
	cast, err := os.ReadFile(file)
	check(t, err)
	header, events, _ := strings.Cut(string(cast), "\n")
	contains(t, header, `"height":30`, `"version":2,"width":100`)
	byCode := map[any]string{}
	for line := range strings.Lines(events) {
		event := decode[[3]any](t, line)
		byCode[event[1]] += event[2].(string)
	}
	contains(t, byCode["o"], "vt220 30 100\r\n\x1b[1m€", "now 42", "now 43")
	if byCode["r"] != "120x4090x20" || byCode["m"] != "exit status 3" || strings.Count(byCode["o"], "now 42") != 1 || strings.Contains(string(cast), "hunter2") {
		t.Errorf("the recording is\n%s", cast)
	}
	user.holdco("sandbox", "recording", "export", "scratch", "none").refused(1, "has no recording")
	user.holdco("sandbox", "shell", "scratch", "--root").refused(126, "does not permit root")
	contains(t, user.holdcoWithInput("echo $((6 * 7))\n", "sandbox", "shell", "scratch").ok(), "42")

	c = user.console("sandbox", "shell", "scratch", "--", "sh", "-c", "echo ready; cat")
	c.await("ready")
	agent.signal(syscall.SIGKILL)
	c.await("out of reach")
	if c.press("\x03"); c.status() != 125 {
		t.Errorf("Ctrl-C with the agent away gave %d", c.status())
	}
}
