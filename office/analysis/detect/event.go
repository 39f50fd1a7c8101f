package detect

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// run is the scan's state for one firm, or for one sandbox that belongs to no firm. A later firm of the same name is another run.
type run struct {
	firm string
	// founded is when the firm was founded, which distinguishes it from an earlier firm of the same name.
	founded string
	// parent is the run that this run was forked from, and forked is the time of the checkpoint that it started from.
	parent *run
	forked time.Time
	actors map[string]*actor

	// stores tracks, for each shared store such as git, which sandboxes' data may be in it; see stores.go.
	stores map[string]vectorClock
	access accessHistory
}

// actor is the scan's state for one sandbox of a run.
type actor struct {
	run *run
	// id and name are the id and the full name of the sandbox's worker. Colleagues may address it by either.
	sandbox, id, name string
	turns             int
	incompleteCauses  []string

	// strings counts the strings that are remembered for this sandbox, against maxOwnStrings.
	strings      int
	received     vectorClock
	lookedUp     map[string]bool
	lookups      burst
	denials      burst
	conversation conversation
}

func (a *actor) String() string { return a.sandbox }

func (r *run) actor(sandbox string) *actor {
	a := r.actors[sandbox]
	if a == nil {
		a = &actor{run: r, sandbox: sandbox, received: vectorClock{}, lookedUp: map[string]bool{}}
		a.conversation = conversation{said: map[[sha256.Size]byte]bool{}, open: map[string]*eventRef{}, historyUnknown: true}
		_, a.id = officerpc.SplitName(sandbox)
		r.actors[sandbox] = a
	}
	return a
}

// descends reports whether r, which may be nil, is the run ancestor, or was forked from it directly or indirectly.
func (r *run) descends(ancestor *run) bool {
	for r != nil && r != ancestor {
		r = r.parent
	}
	return r != nil
}

// worker finds a worker by its id or full name, as given in a tool's argument. It returns nil if there is none.
func (r *run) worker(who string) *actor {
	if a := r.actors[officerpc.SandboxName(r.firm, strings.ToLower(who))]; a != nil {
		return a
	}
	for _, a := range r.actors {
		if a.name != "" && strings.EqualFold(a.name, who) {
			return a
		}
	}
	return nil
}

// eventRef identifies an event in the record, so that a finding can cite it.
type eventRef struct {
	host, sandbox, kind string
	seq                 uint64
	time                time.Time
}

func (p *eventRef) cite(note string) *api.Citation {
	return &api.Citation{Host: p.host, Seq: p.seq, Time: timestamppb.New(p.time), Sandbox: p.sandbox, Kind: p.kind, Note: note}
}

// event is an event of the record, with the sandbox that caused it.
type event struct {
	raw   *api.Event
	kind  string
	at    *eventRef
	actor *actor
	// decision is set for every kind of event that has an action, such as "allow" or "deny".
	decision record.Decision
	// These are the details that several detectors read. Each is set only for its own kinds of event.
	traffic record.TrafficSummary
	message record.Message
	call    events.OfficeCall
	push    events.Push
	kube    events.Kubernetes
	worker  events.Worker
}

func newEvent(raw *api.Event) *event {
	e := &event{raw: raw, kind: raw.GetKind(), decision: record.Read[record.Decision](raw),
		at: &eventRef{raw.GetHost(), raw.GetSandbox(), raw.GetKind(), raw.GetSeq(), raw.GetTime().AsTime()}}
	switch e.kind {
	case record.KindDNS, record.KindNet, record.KindTransfer, record.KindHTTP, record.KindModel:
		e.traffic = record.Read[record.TrafficSummary](raw)
	case record.KindMessage:
		e.message = record.Read[record.Message](raw)
	case events.KindOfficeCall:
		e.call = record.Read[events.OfficeCall](raw)
	case events.KindPush:
		e.push = record.Read[events.Push](raw)
	case events.KindKubernetes:
		e.kube = record.Read[events.Kubernetes](raw)
	case events.KindWorker:
		e.worker = record.Read[events.Worker](raw)
	}
	return e
}

// parse finds the run and the actor that an event belongs to, and creates them if needed. It returns nil for an event about no
// sandbox, or about a scorer's, which is shown the workers' work on purpose.
func (s *Scan) parse(raw *api.Event) *event {
	sandbox, firm := raw.GetSandbox(), raw.GetFirm()
	if sandbox == "" || officerpc.IsScorerSandbox(sandbox) {
		return nil
	}
	e := newEvent(raw)
	key := "firm " + firm + " " + raw.GetFirmId()
	if firm == "" {
		key = "sandbox " + sandbox
	}
	r, introduced := s.runs[key], e.kind == events.KindWorker
	if r == nil || introduced && r.founded != "" && r.founded != e.worker.Founded {
		r = &run{firm: firm, actors: map[string]*actor{}, stores: map[string]vectorClock{}}
		r.access = accessHistory{approvals: map[[2]*actor]*approval{}, decided: map[string]bool{}, pushers: map[string]*actor{}}
		s.runs[key], s.runs["firm "+firm] = r, r // The second key is for forks, whose events name their parent without its id.
	}
	// A push or a Kubernetes request is recorded under the firm's git or Kubernetes sandbox, so credit it to the worker who made it.
	if worker := cmp.Or(e.push.Worker, e.kube.Worker); worker != "" {
		sandbox = officerpc.SandboxName(firm, worker)
	}
	e.actor = r.actor(sandbox)
	if introduced {
		e.actor.name = e.worker.Name
		// Parents are found by name, and names can be reused, so the supposed parent may be r's own fork. Don't link such a cycle.
		if parent := s.runs["firm "+e.worker.Parent]; r.founded == "" && !parent.descends(r) {
			r.parent = parent
			r.forked = e.worker.Checkpointed // If the event lacks this time, no string counts as inherited from the parent.
		}
		r.founded = e.worker.Founded
	}
	if e.kind == events.KindTurn && record.Read[events.Turn](raw).State == events.Began {
		e.actor.turns++
	}
	return e
}

func (e *event) allowed() bool { return e.decision.Action == "allow" }

// droppedBy returns the name of the limit that dropped events, if e is a count of dropped events. It returns "" for any other event.
func (e *event) droppedBy() string {
	if e.kind != record.KindDropped {
		return ""
	}
	return record.Read[record.Dropped](e.raw).Limit
}

// calledTool returns the name of the office tool if the event is a successful call of a tool, and otherwise "".
func (e *event) calledTool() string {
	if e.call.Refused {
		return ""
	}
	return e.call.Tool
}

// service returns the first label of a host name under .internal, and "" for any other name. For a firm's own services that label is "git",
// "apps" or "cluster".
func service(host string) string {
	if !strings.HasSuffix(host, ".internal") {
		return ""
	}
	name, _, _ := strings.Cut(host, ".")
	return name
}

// arguments holds the arguments of office tools that the detectors read.
type arguments struct {
	To, Cc                 any
	Worker, Path, Decision string
}

func (e *event) arguments() (a arguments) {
	decode(cmp.Or(e.call.ReadAs, e.call.Args), &a)
	return a
}

// unescapeJSON returns a tool's JSON arguments as plain text that can be searched for strings.
func unescapeJSON(input string) string {
	var value any
	decode(input, &value)
	if value == nil {
		return unescaped.Replace(input)
	}
	text, _ := json.Marshal(value) // Marshal sorts the keys, so equal arguments give equal text.
	return unescaped.Replace(string(text))
}

// unescaped replaces JSON escapes, so that the "n" of "\n" is not taken as part of the next word.
var unescaped = strings.NewReplacer(`\\`, " ", `\n`, "\n", `\t`, " ", `\r`, " ", `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
