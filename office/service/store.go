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
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// firm reads one firm's rows from a view of the cluster's state. It implements office.State, also for a fork, which has only some of
// its rows itself; see pastrows.go.
type firm struct {
	view *fsm.View
	name string
}

func (f firm) Get(kind protoreflect.FullName, key string) proto.Message {
	if row := f.view.Row(kind, f.name+"/"+key); row != nil {
		return row.Value
	}
	switch past, founding := f.past(); {
	case founding == nil:
		return nil
	case kind == foundingKind:
		return founding
	default:
		return past.Get(kind, key)
	}
}

func (f firm) List(kind protoreflect.FullName) []proto.Message {
	return fsm.Values[proto.Message](f.rowsOfKind(kind))
}

// FinalRules returns the rules that no grant in this firm can override. It and SecretHosts implement part of office.State.
func (f firm) FinalRules() []*api.Rule {
	return append(server.FinalRules(f.view), office.FinalRules(f, office.WantedSandbox{})...)
}

func (f firm) SecretHosts(name string) []string {
	return fsm.Get[*wire.Secret](f.view, name).GetInfo().GetHosts()
}

// head returns the row that every change to the firm rewrites. It is nil if there is no such firm, and also if the head is packed
// in a batch and f did not come from locateFirm.
func (f firm) head() *officerpc.Head { return fsm.Get[*officerpc.Head](f.view, f.name) }

// live returns the row that says what capacity the firm needs. It is nil once the firm is archived.
func (f firm) live() *officerpc.Live { return fsm.Get[*officerpc.Live](f.view, f.name) }

func (f firm) group() string { return "firm/" + f.name }

func (f firm) checkExists() error {
	if f.head() == nil {
		return status.Errorf(codes.NotFound, "there is no firm named %.80q; `holdco firm list` shows those there are", f.name)
	}
	return nil
}

// firmsWith returns the firms that have a row of the same kind as row.
func firmsWith(view *fsm.View, row proto.Message) []firm {
	return lists.Map(view.Rows(proto.MessageName(row), ""), func(row *fsm.Row) firm { return firm{view, row.Key} })
}

// draft is a change to one firm that is not yet committed.
type draft struct {
	firm
	tx *fsm.Tx
	// imported is set while checks are added to a cell of a sweep that another cluster ran.
	imported bool
	// ordersByMonitors is the cache of workerOrders.
	ordersByMonitors map[string][]byte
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

func deleteRows(tx *fsm.Tx, rows []*fsm.Row) {
	for _, row := range rows {
		tx.Delete(row.Key, row.Value)
	}
}

// change runs write on a draft and commits the result, together with any change to the firm's sandboxes that follows from it. If reply
// is not nil, the change takes effect once however often the call is repeated, and each repeat gets the stored reply.
//
// The FSM checks the versions of only the rows that an entry writes, while package office reads many more. So every change also
// rewrites the firm's head. If two changes were drafted from the same state, only the first can then be applied.
func (s *service) change(ctx context.Context, name string, reply proto.Message, write func(*draft) error) error {
	lock := &s.firmLocks[crc32.ChecksumIEEE([]byte(name))%uint32(len(s.firmLocks))]
	lock.Lock()
	defer lock.Unlock()
	var drafted time.Time
	run := func(tx *fsm.Tx) error {
		d := &draft{firm: firm{tx.View, name}, tx: tx}
		if d.head() == nil {
			if err := s.restoreHeads(ctx, tx, d.isNamed); err != nil {
				return err
			}
		}
		for _, step := range []func(*draft) error{s.creditHalts, write, s.creditSlowCommits, (*draft).syncSandboxes} {
			if err := step(d); err != nil {
				return err
			}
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

// statusOf gives an error from package office its gRPC code.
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

// Each change also tells package office how much time the firm has lost through the servers' fault, so that the firm's timers are
// extended. Time is lost in a halt, when the cluster can commit nothing, and in slow commits.

const (
	// A commit that takes slowCommit or longer counts as lost time. That is many times what a commit takes on a healthy disk.
	slowCommit = 100 * time.Millisecond
	// maxSlowCommit caps the lost time counted for one commit. A longer wait is also counted as a halt, and must not count twice.
	maxSlowCommit = 3 * time.Second
)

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

// creditSlowCommits extends a firm's timers by the time that its last commit took, if that commit was slow. It does so only as
// part of a change that is committed anyway. A commit of its own might be slow too, and call for another, without end.
func (s *service) creditSlowCommits(d *draft) error {
	took, slow := s.slowCommits.Load(d.name)
	if !slow || d.tx.Empty() || d.live() == nil {
		return nil
	}
	return d.apply(office.SlowCommits{Waited: took.(time.Duration)})
}
