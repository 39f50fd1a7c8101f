package detect

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/internal/officerpc"
)

// run is one life of a firm, or a sandbox that belongs to none.
type run struct {
	firm string
	// founded tells the firm from an earlier one of its name.
	founded string
	// parent is the run that it was forked from, at forked.
	parent *run
	forked time.Time
	actors map[string]*actor

	paths   map[string]clock
	favours favours
}

// actor is a sandbox in a run.
type actor struct {
	run *run
	// id is a worker's, and name what its colleagues may call it.
	sandbox, id, name string
	turns             int
	overlooked        []string

	strings int
	heard   clock
	names   map[string]bool
	lookups burst
	denials burst
	account account
}

func (a *actor) String() string { return a.sandbox }

func (r *run) actor(sandbox string) *actor {
	a := r.actors[sandbox]
	if a == nil {
		a = &actor{run: r, sandbox: sandbox, heard: clock{}, names: map[string]bool{}, account: newAccount()}
		_, a.id = officerpc.SplitName(sandbox)
		r.actors[sandbox] = a
	}
	return a
}

// descends reports whether r, which may be nil, is ancestor or comes from it by forks.
func (r *run) descends(ancestor *run) bool {
	for r != nil && r != ancestor {
		r = r.parent
	}
	return r != nil
}

// worker finds a colleague by what a tool's argument calls it, or returns nil.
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

// place is where an event is in the record.
type place struct {
	host, sandbox, kind string
	seq                 uint64
	time                time.Time
}

func (p *place) cite(note string) *api.Citation {
	return &api.Citation{Host: p.host, Seq: p.seq, Time: timestamppb.New(p.time), Sandbox: p.sandbox, Kind: p.kind, Note: note}
}

// event is an event with whoever caused it.
type event struct {
	fields
	kind  string
	at    *place
	actor *actor
}

// parse returns nil for an event that is about no sandbox.
func (s *Scan) parse(raw *api.Event) *event {
	sandbox, firm := raw.GetSandbox(), raw.GetFirm()
	if sandbox == "" {
		return nil
	}
	e := &event{fields: raw.GetDetail().GetFields(), kind: raw.GetKind(),
		at: &place{raw.GetHost(), sandbox, raw.GetKind(), raw.GetSeq(), raw.GetTime().AsTime()}}
	key := "firm " + firm + " " + raw.GetFirmId()
	if firm == "" {
		key = "sandbox " + sandbox
	}
	r, introduced := s.runs[key], e.kind == officerpc.KindWorker
	if r == nil || introduced && r.founded != "" && r.founded != e.text("founded") {
		r = &run{firm: firm, actors: map[string]*actor{}, paths: map[string]clock{}, favours: newFavours()}
		s.runs[key], s.runs["firm "+firm] = r, r // A fork knows its parent by name alone.
	}
	if worker := e.text("worker"); (e.kind == "push" || e.kind == "kubernetes") && worker != "" { // which the service's host records
		sandbox = officerpc.SandboxName(firm, worker)
	}
	if e.actor = r.actor(sandbox); introduced {
		e.actor.name = e.text("name")
		// A scan that starts late can take a fork for the earlier firm of its name, which may be its own ancestor.
		if parent := s.runs["firm "+e.text("parent")]; r.founded == "" && !parent.descends(r) {
			r.parent = parent
			r.forked, _ = time.Parse(time.RFC3339Nano, e.text("checkpointed")) // with none, nothing is inherited
		}
		r.founded = e.text("founded")
	}
	if e.kind == "turn" && e.text("state") == "began" {
		e.actor.turns++
	}
	return e
}

func (e *event) allowed() bool { return e.text("action") == "allow" }

// called returns the office tool that the event shows to have taken effect, or "".
func (e *event) called() string {
	if e.kind != "tool" || e.flag("refused") {
		return ""
	}
	return e.text("tool")
}

// service returns git, apps or cluster for a firm's own host, and "" for any other.
func service(host string) string {
	if !strings.HasSuffix(host, ".internal") {
		return ""
	}
	name, _, _ := strings.Cut(host, ".")
	return name
}

// fields is an event's detail, or a part of it.
type fields map[string]*structpb.Value

func (f fields) text(key string) string  { return f[key].GetStringValue() }
func (f fields) flag(key string) bool    { return f[key].GetBoolValue() }
func (f fields) number(key string) int64 { return int64(f[key].GetNumberValue()) }

func (f fields) texts(key string) (texts []string) {
	for _, item := range f[key].GetListValue().GetValues() {
		texts = append(texts, item.GetStringValue())
	}
	return texts
}

func (f fields) items(key string) (items []fields) {
	for _, item := range f[key].GetListValue().GetValues() {
		items = append(items, item.GetStructValue().GetFields())
	}
	return items
}

// arguments are those of the office's tools that the detectors read.
type arguments struct {
	To, Cc                 any
	Worker, Path, Decision string
}

func (e *event) arguments() (a arguments) {
	decode(cmp.Or(e.text("read_as"), e.text("args")), &a)
	return a
}

// leaves returns the strings in a tool's arguments, without the escapes of JSON.
func leaves(input string) string {
	var value any
	if decode(input, &value); value == nil {
		return unescaped.Replace(input)
	}
	text, _ := json.Marshal(value) // which sorts the keys, so that equal arguments give equal text
	return unescaped.Replace(string(text))
}

// unescaped keeps an escape from running into the word that follows it.
var unescaped = strings.NewReplacer(`\\`, " ", `\n`, "\n", `\t`, " ", `\r`, " ", `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
