// Package officetest runs only in tests. It keeps a firm's rows in memory, in place of the servers' store, with a clock that the
// test moves.
package officetest

import (
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/lists"
)

// Firm is an office.State. It is not safe for concurrent use.
type Firm struct {
	Now  time.Time
	Rows map[protoreflect.FullName]map[string]proto.Message
	// Checkpoints holds, for each of the firm's checkpoints, the rows that a fork would start from.
	Checkpoints []*Firm
	// Final and Secrets are what the operator has set: the final rules, and the hosts of each secret.
	Final   []*api.Rule
	Secrets map[string][]string
}

// FinalRules is part of office.State.
func (f *Firm) FinalRules() []*api.Rule { return f.Final }

// SecretHosts is part of office.State.
func (f *Firm) SecretHosts(name string) []string { return f.Secrets[name] }

// New returns a firm with no rows. Its first command must be an office.Kickoff.
func New() *Firm {
	return &Firm{Now: time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC), Rows: map[protoreflect.FullName]map[string]proto.Message{}}
}

// Get returns a row, or nil.
func (f *Firm) Get(kind protoreflect.FullName, key string) proto.Message { return f.Rows[kind][key] }

// List returns the rows of a kind in key order.
func (f *Firm) List(kind protoreflect.FullName) []proto.Message {
	return lists.Map(slices.Sorted(maps.Keys(f.Rows[kind])), func(key string) proto.Message { return f.Rows[kind][key] })
}

// Do commits a command, and then takes any checkpoint that is due, as a server does.
func (f *Firm) Do(c office.Command) (office.Result, error) {
	r, err := f.Commit(c)
	for due := office.DueCheckpoint(f, f.Now); err == nil && due != nil; due = office.DueCheckpoint(f, f.Now) {
		f.Checkpoints = append(f.Checkpoints, f.inheritedRows())
		_, err = f.Commit(office.CheckpointStored{Checkpoint: due})
	}
	return r, err
}

func (f *Firm) inheritedRows() *Firm {
	forked := New()
	for kind, rows := range f.Rows {
		forked.Rows[kind] = maps.Clone(rows)
		maps.DeleteFunc(forked.Rows[kind], func(_ string, row proto.Message) bool { return !office.Inherited(row) })
	}
	return forked
}

// Commit applies a command and stores its changes. It marshals each row, so that it fails for a row that a server could not
// store.
func (f *Firm) Commit(c office.Command) (office.Result, error) {
	r, err := office.Apply(f, c, f.Now)
	for _, change := range r.Changes {
		data, err := proto.Marshal(change.Value)
		if err != nil {
			return r, err
		}
		kind, row := proto.MessageName(change.Value), change.Value.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data, row); err != nil {
			return r, err
		}
		if f.Rows[kind] == nil {
			f.Rows[kind] = map[string]proto.Message{}
		}
		f.Rows[kind][change.Key] = row
	}
	return r, err
}

// Boot reports every sandbox that the firm needs as running.
func (f *Firm) Boot() error {
	for i := 0; i < len(office.WantedSandboxes(f, f.Now)); i++ {
		sandbox := office.WantedSandboxes(f, f.Now)[i]
		if sandbox.NeedsReplacing && !sandbox.InTurn {
			if _, err := f.Do(office.SandboxReplacing{Worker: sandbox.Worker}); err != nil {
				return err
			}
		}
		up := office.SandboxChanged{Sandbox: sandbox.Name, State: "running", Host: "a", Driver: "namespace"}
		if _, err := f.Do(up); err != nil {
			return err
		}
	}
	return nil
}

// Wait moves the clock on, and applies an office.Tick at each time that office.NextTick asks for.
func (f *Firm) Wait(d time.Duration) error {
	end := f.Now.Add(d)
	for at := office.NextTick(f); !at.IsZero() && !at.After(end); at = office.NextTick(f) {
		if at.After(f.Now) {
			f.Now = at
		}
		if _, err := f.Do(office.Tick{}); err != nil {
			return err
		}
		if next := office.NextTick(f); !next.IsZero() && !next.After(f.Now) {
			return errors.New("a Tick left another due at once, which would make a server spin")
		}
	}
	f.Now = end
	return nil
}
