package service

import (
	"time"

	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// This file tells a firm's rules how much time the firm has lost to the servers, so that its timers are put off by that much.
// Time is lost in a halt, when the cluster can commit nothing, and in slow commits.

const (
	// A commit that takes slowCommit or longer counts as lost time. That is many times what a commit takes on a healthy disk.
	slowCommit = 100 * time.Millisecond
	// maxSlowCommit caps the time credited for one commit. A longer wait counts as a halt, and must not be credited twice.
	maxSlowCommit = 3 * time.Second
)

// pulseNeeded is a list for runForEach. It has one name while any firm is running, so that the leader measures halts only then.
func pulseNeeded(view *fsm.View) []string {
	for _, f := range firmsWith(view, &officerpc.Live{}) {
		if !f.live().GetQueued() && len(f.live().GetExpected()) > 0 {
			return []string{"pulse"}
		}
	}
	return nil
}

func (s *service) creditHalts(d *draft) error {
	total := s.engine.Halted(d.tx)
	if !office.MissesHalt(d.firm, total) {
		return nil
	}
	return d.apply(office.ClusterHalted{Total: total})
}

func (s *service) noteCommit(name string, took time.Duration) {
	if took >= slowCommit {
		s.slowCommits.Store(name, min(took, maxSlowCommit))
	} else {
		s.slowCommits.Delete(name)
	}
}

// creditSlowCommits only adds to a change that will be committed anyway. A commit of its own would be slow too, and cause
// another.
func (s *service) creditSlowCommits(d *draft) error {
	took, slow := s.slowCommits.Load(d.name)
	if !slow || d.tx.Empty() || d.live() == nil {
		return nil
	}
	return d.apply(office.SlowCommits{Waited: took.(time.Duration)})
}
