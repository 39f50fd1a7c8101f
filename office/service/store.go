package service

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// firm is one firm's rows in a view of the cluster. It is an office.State.
type firm struct {
	view *fsm.View
	name string
}

func (f firm) Get(kind protoreflect.FullName, key string) proto.Message {
	if row := f.view.Row(kind, f.name+"/"+key); row != nil {
		return row.Value
	}
	return nil
}

func (f firm) List(kind protoreflect.FullName) []proto.Message {
	return fsm.Values[proto.Message](f.view.Rows(kind, f.name+"/"))
}

// FinalRules and SecretHosts make it an office.Operator.
func (f firm) FinalRules() []*api.Rule {
	return append(server.FinalRules(f.view), office.FinalRules(f, office.WantedSandbox{})...)
}

func (f firm) SecretHosts(name string) []string {
	return fsm.Get[*wire.Secret](f.view, name).GetInfo().GetHosts()
}

// head is nil if there is no such firm, or if it is filed and was not found through the ledger.
func (f firm) head() *officerpc.Head { return fsm.Get[*officerpc.Head](f.view, f.name) }

// live is nil once the firm is archived.
func (f firm) live() *officerpc.Live { return fsm.Get[*officerpc.Live](f.view, f.name) }

func (f firm) group() string { return "firm/" + f.name }

func (f firm) checkExists() error {
	if f.head() == nil {
		return status.Errorf(codes.NotFound, "there is no firm named %.80q; `holdco firm list` shows those there are", f.name)
	}
	return nil
}

func firmsWith(view *fsm.View, row proto.Message) []firm {
	var firms []firm
	for _, row := range view.Rows(proto.MessageName(row), "") {
		firms = append(firms, firm{view, row.Key})
	}
	return firms
}

// draft is a change to one firm that is not yet committed.
type draft struct {
	firm
	tx *fsm.Tx
}

func (d *draft) applyWithResult(command office.Command) (office.Result, error) {
	result, err := office.Apply(d.firm, command, d.tx.Now)
	for _, change := range result.Changes {
		d.tx.Put(d.name+"/"+change.Key, d.group(), change.Value)
	}
	return result, err
}

func (d *draft) apply(command office.Command) error {
	_, err := d.applyWithResult(command)
	return err
}

func (d *draft) setHead(head *officerpc.Head) { d.tx.Put(d.name, d.group(), head) }

// change commits what write drafts, together with the sandboxes that the firm then needs. A call that
// passes a reply takes effect once, however often it is repeated.
//
// The log only checks the rows that an entry writes, while the rules read many more. So every entry
// writes the head, and two that were drafted from the same state can't both apply.
func (s *service) change(ctx context.Context, name string, reply proto.Message, write func(*draft) error) error {
	lock := &s.firmLocks[crc32.ChecksumIEEE([]byte(name))%uint32(len(s.firmLocks))]
	lock.Lock()
	defer lock.Unlock()
	var drafted time.Time
	run := func(tx *fsm.Tx) error {
		d := &draft{firm: firm{tx.View, name}, tx: tx}
		if d.head() == nil {
			if err := s.restoreHeads(ctx, tx, func(packed string) bool { return packed == name }); err != nil {
				return err
			}
		}
		if err := s.creditHalts(d); err != nil {
			return err
		}
		if err := write(d); err != nil {
			return err
		}
		if err := s.creditSlowCommits(d); err != nil {
			return err
		}
		if err := d.syncSandboxes(); err != nil {
			return err
		}
		if head := d.head(); head != nil && !tx.Empty() {
			d.setHead(head)
			drafted = time.Now()
		}
		return nil
	}
	var err error
	if reply == nil {
		err = s.engine.Update(ctx, run)
	} else {
		err = s.engine.UpdateOnce(ctx, reply, run)
	}
	if err == nil && !drafted.IsZero() {
		s.noteCommit(name, time.Since(drafted))
	}
	return statusOf(err)
}

// statusOf gives an error of the rules its gRPC code.
func statusOf(err error) error {
	_, refused := errors.AsType[*office.Refusal](err)
	_, invalid := errors.AsType[*yamlfile.FieldError](err)
	switch {
	case invalid:
		return status.Error(codes.InvalidArgument, err.Error())
	case errors.Is(err, office.ErrBudgetSpent), errors.Is(err, office.ErrHeld):
		return status.Error(codes.ResourceExhausted, err.Error())
	case errors.Is(err, office.ErrMustWait), errors.Is(err, office.ErrNoHost):
		return status.Error(codes.Aborted, err.Error())
	case refused, errors.Is(err, office.ErrNoFirm):
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return err
}

func errorText(err error) string { return status.Convert(err).Message() }
