package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestCyclesLeaveNothing(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s")
	agent := m.join(server, "agent", "a", "--driver", "namespace")
	cycleSandboxes(t, server, agent, "isolation: namespace\npids: 64\n", envNumber(t, "HOLDCO_TEST_CYCLES", 16), 4)
}

// envNumber returns the positive number in an environment variable, or usual if the variable is not set.
func envNumber(t *testing.T, name string, usual int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(usual)))
	if err != nil || n < 1 {
		t.Fatalf("%s must be a positive number", name)
	}
	return n
}

// cycleSandboxes creates and deletes sandboxes, a few at once, and kills their agent at random moments. It then requires that
// nothing has leaked. The agent is not killed in the last quarter of the cycles, because a kill closes its file descriptors, and
// would hide a leak of them.
func cycleSandboxes(t *testing.T, server, agent *daemon, profile string, cycles, atOnce int) {
	seed, file := envNumber(t, "HOLDCO_TEST_SEED", 1), write(t, "p.yaml", profile)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	survey := &resourceCounter{t: t, dir: agent.dir, cgroups: map[string]bool{}}
	take := func() resourceCounts { return survey.count(agent.cmd.Process.Pid) }

	// The first sandbox fills the caches, and proves that the counts do rise while a sandbox exists.
	server.holdco("sandbox", "create", "first", "--profile", file, "--no-wait").ok()
	eventually(t, "the first sandbox runs", func() bool { return server.stateOf("first") == "running" })
	with := take()
	server.holdco("sandbox", "rm", "first").ok()
	var before resourceCounts
	eventually(t, "the first sandbox has gone", func() bool { before = take(); return before.Processes == 1 })
	if with.Processes < 3 || with.Mounts <= before.Mounts || with.Namespaces <= before.Namespaces || with.Interfaces <= before.Interfaces ||
		with.Cgroups != len(survey.cgroups) || with.Descriptors <= before.Descriptors || with.Bytes <= before.Bytes {
		t.Fatalf("the census is %+v with a sandbox, and %+v without", with, before)
	}

	kills, calm := 0, time.Duration(0)
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Float64() * float64(most))) }
	for done := 0; done < cycles; done += atOnce {
		began, results := time.Now(), make([][2]result, min(atOnce, cycles-done))
		var round sync.WaitGroup
		for i := range results {
			round.Go(func() {
				name := fmt.Sprint("box-", done+i)
				// Creating may fail at first, since a restarted agent offers no VM driver until it has booted a trial VM.
				results[i][0] = server.holdco("sandbox", "create", name, "--profile", file)
				for results[i][0].status != 0 && time.Since(began) < waitTimeout {
					if state := server.stateOf(name); state == "running" {
						results[i][0].status = 0
					} else if state == "failed" {
						break
					}
					time.Sleep(time.Second)
				}
				results[i][1] = server.holdco("sandbox", "rm", name)
			})
		}
		// The first round has no kill, and measures how long a round takes, so that later kills can land within a round. The chance
		// of a kill is scaled so that at most about 50 rounds have one, however many cycles there are.
		kill := done > 0 && done < cycles*3/4 && random.IntN(cycles) < 70*atOnce
		if kill {
			pause(calm)
			for again := true; again; kills++ {
				agent.signal(syscall.SIGKILL)
				survey.noteCgroups()
				next := agent.spawn("agent", "run")
				next.dir, agent = agent.dir, next
				if again = random.IntN(3) == 0; again {
					pause(min(calm, 2*time.Second)) // The next kill comes while the agent probes drivers and adopts sandboxes.
				}
			}
			agent.await("msg=ready")
		}
		finished := make(chan struct{})
		go func() { round.Wait(); close(finished) }()
		for waiting := true; waiting; survey.noteCgroups() {
			select {
			case <-finished:
				waiting = false
			case <-time.After(20 * time.Millisecond):
			}
		}
		for _, r := range results {
			r[0].ok()
			r[1].ok()
		}
		if !kill {
			calm = time.Since(began)
		}
	}

	var after resourceCounts
	defer func() {
		t.Logf("seed %d, %d cycles, %d kills, %d cgroups seen\nbefore: %+v\nafter:  %+v", seed, cycles, kills, len(survey.cgroups), before, after)
	}()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		after = take()
		// Fewer descriptors than before are fine, since the first agent may have had an extra connection open.
		settled := after
		if settled.Descriptors = max(after.Descriptors, before.Descriptors); settled == before {
			return
		}
		if time.Since(began) > time.Minute {
			t.Fatalf("something is left:\n%s", server.run("", "find", agent.dir).stdout)
		}
	}
}
