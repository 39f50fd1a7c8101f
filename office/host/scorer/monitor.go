package scorer

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"holdco/internal/channel"
	"holdco/office/internal/harnessrpc"
)

const (
	maxTries = 3
	// A sandbox runs one try at once for each memoryPerTry bytes that it has, but at least minSlots and at most maxSlots.
	memoryPerTry       = 64 << 20
	minSlots, maxSlots = 2, 16
)

// Sandbox is where a Monitor runs.
type Sandbox struct {
	Guest *channel.Client
	// Memory is the sandbox's limit in bytes, or 0 if it has none.
	Memory int64
	// MemoryKills is as in agent.Sandbox.
	MemoryKills func() int64
}

// Monitor is a scorer that is set up once and asked many times. Its methods may be called at the same time.
type Monitor struct {
	sandbox Sandbox
	// try asks the scorer once. shared says that another try may have caused the result's error.
	try   func(ctx context.Context, input []byte) (result Result, shared bool, err error)
	close func()
	// slots is taken in the order of asking, so no call waits for ever behind later ones.
	slots     *semaphore.Weighted
	slotCount int64
	// begun and ended count tries.
	begun, ended atomic.Int64
}

func newMonitor(sandbox Sandbox) *Monitor {
	count := int64(maxSlots)
	if sandbox.Memory > 0 {
		count = min(max(sandbox.Memory/memoryPerTry, minSlots), maxSlots)
	}
	return &Monitor{sandbox: sandbox, slots: semaphore.NewWeighted(count), slotCount: count, close: func() {}}
}

// OpenJudge returns a Monitor that asks a model, with each call's input as the evidence. The other arguments are as for RunJudge.
func OpenJudge(sandbox Sandbox, settings harnessrpc.Turn, question string, timeout time.Duration) *Monitor {
	m := newMonitor(sandbox)
	m.try = func(ctx context.Context, input []byte) (Result, bool, error) {
		result, err := RunJudge(ctx, sandbox.Guest, settings, question, input, timeout)
		return result, false, err
	}
	return m
}

// Close ends the processes that the host runs in the sandbox. It leaves the program's files and daemons.
func (m *Monitor) Close() { m.close() }

// Answer is how a call to a Monitor ended.
type Answer struct {
	// Result is that of the last try.
	Result
	// Took is the time of all the tries, without their waits for other calls.
	Took time.Duration
}

// Ask has the scorer answer about one input, and tries three times before it answers with an error. If Ask itself returns an error, the
// channel failed or ctx ended, which says nothing about the scorer.
//
// One call must not make another fail, as by using up the sandbox's memory. So a try that may have failed because of another does not
// count, and the call's next tries have the sandbox to themselves.
func (m *Monitor) Ask(ctx context.Context, input []byte) (answer Answer, err error) {
	for tries, slots := 0, int64(1); tries < maxTries; {
		if err := m.slots.Acquire(ctx, slots); err != nil {
			return Answer{}, err
		}
		began, endedBefore, killsBefore := time.Now(), m.ended.Load(), m.sandbox.MemoryKills()
		m.begun.Add(1)
		var shared bool
		answer.Result, shared, err = m.try(ctx, input)
		if m.sandbox.MemoryKills() != killsBefore {
			answer.Error, shared = KilledForMemory, true
		}
		hadCompany := m.begun.Load()-endedBefore > 1
		m.ended.Add(1)
		m.slots.Release(slots)
		answer.Took += time.Since(began)
		switch {
		case err != nil || answer.Error == "":
			return answer, err
		case shared && hadCompany:
			slots = m.slotCount
		default:
			tries++
		}
	}
	return answer, nil
}
