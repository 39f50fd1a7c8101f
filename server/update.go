package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/fsm"
	"holdco/internal/rpc"
)

// conflictTries bounds how often a change is drafted again because its rows changed under it.
const conflictTries = 100

var errNoLeader = status.Error(codes.Unavailable,
	"the cluster has no leader; check that more than half of its servers are running and can reach each other")

// Update commits what draft writes. draft runs again whenever a row that it wrote has changed in the
// meantime, so it must have no other effect.
func (s *Server) Update(ctx context.Context, draft func(*fsm.Tx) error) error {
	return s.commit(ctx, "", nil, draft)
}

// UpdateOnce is Update for a call that must not take effect twice if its caller repeats it. draft
// fills reply; a repeat gets the same reply, which is kept in the log and must hold no secret.
func (s *Server) UpdateOnce(ctx context.Context, reply proto.Message, draft func(*fsm.Tx) error) error {
	return s.commit(ctx, callOf(ctx).requestID, reply, draft)
}

func (s *Server) commit(ctx context.Context, requestID string, reply proto.Message, draft func(*fsm.Tx) error) error {
	for try := range conflictTries {
		tx := s.state.Begin(s.Now())
		if stored, applied := tx.Reply(requestID); applied {
			return proto.Unmarshal(stored, reply)
		}
		if reply != nil {
			proto.Reset(reply)
		}
		if err := draft(tx); err != nil || tx.Empty() {
			return err
		}
		err := s.apply(ctx, tx, requestID, reply)
		if !errors.Is(err, fsm.ErrConflict) && !errors.Is(err, fsm.ErrRepeated) {
			return err
		}
		if !rpc.Sleep(ctx, rand.N(time.Duration(try+1)*time.Millisecond)) {
			return ctx.Err()
		}
	}
	return status.Error(codes.Unavailable, "too many others are changing the same thing; try again")
}

func (s *Server) apply(ctx context.Context, tx *fsm.Tx, requestID string, reply proto.Message) error {
	if err := s.checkRoomForChange(ctx); err != nil {
		return err
	}
	if err := checkRowLevel(tx); err != nil {
		return err
	}
	var answer []byte
	if requestID != "" {
		var err error
		if answer, err = proto.Marshal(reply); err != nil {
			return err
		}
	}
	entry, err := tx.Entry(requestID, answer)
	if err != nil {
		return err
	}
	start := time.Now()
	future := s.raft.Apply(entry, raftIOTimeout)
	if err := await(ctx, future); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		s.log.Debug("a change was not committed", "error", err)
		return errNoLeader
	}
	s.metrics.commits.Observe(time.Since(start).Seconds())
	err, _ = future.Response().(error)
	return err
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
