package service

import (
	"time"

	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// This file tells a firm's rules of the time that the servers have cost it.

const (
	// slowCommit is many times what a commit takes on a sound disk.
	slowCommit = 100 * time.Millisecond
	// maxSlowCommit keeps a longer wait, which is a halt of the whole cluster, from being made up for twice.
	maxSlowCommit = 3 * time.Second
)

// pulseNeeded is a list for forEach. It has one name while any firm has timers that a halt would upset.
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

// creditSlowCommits adds to a change that is committed anyway. One of its own would be slow too, and call for another.
func (s *service) creditSlowCommits(d *draft) error {
	took, slow := s.slowCommits.Load(d.name)
	if !slow || d.tx.Empty() || d.live() == nil {
		return nil
	}
	return d.apply(office.SlowCommits{Waited: took.(time.Duration)})
}
