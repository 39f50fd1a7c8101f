package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
	"holdco/server"
)

// recountInterval is the least time between two counts of the hosts' free capacity while a firm is waiting. A count reads every
// sandbox, so without a pause each change to any sandbox would cause a recount.
const recountInterval = 100 * time.Millisecond

// runAdmission gives the hosts' free capacity to queued firms, and to running firms that hire more than their
// expected_workers. It is the only loop that hands out capacity, so the same capacity is never promised twice.
func (s *service) runAdmission(ctx context.Context) {
	for ctx.Err() == nil {
		view := s.newView()
		var err error
		waiting := false
		for _, decision := range decideAdmissions(view, s.engine.Now()) {
			waiting = waiting || decision.obstacle != ""
			if err == nil && (decision.obstacle == "" || decision.obstacle != decision.live().GetObstacle()) {
				err = s.change(ctx, decision.name, nil, decision.apply)
			}
		}
		if err != nil {
			rpc.Sleep(ctx, time.Second)
			continue
		}
		if waiting {
			rpc.Sleep(ctx, recountInterval)
		}
		_ = view.Wait(ctx) // Wait returns at once if a row changed during the pause.
	}
}

// admissionDecision gives a firm the capacity that it waits for, or else says in obstacle why the firm must go on waiting.
type admissionDecision struct {
	firm
	obstacle string
}

func (decision admissionDecision) apply(d *draft) error {
	live := proto.CloneOf(d.live())
	if !proto.Equal(live, decision.live()) {
		return nil // The firm has changed since the decision, so the loop will decide again.
	}
	live.Obstacle = decision.obstacle
	if decision.obstacle == "" && live.GetQueued() {
		live.Queued = false
	} else if decision.obstacle == "" {
		live.Expected, live.Extra = append(live.Expected, live.GetExtra()), nil
	}
	d.tx.Put(d.name, d.group(), live)
	return d.apply(office.AdmitFirm{Obstacle: decision.obstacle})
}

// decideAdmissions goes through the queue, oldest firm first. A firm that waits for capacity blocks the firms behind it, so that small
// firms can't starve a large firm. A firm that would not fit even on empty hosts blocks no other firm.
func decideAdmissions(view *fsm.View, now time.Time) (all []admissionDecision) {
	var queue, running []firm
	for _, f := range firmsWith(view, &officerpc.Live{}) {
		if f.live().GetQueued() {
			queue = append(queue, f)
		} else if len(f.live().GetExpected()) > 0 {
			running = append(running, f)
		}
	}
	if len(queue) == 0 && !slices.ContainsFunc(running, func(f firm) bool { return f.live().GetExtra() != nil }) {
		return nil
	}
	slices.SortStableFunc(queue, func(a, b firm) int { return a.live().GetSince().AsTime().Compare(b.live().GetSince().AsTime()) })
	room := server.Room(view)
	for _, f := range running {
		expected := f.expectedSandboxes()
		for _, hire := range expected[min(len(expected), len(f.sandboxes())):] {
			room.Hold(hire)
		}
	}
	// A running firm that hires beyond its expected_workers gets room before any queued firm does. The hire helps that firm
	// to finish, which frees all of its room.
	for _, f := range running {
		if extra := f.live().GetExtra(); extra != nil {
			_, obstacle := room.Take([]*wire.Sandbox{f.trialSandbox(extra, f.extraPrograms(now))})
			if obstacle != "" {
				obstacle = "it is beyond the firm's `expected_workers`, and apart from what other firms are promised, " + obstacle
			}
			all = append(all, admissionDecision{f, obstacle})
		}
	}
	blocked := false
	for _, f := range queue {
		expected := f.expectedSandboxes()
		most, obstacle := server.EmptyRoom(view).Take(expected)
		shared := len(spec.ProfilesBeforeWorkers(office.Spec(f)))
		switch workers := len(expected) - shared; {
		case f.checkImages() != nil:
			obstacle = errorText(f.checkImages())
		case most <= shared: // Even empty hosts have no room for one worker, so keep Take's reason for that.
		case most < shared+len(spec.StartingIDs(office.Spec(f))):
			obstacle = fmt.Sprintf("the whole fleet has room for %d of the %d workers that it starts with; give them less `memory`, or add a host",
				most-shared, len(spec.StartingIDs(office.Spec(f))))
		case most < len(expected) && !f.live().GetGuessed():
			obstacle = fmt.Sprintf("the whole fleet has room for %d of its %d expected workers; lower `expected_workers`, or add a host", most-shared, workers)
		case blocked:
			obstacle = "it is queued behind firms that wait for room"
		default:
			// Wait for room for at most as many sandboxes as empty hosts could hold. That is fewer than expected only if the firm
			// didn't set expected_workers, and the default is too large for these hosts.
			if fitted, _ := room.Take(expected[:most]); fitted < most {
				blocked = true
				obstacle = fmt.Sprintf("the fleet has no room for its %d expected workers; it starts when other firms end, or when you add a host", workers)
			} else {
				obstacle = ""
			}
		}
		all = append(all, admissionDecision{f, obstacle})
	}
	return all
}

// expectedSandboxes describes each sandbox that the firm is expected to have, so that the scheduler can test whether they fit.
func (f firm) expectedSandboxes() []*wire.Sandbox {
	return f.trialSandboxes(office.Spec(f), f.live().GetExpected())
}

// trialSandboxes describes a sandbox for each profile, so that the scheduler can test whether they fit. They are never stored.
// profiles must start with those of spec.ExpectedProfiles. Any others are for workers hired beyond expected_workers.
func (f firm) trialSandboxes(firmSpec *api.FirmSpec, profiles []*api.Profile) (sandboxes []*wire.Sandbox) {
	harnesses := spec.ExpectedHarnesses(firmSpec)
	for i, profile := range profiles {
		var programs []string
		switch worker := i - len(spec.ProfilesBeforeWorkers(firmSpec)); {
		case i == 0:
			programs = gitPrograms()
		case worker >= 0 && worker < len(harnesses):
			programs = workerPrograms(harnesses[worker])
		}
		sandboxes = append(sandboxes, f.trialSandbox(profile, programs))
	}
	return sandboxes
}

// extraPrograms is for a firm that has hired more than its expected_workers. It returns the programs that a host must have to
// run the first such worker who still lacks a sandbox.
func (f firm) extraPrograms(now time.Time) []string {
	for i, wanted := range office.WantedSandboxes(f, now) {
		if i >= len(f.live().GetExpected()) && f.sandbox(wanted.Name) == nil {
			return workerPrograms(wanted.Harness)
		}
	}
	return nil
}

func (f firm) trialSandbox(profile *api.Profile, programs []string) *wire.Sandbox {
	image, _ := server.ImageOf(f.view, profile) // Ignore an error: checkImages reports an image that has been removed.
	return &wire.Sandbox{Image: image, Wiring: &wire.Wiring{Level: f.live().GetLevel(), Programs: programs}, Info: &api.Sandbox{Firm: f.name, Profile: profile}}
}

func (f firm) checkImages() error {
	for _, profile := range f.live().GetExpected() {
		if _, err := server.ImageOf(f.view, profile); err != nil {
			return err
		}
	}
	return nil
}
