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
	// raftTimeout is how long a leader and its followers may go without contact before the leader steps down or a follower campaigns.
	raftTimeout = 600 * time.Millisecond
	// The election timeout is at least electionWrites times as long as a disk write, since an election waits for up to six writes.
	electionWrites = 12
	// maxDoublings bounds how often the election timeout is doubled after failed elections.
	maxDoublings = 3
	// electionPoll is how often a server that has no leader checks on the election.
	electionPoll = 50 * time.Millisecond
	// slowWrite is the average duration of a write to Raft's log above which the server logs a warning.
	slowWrite = 250 * time.Millisecond
)

// raftStore holds Raft's log, and the current term and vote.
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

// tuneElections adjusts Raft's timeouts until ctx ends. Fixed timeouts would have two problems.
//
// First, Raft checks for a silent leader at random times, and so can take up to three timeouts to notice. tuneElections makes it
// check as soon as one timeout has passed.
//
// Second, on a slow disk every election would time out before its writes were done, so none would ever succeed. The election
// timeout therefore grows with this server's write time. It also doubles after each failure, since the slow disk may be another
// server's.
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
		// Each term since the last one that had a leader counts as a failed election. A loss of quorum does not inflate this count,
		// because Raft's pre-vote lets a server raise the term only once a majority has promised to vote for it.
		failed := min(max(int(term)-int(ledTerm)-1, 0), maxDoublings)
		setRaftTimeouts(node, raftTimeout, max(raftTimeout<<failed, electionWrites*writeTime))

		wait = electionPoll
		switch silence := time.Since(node.LastContact()); {
		case leader == "":
		case node.State() == raft.Leader:
			wait = raftTimeout
		case silence < raftTimeout:
			// The random part keeps two followers from becoming candidates at the same moment, and splitting the vote.
			wait = raftTimeout - silence + rand.N(electionPoll)
		default:
			lookForLeader(node)
		}
	}
}

// lookForLeader makes a follower check now whether its leader has been silent for raftTimeout, and start an election if so. Raft has
// no call for that, but it makes the check whenever its timeout is lowered. So this function raises the timeout and lowers it again.
func lookForLeader(node *raft.Raft) {
	election := node.ReloadableConfig().ElectionTimeout
	setRaftTimeouts(node, raftTimeout+1, election+1)
	setRaftTimeouts(node, raftTimeout, election)
}

func setRaftTimeouts(node *raft.Raft, heartbeat, election time.Duration) {
	config := node.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = heartbeat, election
	_ = node.ReloadConfig(config) // ReloadConfig refuses only a timeout below raftTimeout.
}
