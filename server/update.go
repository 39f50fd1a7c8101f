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

// conflictTries bounds how often a transaction is retried because another one changed its rows.
const conflictTries = 100

var errNoLeader = status.Error(codes.Unavailable,
	"the cluster has no leader; check that more than half of its servers are running and can reach each other")

// Update runs draft in a transaction, and commits its writes through Raft. If a row that draft wrote has changed in the meantime,
// draft runs again, so it must have no other effects.
func (s *Server) Update(ctx context.Context, draft func(*fsm.Tx) error) error {
	return s.commit(ctx, "", nil, draft)
}

// UpdateOnce is Update for a call that must not take effect twice if its caller retries. draft fills in reply, and a retry gets
// the same reply. The reply is stored in Raft's log, so it must hold no secret.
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

// find returns the row of type M with the given name, or a NotFound error. The error suggests `holdco NOUN list`, so that must exist.
func find[M proto.Message](view *fsm.View, noun, name string) (M, error) {
	row := fsm.Get[M](view, name)
	if !row.ProtoReflect().IsValid() {
		return row, status.Errorf(codes.NotFound, "there is no %s named %.80q; `holdco %[1]s list` shows those there are", noun, name)
	}
	return row, nil
}
