package server

import (
	"testing"
	"time"

	"holdco/internal/wire"
)

func assigned(index uint64) *wire.Assignments {
	return &wire.Assignments{Index: index, Digest: []byte{byte(index)}}
}

func applied(index uint64) *wire.RenewRequest {
	return &wire.RenewRequest{Applied: index, Digest: []byte{byte(index)}}
}

func second(n int) time.Time { return time.Unix(int64(n), 0) }

func TestHostThatFallsBehindLosesItsLease(t *testing.T) {
	l := newLeases(defaultLeaseLength, second(0), 1)
	for _, step := range []struct {
		at               int
		applied, current uint64
		grant            bool
	}{
		{1, 1, 1, true},
		{4, 1, 2, true}, // The host is one change behind, but has all that was current at its last renewal, so its lease is extended.
		{7, 2, 3, true},
		{10, 2, 3, false}, // Index 3 was already current at the last renewal, and the host still lacks it.
		{30, 3, 4, false}, // Once a lease has ended, a new one needs the latest assignments.
		{31, 4, 4, true},
	} {
		if got := l.renew("a", applied(step.applied), assigned(step.current), second(step.at)); got != step.grant {
			t.Errorf("%+v: the grant is %v", step, got)
		}
	}
	if l.renew("b", nil, assigned(1), second(1)) {
		t.Error("a host that has applied nothing got a lease")
	}
}

func TestRevocationWaitsForTheHostOrItsLease(t *testing.T) {
	l := newLeases(defaultLeaseLength, second(0), 1)
	if left, _ := l.waitTime("a", assigned(2), second(5)); left != 10*time.Second {
		t.Errorf("a new leader waits %s for a host that the old one may have given a lease", left)
	}
	l.renew("a", applied(1), assigned(1), second(5))
	left, changed := l.waitTime("a", assigned(2), second(6))
	l.renew("a", applied(2), assigned(2), second(7))
	<-changed
	if after, _ := l.waitTime("a", assigned(2), second(7)); left != 14*time.Second || after != 0 {
		t.Errorf("it waits %s before the host applies the change, and %s after", left, after)
	}

	// Index 3 revokes a rule, and the host never applies it. Once the host's lease has ended, the leader stops waiting. A delayed
	// renewal, which read the state at index 2, must then be refused.
	if left, _ := l.waitTime("a", assigned(3), second(22)); left != 0 {
		t.Errorf("it waits %s for a host with no lease", left)
	}
	if l.renew("a", applied(2), assigned(2), second(22)) {
		t.Error("a host got a lease under a revoked rule")
	}
}

func TestALeadersOwnPauseIsNotHeldAgainstHosts(t *testing.T) {
	l := newLeases(defaultLeaseLength, second(0), 1)
	l.renew("a", applied(1), assigned(1), second(1))
	l.restartTimers(second(31))
	if l.blockIfExpired("a", second(50)) {
		t.Error("a host was given up before it had had its time")
	}
	if !l.blockIfExpired("a", second(51)) {
		t.Error("a host that stayed away was not given up")
	}
}

func TestAnIndexBeyondTheStateDoesNotCountAsApplied(t *testing.T) {
	l := newLeases(defaultLeaseLength, second(0), 1)
	l.renew("a", applied(90), assigned(1), second(1))
	if left, _ := l.waitTime("a", assigned(2), second(2)); left == 0 {
		t.Error("a revocation counts as in force on a host that has not seen it")
	}
}
