package scorer

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"holdco/office/guestcmd"
)

// obedient is a monitor's program that runs the first line of its input, which may read the rest.
const obedient = "#!/bin/bash\nread -r line\neval \"$line\"\n"

// monitorRig asks one Monitor in a real sandbox.
type monitorRig struct {
	*Monitor
	t     *testing.T
	ctx   context.Context
	kills *atomic.Int64
}

func (r *rig) openMonitor(t *testing.T, text string, timeout time.Duration, keep bool) monitorRig {
	program := guestcmd.Program{Files: []guestcmd.File{{Name: "watch", Size: int64(len(text))}}, Timeout: timeout}
	kills, ctx := new(atomic.Int64), r.Context(t)
	m := must(OpenProgram(ctx, Sandbox{Guest: r.Client, MemoryKills: kills.Load}, program, strings.NewReader(text), keep))
	t.Cleanup(m.Close)
	return monitorRig{m, t, ctx, kills}
}

func (m monitorRig) ask(input string) Result { return must(m.Ask(m.ctx, []byte(input+"\n"))).Result }

// output runs a line that must give no error, and returns the words that it prints.
func (m monitorRig) output(line string) string {
	m.t.Helper()
	got := m.ask("echo 0 > $SCORE; " + line + "; exit 0")
	if got.Error != "" {
		m.t.Errorf("%s gave %+v", line, got)
	}
	return strings.Join(strings.Fields(got.Output), " ")
}

func (m monitorRig) want(line, want string) {
	m.t.Helper()
	if got := m.output(line); got != want {
		m.t.Errorf("%s printed %q, want %q", line, got, want)
	}
}

// listSleepers prints the argument of each sleep that has one of four digits.
const listSleepers = `for p in /proc/[0-9]*; do mapfile -d '' a < $p/cmdline; [[ ${a[*]} == sleep\ ???? ]] && echo ${a[1]}; done 2>/dev/null | sort`

func TestMonitors(t *testing.T) { testMonitors(t, newRig(t, namespaces), time.Second/2) }

// testMonitors takes a timeout in which the sandbox can start a few programs.
func testMonitors(t *testing.T, r *rig, short time.Duration) {
	const long = 3 * time.Minute
	t.Run("CallsRunSideBySideWithTheirOwnInputAndScore", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		var calls sync.WaitGroup
		for i := 1; i <= 4; i++ {
			calls.Go(func() {
				got := m.ask(fmt.Sprintf("echo 0.%d > $SCORE; : > began%[1]d; until [ $(echo began? | wc -w) = 4 ]; do sleep 0.01; done; wc -c\n%s", i, strings.Repeat("x", i<<20)))
				if want := (Result{Score: float64(i) / 10, Output: fmt.Sprintln(i<<20 + 1)}); got != want {
					t.Errorf("the result is %+v, want %+v", got, want)
				}
			})
		}
		calls.Wait()
	})
	t.Run("FilesAndDaemonsLast", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		m.want(`echo kept > note; mkfifo ask tell; (while read a < ask; do seq 100000; echo $a > tell; done) & sleep 1001 & :`, "")
		m.want(`cat note; echo alive > ask; cat tell`, "kept alive")
		go func() { _, _ = m.Ask(m.ctx, []byte(": > began; sleep 1002\n")) }()
		m.want(`until [ -e began ]; do sleep 0.01; done`, "")
		m.Close() // This is what the sandbox sees of an agent's restart.
		m = r.openMonitor(t, obedient, long, true)
		m.want("cat note; "+listSleepers, "kept 1001")
		m.Close()
		r.openMonitor(t, obedient, long, false).want("echo *; "+listSleepers, "watch")
	})
	t.Run("AnErrorTakesThreeTries", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		for line, want := range map[string]string{
			"echo 1 > $SCORE; exit 3":        "exited with status 3",
			"echo 1 > $SCORE; kill -SEGV $$": "crashed",
			"echo 1":                         "gave no answer",
			"echo 2 > $SCORE":                "not from 0 to 1",
			"echo 1 > $SCORE; kill -9 $PPID": "failed or was killed",
			"echo 1 > $SCORE; untrusted":     "no command was given",
		} {
			wantError(t, m.ask("echo >> tries; "+line), want)
			m.want("wc -l < tries; rm tries", "3")
		}
		if got := m.ask(`echo >> tries; [ $(wc -l < tries) = 3 ] && echo 1 > $SCORE`); got != (Result{Score: 1}) {
			t.Errorf("a third try that works gave %+v", got)
		}
		m.Close()
		wantError(t, r.openMonitor(t, "echo 1 > $SCORE", long, false).ask(""), "#! line")
	})
	t.Run("AHungCallIsKilledWithAllThatItStarted", func(t *testing.T) {
		const hang = `sleep 2001 & (setsid sleep 2002 &); (env -i sleep 2003 &); env -i setsid sleep 2004 & untrusted sh -c '(setsid sleep 2005 &)'; : > hung; sleep 2006`
		m := r.openMonitor(t, obedient, long, false)
		m.want("sleep 1001 & untrusted sh -c 'sleep 1002 &'", "")
		ctx, cancel := context.WithCancel(m.ctx)
		ended := make(chan error)
		go func() {
			_, err := m.Ask(ctx, []byte(hang+"\n"))
			ended <- err
		}()
		m.want(`until [ -e hung ]; do sleep 0.01; done`, "")
		cancel()
		if err := <-ended; err == nil {
			t.Error("a cancelled call gave an answer")
		}
		m.want(listSleepers, "1001 1002")
		m.Close()
		m = r.openMonitor(t, obedient, short, false)
		wantError(t, m.ask("echo 0 > $SCORE; (setsid sleep 2002 &); sleep 2006"), "timed out after")
		m.Close()
		r.openMonitor(t, obedient, long, true).want(listSleepers, "")
	})
	t.Run("Untrusted", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		m.want(`untrusted sh -c "echo 1 > $SCORE; cat $0; echo tried" 2>/dev/null; cat $SCORE`, "tried 0")
		if got := m.ask("echo 0 > $SCORE; untrusted cat\nthe rest"); got.Output != "the rest\n" {
			t.Errorf("the command did not get the input: %+v", got)
		}
		wantError(t, m.ask(`echo 0 > $SCORE; untrusted sh -c 'kill -9 $PPID'`), "untrusted: ")
		m.want("untrusted echo again", "again")
	})
	t.Run("AnotherCallsFaultIsNoTry", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		var calls sync.WaitGroup
		calls.Go(func() {
			// This call has two failures of its own to come, so it gets a score only if the spoiled try is not counted.
			got := m.ask(`echo >> tries; until [ -e spoiled ]; do sleep 0.01; done; [ $(wc -l < tries) = 4 ] && echo 1 > $SCORE`)
			if got != (Result{Score: 1}) {
				t.Errorf("the result is %+v", got)
			}
		})
		m.want(`until [ -e tries ]; do sleep 0.01; done`, "")
		m.kills.Add(1)
		m.want(": > spoiled", "")
		calls.Wait()
	})
	t.Run("NothingPilesUp", func(t *testing.T) {
		m := r.openMonitor(t, obedient, long, false)
		// This counts files, descriptors and processes. The last call's descriptors may not be closed yet.
		count := func() int {
			return must(strconv.Atoi(m.output(`(find /home/worker /tmp /workspace; echo /proc/$PPID/fd/* /proc/[0-9]*) | wc -w`)))
		}
		const calls = 30
		before := count()
		for range calls {
			m.want("echo words; echo more > $SCORE.tmp", "words")
		}
		if after := count(); after > before+calls/3 {
			t.Errorf("there were %d things before %d calls, and %d after them", before, calls, after)
		}
	})
}
