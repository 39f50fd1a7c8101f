package scorer

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file kills one call of a monitor with all that it started, and spares the other calls and the daemons of earlier ones. Killing
// its process group would miss what setsid(1), timeout(1) and `untrusted` start.

// callVariable holds a call's mark in the environment, which the call's processes inherit.
const callVariable = "HOLDCO_CALL"

// killTimeout is how long killCall goes on while it still finds processes.
const killTimeout = 5 * time.Second

// killCall kills the processes that have a call's mark or are in its session, and their descendants. session is 0 if it is unknown.
func killCall(mark string, session int) {
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		found := processesOfCall(mark, session)
		for pid := range found {
			_ = unix.Kill(pid, unix.SIGKILL) // This fails if the process has just ended.
		}
		if session != 0 {
			killGroup(session) // Unlike the search, this misses no process that is just being forked.
		}
		if len(found) == 0 {
			return
		}
	}
}

func processesOfCall(mark string, session int) map[int]bool {
	var queue []int
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // Without /proc, only the process group is killed.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// After the program's name, which is in brackets, come the state, the parent, the group and the session.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 4 || fields[0] == "Z" {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		children[parent] = append(children[parent], pid)
		env, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if session != 0 && fields[3] == strconv.Itoa(session) || bytes.Contains(env, []byte(callVariable+"="+mark)) {
			queue = append(queue, pid)
		}
	}
	found := map[int]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if pid := queue[0]; !found[pid] {
			found[pid] = true
			queue = append(queue, children[pid]...)
		}
	}
	return found
}
