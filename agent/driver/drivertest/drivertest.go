// Package drivertest is the conformance suite that every driver must pass, and runs only in tests. It uses a driver as an
// agent does, and never looks at how the driver works.
//
// The suite also runs its own binary again: as a fake agent to be killed, and as a network client inside a sandbox. Every address that
// it dials is the test's own, or is in a sandbox's network, which has no way out.
package drivertest

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// Subject is a driver to be tested.
type Subject struct {
	New func(driver.Config) driver.Driver
	// Image must have sh, coreutils and git. If it is nil, sandboxes run the host's own programs.
	Image *driver.Image
	// OwnKernel is set for gVisor, whose kernel counts against the sandbox's memory limit and dies on reaching it.
	OwnKernel bool
	// StepTimeout is how long any one step may take before it counts as hung. It defaults to two minutes.
	StepTimeout time.Duration
}

// Run runs the suite. Call it once per test function, since it runs that function again in other processes.
func Run(t *testing.T, s Subject) {
	if role := os.Getenv(agentEnv); role != "" {
		actAsAgent(t, s, role)
		return
	}
	b := NewBench(t, s)
	report, err := b.Driver.Probe(b.Context(t), s.Image)
	must(t, err)
	if report.GetName() != b.Driver.Name() || report.GetIsolation() == "" || len(report.GetImages()) == 0 {
		t.Errorf("Probe's report is incomplete: %v", report)
	}
	t.Run("Sandbox", func(t *testing.T) {
		sb := b.Start(t, &api.Profile{Permit: []string{"workspace-exec"}})
		sb.InstallHelper(t)
		for _, c := range sandboxCases {
			t.Run(c.name, func(t *testing.T) { c.run(t, sb) })
		}
	})
	t.Run("Builtin", func(t *testing.T) { builtin(t, b) })
	t.Run("Root", func(t *testing.T) { root(t, b, slices.Contains(report.GetEnforces(), "root")) })
	for _, c := range lifecycleCases {
		t.Run(c.name, func(t *testing.T) { c.run(t, b) })
	}
	for _, c := range enforcementCases {
		t.Run("Enforces/"+c.name, func(t *testing.T) {
			if !slices.Contains(report.GetEnforces(), c.name) {
				t.Skip("the driver declares that it can't enforce this here")
			}
			c.run(t, b)
		})
	}
}

// sandboxCases share one sandbox, and run in this order.
var sandboxCases = []testCase[*Sandbox]{
	{"Statuses", statuses},
	{"Streams", streams},
	{"Identity", identity},
	{"NormalUser", normalUser},
	{"NoRootUnlessPermitted", noRootUnlessPermitted},
	{"ManyCommands", manyCommands},
	{"BackgroundChild", backgroundChild},
	{"Cancellation", cancellation},
	{"LostChannel", lostChannel},
	{"InitOutlastsSignals", initOutlastsSignals},
	{"Git", git},
	{"JobOutlivesItsChannel", jobOutlivesItsChannel},
	{"JobEndsWithoutItsOwner", jobEndsWithoutItsOwner},
	{"Terminal", terminal},
	{"Copy", copyTree},
	{"Usage", usage},
	{"Files", files},
	{"FileErrors", fileErrors},
	{"BrokenWrite", brokenWrite},
	{"HostSocket", hostSocket},
	{"Capture", capture},
	{"NothingElseLeaves", nothingElseLeaves},
	{"NameAndCertificate", nameAndCertificate},
	{"BuiltinIsMissed", builtinIsMissed},
}

var lifecycleCases = []testCase[*Bench]{
	{"Destroy", destroy},
	{"Pause", pause},
	{"Apart", isolated},
	{"CancelledStart", cancelledStart},
	{"AdoptAfterKill", adoptAfterKill},
	{"Tied", tied},
}

// enforcementCases are named after the entries of api.Driver.Enforces. A case that tests a limit tries to use only a few times
// that limit, so the host is not harmed if the driver fails to enforce it.
var enforcementCases = []testCase[*Bench]{
	{"disk", diskLimit},
	{"memory", memoryLimit},
	{"pids", pidsLimit},
	{"cpus", cpuLimit},
	{"exec", execRules},
	{"fs", fileRules},
	{"capabilities", capabilities},
}

type testCase[T any] struct {
	name string
	run  func(*testing.T, T)
}

// Bench is a test fixture that starts sandboxes with one driver, for the suite and for that driver's own tests.
type Bench struct {
	Driver driver.Driver
	Config driver.Config

	subject Subject
	test    string
	builtin string
}

// NewBench makes the driver, with a cache that lasts as long as t. It skips t on a machine that forbids
// user namespaces, which every driver's keeper needs.
func NewBench(t *testing.T, s Subject) *Bench {
	t.Helper()
	need.Namespaces(t)
	config := driver.Config{Guest: testbin.Guest(t), Dir: filepath.Join(t.TempDir(), "cache"), Tied: true}
	return &Bench{Driver: s.New(config), Config: config, subject: s, test: t.Name()}
}

// Context returns a context that ends after the subject's StepTimeout.
func (b *Bench) Context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(b.subject.StepTimeout, 2*time.Minute))
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until happened returns true. It is for events that can't be waited for directly.
func (b *Bench) Eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	ctx := b.Context(t)
	for !happened() {
		select {
		case <-ctx.Done():
			t.Fatal("gave up waiting until " + what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s gave the error %v, want %v", what, got, want)
	}
}
