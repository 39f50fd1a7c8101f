package server

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"holdco/internal/rpc"
)

const (
	// raftTimeout is how long a leader and its followers go without word of each other before they give up.
	raftTimeout = 600 * time.Millisecond
	// electionWrites is how many writes to disk an election is given time for. It takes up to six in a row.
	electionWrites = 12
	// maxDoublings bounds how much more time elections get after some have failed.
	maxDoublings = 3
	// electionPoll is how often a server without a leader looks at how the election goes.
	electionPoll = 50 * time.Millisecond
	// slowWrite is the time for a write to Raft's log above which the operator is told.
	slowWrite = 250 * time.Millisecond
)

// raftStore holds Raft's log, its term and its vote.
type raftStore interface {
	raft.LogStore
	raft.StableStore
}

// timedStore keeps a moving average of how long its writes take.
type timedStore struct {
	raftStore
	writeTime atomic.Int64
}

func (s *timedStore) StoreLogs(logs []*raft.Log) error {
	defer s.observe(time.Now())
	return s.raftStore.StoreLogs(logs)
}

func (s *timedStore) SetUint64(key []byte, value uint64) error {
	defer s.observe(time.Now())
	return s.raftStore.SetUint64(key, value)
}

func (s *timedStore) observe(began time.Time) {
	took := int64(time.Since(began))
	if before := s.writeTime.Load(); before > 0 {
		took = (3*before + took) / 4
	}
	s.writeTime.Store(took)
}

// tuneElections makes up for two things that fixed timeouts do badly, until ctx ends.
//
// Raft looks for a silent leader at random times, and so finds out after up to three timeouts. Here it is made to look
// when the first has passed. And on a slow disk, each election would be given up before its writes were done, for ever.
// Here its time follows this server's disk, and doubles after each failure, since the slow disk may be another's.
func tuneElections(ctx context.Context, node *raft.Raft, store *timedStore, log *slog.Logger) {
	ledTerm, warnings := node.CurrentTerm(), rate.Sometimes{Interval: 10 * time.Minute}
	for wait := time.Duration(0); rpc.Sleep(ctx, wait); {
		term := node.CurrentTerm()
		_, leader := node.LeaderWithID()
		if leader != "" {
			ledTerm = term
		}
		writeTime := time.Duration(store.writeTime.Load())
		if writeTime > slowWrite {
			warnings.Do(func() {
				log.Warn("writes to Raft's log are slow; give this server's data folder a disk of its own", "each", writeTime.Round(time.Millisecond))
			})
		}
		// A server raises the term only once a majority has promised its votes. So a lost quorum doubles nothing.
		failed := min(max(int(term)-int(ledTerm)-1, 0), maxDoublings)
		setRaftTimeouts(node, raftTimeout, max(raftTimeout<<failed, electionWrites*writeTime))

		wait = electionPoll
		switch silence := time.Since(node.LastContact()); {
		case leader == "":
		case node.State() == raft.Leader:
			wait = raftTimeout
		case silence < raftTimeout:
			wait = raftTimeout - silence + rand.N(electionPoll) // Two followers that stood at once would split the vote.
		default:
			lookForLeader(node)
		}
	}
}

// lookForLeader has a follower stand for election if its leader has been silent for raftTimeout. Raft checks that
// whenever the timeout is lowered.
func lookForLeader(node *raft.Raft) {
	election := node.ReloadableConfig().ElectionTimeout
	setRaftTimeouts(node, raftTimeout+1, election+1)
	setRaftTimeouts(node, raftTimeout, election)
}

func setRaftTimeouts(node *raft.Raft, heartbeat, election time.Duration) {
	config := node.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = heartbeat, election
	_ = node.ReloadConfig(config) // which refuses only a timeout below raftTimeout
}
