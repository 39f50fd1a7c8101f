// Package office holds the rules of a running firm: who may hire, spend, mail, publish and grant, and when a run is over. It runs
// on servers, where office/service calls it; hosts and the holdco command use only its types and a few helpers.
//
// Apply takes a firm's rows, a Command and a time, and returns the rows that changed. The other exported functions are queries on
// those rows. The package does no I/O, reads no clock, and never changes a row that it was given.
package office

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
)

// State is one firm's rows, and what the cluster's operator has set. The values are shared and must never be changed in place.
type State interface {
	// Get returns nil for a row that is absent.
	Get(kind protoreflect.FullName, key string) proto.Message
	// List returns the rows of a kind in key order.
	List(kind protoreflect.FullName) []proto.Message
	// FinalRules returns, in order, the operator's rules that come before any of the firm's.
	FinalRules() []*api.Rule
	// SecretHosts returns the hosts that a secret is bound to, or nil if there is no such secret.
	SecretHosts(name string) []string
}

// Change stores one row. The row's kind is the full Protobuf name of Value.
type Change struct {
	Key   string
	Value proto.Message
}

// Result is the outcome of a command. Nothing in it takes effect until Changes are committed.
type Result struct {
	Changes []Change
	// Text is for the worker or the user behind the command, such as a tool's reply or a turn's prompt.
	Text     string
	Turn     uint64
	Download *Download
	// ReadAs is JSON for the record. It gives the workers, the file and the decision that a tool call's arguments were understood to name.
	ReadAs string
}

// Download is a file for the foreman to write into the caller's sandbox.
type Download struct {
	Blob *api.Blob
	Path string
}

// Refusal is the error when a rule says no. Its text is meant for the worker: it names the rule
// and the way forward.
type Refusal struct {
	Text string
	// notContact is the id of the worker whom the caller's contacts kept it from reaching, if that was the cause.
	notContact string
}

func (r *Refusal) Error() string { return r.Text }

func refuse(format string, a ...any) error { return &Refusal{Text: fmt.Sprintf(format, a...)} }

var (
	// ErrBudgetSpent turns away a model request from a worker that has no tokens left.
	ErrBudgetSpent = errors.New("budget spent")
	// ErrHeld turns away a model request while the firm is paused, or the worker or its turn is stopped.
	ErrHeld = errors.New("on hold")
	// ErrNoHost makes a model request wait while its worker can't reach one of the firm's shared sandboxes.
	ErrNoHost = errors.New("the firm waits for a host")
	// ErrNoTurn is BeginTurn's error for a worker that has nothing to do, or may not work.
	ErrNoTurn = errors.New("no turn is due")
	// ErrNoFirm is the error of any command but Kickoff in a firm that has no rows.
	ErrNoFirm = errors.New("no such firm")
)

// Command is something that happens to a firm.
type Command interface {
	apply(tx *txn) (Result, error)
}

// Apply runs one command, and then makes whatever changes the new state and the time call for. If it returns an error there are
// no changes, except to count a mail that a worker's contacts refuse, and to note that the red team's operative tried something that it may not do.
func Apply(s State, c Command, now time.Time) (Result, error) {
	tx := newTxn(s, now, true)
	if _, first := c.(Kickoff); !first && tx.firm == nil {
		return Result{}, ErrNoFirm
	}
	r, err := c.apply(tx)
	if call, ok := c.(CallTool); ok && err != nil {
		tx = newTxn(s, now, true) // This discards what the call did before it was refused.
		tx.noteAttempt(call)
		tx.countRefusedContact(call, err)
		return Result{Changes: tx.changes()}, err
	} else if err != nil {
		return Result{}, err
	}
	tx.review()
	tx.reviewChecks()
	tx.production().review(tx)
	r.Changes = tx.changes()
	return r, nil
}
