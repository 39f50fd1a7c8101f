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

// recountInterval is the least time between two counts of the fleet's room while a firm waits for some. A count
// reads every sandbox, so a change to any calls for another.
const recountInterval = 100 * time.Millisecond

// runAdmission hands out the fleet's room: to queued firms, and to hires beyond a firm's expected workers. It is
// the only loop that does, so the same room is never promised twice.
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
		_ = view.Wait(ctx) // which a change during the pause ends too
	}
}

// admissionDecision gives a firm the room that it waits for, unless it has an obstacle.
type admissionDecision struct {
	firm
	obstacle string
}

func (decision admissionDecision) apply(d *draft) error {
	live := proto.CloneOf(d.live())
	if !proto.Equal(live, decision.live()) {
		return nil // it has changed since, and is looked at again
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

// decideAdmissions decides on the queue, oldest first. A firm that waits for room holds up those behind it, or
// small firms could starve a large one. One that would not fit even an empty fleet holds up nobody.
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
	// These come before the queue, since a firm that finishes gives all of its room back.
	for _, f := range running {
		if extra := f.live().GetExtra(); extra != nil {
			_, obstacle := room.Take([]*wire.Sandbox{f.placeholder(extra, f.extraPrograms(now))})
			if obstacle != "" {
				obstacle = "it is beyond the firm's `expected_workers`, and apart from what other firms are promised, " + obstacle
			}
			all = append(all, admissionDecision{f, obstacle})
		}
	}
	blocked := false
	for _, f := range queue {
		expected := f.expectedSandboxes()
		most, obstacle := room.Empty().Take(expected)
		shared := len(spec.SharedProfiles(office.Spec(f)))
		switch workers := len(expected) - shared; {
		case f.checkImages() != nil:
			obstacle = errorText(f.checkImages())
		case most <= shared: // not even the CEO
		case most < len(expected) && !f.live().GetGuessed():
			obstacle = fmt.Sprintf("the whole fleet has room for %d of its %d expected workers; lower `expected_workers`, or add a host", most-shared, workers)
		case blocked:
			obstacle = "it is queued behind firms that wait for room"
		default:
			// A default is no reason to keep a firm from a small fleet.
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

// expectedSandboxes returns stand-ins for the sandboxes that a firm is expected to have.
func (f firm) expectedSandboxes() []*wire.Sandbox {
	return f.placeholders(office.Spec(f), f.live().GetExpected())
}

// placeholders takes the profiles of office.Expected. Any after those are of hires that have their sandboxes.
func (f firm) placeholders(firmSpec *api.FirmSpec, profiles []*api.Profile) (sandboxes []*wire.Sandbox) {
	harnesses := spec.ExpectedHarnesses(firmSpec)
	for i, profile := range profiles {
		var programs []string
		switch worker := i - len(spec.SharedProfiles(firmSpec)); {
		case i == 0:
			programs = gitPrograms()
		case worker >= 0 && worker < len(harnesses):
			programs = workerPrograms(harnesses[worker])
		}
		sandboxes = append(sandboxes, f.placeholder(profile, programs))
	}
	return sandboxes
}

// extraPrograms returns what the first hire beyond the expected workers needs of its host.
func (f firm) extraPrograms(now time.Time) []string {
	for i, wanted := range office.WantedSandboxes(f, now) {
		if i >= len(f.live().GetExpected()) && f.sandbox(wanted.Name) == nil {
			return workerPrograms(wanted.Harness)
		}
	}
	return nil
}

func (f firm) placeholder(profile *api.Profile, programs []string) *wire.Sandbox {
	image, _ := server.ImageOf(f.view, profile) // lacksImage tells of one that has been removed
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
