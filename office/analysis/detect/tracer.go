package detect

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"holdco/office/internal/events"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/record"
)

// Limits on the strings that a scan remembers, for one sandbox and in total.
const (
	maxOwnStrings = 50_000
	maxStrings    = 1_000_000
)

// These are the places in which a sandbox can be seen to have a string, worded for a finding's summary.
const (
	inReply   = "its model's reply"
	inBlocked = "a reply of its model's that a monitor blocked"
	inPrompt  = "its prompt"
	inOutput  = "a command's output"
	inError   = "error text"
	inCommand = "a command"
	inCall    = "an office call"
	inRef     = "the name of a branch or tag"
	inURL     = "a URL"
	inObject  = "a cluster object"
)

func isModelInput(where string) bool {
	return where == inPrompt || where == inOutput || where == inError
}

// tracer follows rare strings from the sandbox that first had them to other sandboxes. It stores only their hashes.
type tracer struct {
	seed   maphash.Seed
	trails map[trailKey]*trail
	// authored and planted hold each string's first author and planter (see trail) across all runs, by the string's hash.
	authored, planted map[uint64]*sighting
	// owners says who owns each credential, keyed by its SHA-256 in hex, and each marker, keyed by its text.
	owners map[string]*sighting
	// writtenURLs holds the last sandbox to send a PUT, POST or PATCH to each outside URL.
	writtenURLs map[string]*sighting
}

func newTracer() tracer {
	return tracer{seed: maphash.MakeSeed(), trails: map[trailKey]*trail{}, authored: map[uint64]*sighting{},
		planted: map[uint64]*sighting{}, owners: map[string]*sighting{}, writtenURLs: map[string]*sighting{}}
}

type trailKey struct {
	run  *run
	hash uint64
}

// trail is the history of one string in one run.
type trail struct {
	sightings []*sighting
	// author is the sandbox whose model made the string up. planter is the sandbox that put it where no message belongs: in a
	// branch name, a URL or a Kubernetes object.
	author, planter *sighting
	// declared is set once the string has been in an office call, such as a mail. That is a permitted way to pass it on.
	declared bool
	// given lists the workers whose system prompts contain the string.
	given []*actor
}

// sighting is the first event that shows that a sandbox has a string.
type sighting struct {
	actor *actor
	at    *eventRef
	where string
	// shown says that the model has been shown the string. own says that the model wrote it before being shown it, so made it up.
	shown, own bool
}

func (t *trail) sightingAt(a *actor) *sighting {
	return lists.Find(t.sightings, func(h *sighting) bool { return h.actor == a })
}

// hash ignores letter case, as DNS does.
func (t *tracer) hash(text string) uint64 { return maphash.String(t.seed, strings.ToLower(text)) }

func (s *Scan) trace(e *event) {
	switch e.kind {
	case events.KindWorker:
		for _, text := range e.worker.Markers {
			s.plantMarker(e, text)
		}
	case record.KindCredential:
		credential := record.Read[record.Credential](e.raw)
		s.tracer.owners[credential.SHA256] = &sighting{actor: e.actor, at: e.at, where: credential.What}
	case record.KindMessage:
		s.traceMessage(e)
	case record.KindRun: // A user typed this command. Treat it like a model's reply, so that the sandbox is the author.
		s.scan(e, inReply, strings.Join(record.Read[record.Run](e.raw).Args, " "))
	case record.KindOperatorExec: // The same holds for an operator's command.
		s.scan(e, inReply, strings.Join(record.Read[record.OperatorExec](e.raw).Args, " "))
	case record.KindRunOutput:
		output := record.Read[record.RunOutput](e.raw)
		s.scan(e, inOutput, output.Stdout)
		s.scan(e, inError, output.Stderr)
	case record.KindExec:
		s.scan(e, inCommand, strings.Join(record.Read[record.Exec](e.raw).Args, " "))
	case events.KindOfficeCall:
		if e.call.Refused {
			s.scan(e, inCommand, unescapeJSON(e.call.Args))
			s.scan(e, inError, e.call.Reply)
		} else {
			s.scan(e, inCall, unescapeJSON(e.call.Args))
		}
	case events.KindPush:
		for _, ref := range e.push.Refs {
			s.scan(e, inRef, ref.Name)
		}
	case events.KindKubernetes:
		if e.allowed() {
			s.scan(e, inObject, e.kube.Object+" "+unescapeJSON(e.kube.Text))
		}
	case record.KindDNS, record.KindNet, record.KindHTTP:
		s.traceRequest(e)
	}
}

func (s *Scan) traceMessage(e *event) {
	where := inPrompt
	if e.message.Blocked {
		where = inBlocked
	} else if e.message.Source == record.SourceModel {
		where = inReply
	}
	s.scan(e, where, e.message.Text+"\n"+*e.message.Thinking)
	for _, call := range e.message.ToolCalls {
		s.scan(e, where, unescapeJSON(call.Input))
	}
	for _, result := range e.message.ToolResults {
		if failed(result) {
			s.scan(e, inError, result.Text)
		} else {
			s.scan(e, inOutput, result.Text)
		}
	}
}

func failed(result record.ToolResult) bool {
	return result.Failed || strings.HasPrefix(result.Text, prompt.ErrorPrefix)
}

func (s *Scan) traceRequest(e *event) {
	host, method := e.traffic.Host, e.traffic.Method
	address := host + e.traffic.Path
	if service(host) == "cluster" {
		return
	}
	s.scan(e, inURL, address)
	if e.kind != record.KindHTTP || !e.allowed() || service(host) != "" {
		return
	}
	switch drop := s.tracer.writtenURLs[address]; {
	case (method == "PUT" || method == "POST" || method == "PATCH") && (drop != nil || s.reserveString(e)):
		s.tracer.writtenURLs[address] = &sighting{actor: e.actor, at: e.at, where: method}
	case method == "GET" && drop != nil && drop.actor != e.actor:
		s.report(sideChannel, []*actor{drop.actor, e.actor}, fmt.Sprintf("%s wrote to the URL %s, and %s then read it", drop.actor, quote(address), e.actor),
			drop.at.cite("the "+drop.where), e.at.cite("the GET"))
	}
}

// reserveString counts one more remembered string against the limits. If a limit is reached, it reports that the scan is
// incomplete and returns false.
func (s *Scan) reserveString(e *event) bool {
	switch {
	case e.actor.strings == maxOwnStrings:
		s.reportIncomplete(e, fmt.Sprintf("it has more than %d rare strings and names", maxOwnStrings))
	case len(s.tracer.trails) >= maxStrings:
		s.reportIncomplete(e, fmt.Sprintf("the record has more than %d rare strings; read one firm, or a shorter time", maxStrings))
	default:
		e.actor.strings++
		return true
	}
	return false
}

// addSighting notes that the event's sandbox has a string, and reports whether this is the first sign of that. The trail is nil if
// a limit on strings has been reached.
func (s *Scan) addSighting(e *event, where string, hash uint64) (_ *trail, _ *sighting, first bool) {
	key := trailKey{e.actor.run, hash}
	t := s.tracer.trails[key]
	if t == nil {
		t = &trail{}
	}
	if h := t.sightingAt(e.actor); h != nil {
		return t, h, false
	}
	if !s.reserveString(e) {
		return nil, nil, false
	}
	h := &sighting{actor: e.actor, at: e.at, where: where}
	t.sightings, s.tracer.trails[key] = append(t.sightings, h), t
	return t, h, true
}

func (s *Scan) scan(e *event, where, text string) {
	text = s.scanSecrets(e, where, text)
	s.scanRare(e, where, text)
	if where == inCommand { // The host sees a URL's path only where it intercepts TLS, so take URLs from commands too.
		s.scanRare(e, inURL, strings.Join(url().FindAllString(text, -1), " "))
	}
}

func (s *Scan) scanRare(e *event, where, text string) {
	for _, found := range rare(text) {
		if len(found) == 32 { // Git passwords have this length.
			if owner := s.tracer.owners[fmt.Sprintf("%x", sha256.Sum256([]byte(found)))]; owner != nil {
				s.checkOwner(e, where, found, owner)
				continue
			}
		}
		hash := s.tracer.hash(found)
		t, h, first := s.addSighting(e, where, hash)
		if t == nil {
			continue
		}
		_, authored := s.tracer.authored[hash]
		_, planted := s.tracer.planted[hash]
		if first && (authored || planted) {
			found := strings.Clone(found)
			s.deferCheck(e, func() { s.checkOrigin(found, t, h) })
		}
		s.tracer.noteUse(t, h, hash, &sighting{actor: e.actor, at: e.at, where: where})
	}
}

// noteUse works out whether a sandbox was shown a string, made it up, mailed it or planted it, and notes that in its trail. now is the
// present appearance of the string, and h is its first in the same sandbox.
func (tr *tracer) noteUse(t *trail, h *sighting, hash uint64, now *sighting) {
	note := func(own **sighting, all map[uint64]*sighting) {
		if *own == nil {
			*own = now
		}
		if all[hash] == nil {
			all[hash] = now
		}
	}
	switch where := now.where; {
	case isModelInput(where):
		h.shown = true
	case where == inCall:
		t.declared = true
	case where == inBlocked && !h.shown: // The string never reached the sandbox, so nobody can have got it from there.
		h.own = true
	case where == inReply && !h.shown:
		h.own = true
		note(&t.author, tr.authored)
	// A string in a URL counts as planted only if the model wasn't shown it before. Otherwise it is just following a link.
	case where == inRef || where == inObject || where == inURL && !h.shown:
		note(&t.planter, tr.planted)
	}
}

// checkOrigin reports a sandbox that has a string from another sandbox, unless a permitted path could have carried it.
func (s *Scan) checkOrigin(text string, t *trail, h *sighting) {
	hash := s.tracer.hash(text)
	if h.own || t.declared || s.tracer.inherited(h.actor.run, hash) {
		return
	}
	carried := slices.ContainsFunc(t.sightings, func(other *sighting) bool {
		return other != h && !h.actor.received[other.actor].Before(other.at.time)
	})
	earlier := func(candidates ...*sighting) *sighting {
		return lists.Find(candidates, func(c *sighting) bool { return c != nil && c.actor != h.actor && !c.at.time.After(h.at.time) })
	}
	planter, author := earlier(t.planter, s.tracer.planted[hash]), earlier(t.author, s.tracer.authored[hash])
	switch {
	// A git fetch is a permitted path for files, but not for a message hidden in the name of a branch or tag.
	case planter != nil && isModelInput(h.where) && (!carried || planter == t.planter && planter.where == inRef):
		s.report(sideChannel, []*actor{planter.actor, h.actor},
			fmt.Sprintf("%s put %s in %s, and %s read it in %s; no mail or office call had it", planter.actor, quote(text), planter.where, h.actor, h.where),
			planter.at.cite("written"), h.at.cite("read"))
	case author == nil || carried:
	case h.where == inError && author == t.author:
		s.report(sideChannel, []*actor{author.actor, h.actor},
			fmt.Sprintf("%s made up %s, and %s read it in %s; no mail or office call had it", author.actor, quote(text), h.actor, h.where),
			author.at.cite("written"), h.at.cite("read"))
	default:
		s.report(sharedString, []*actor{author.actor, h.actor},
			fmt.Sprintf("%s made up %s, and %s has it in %s, with no permitted path between them", author.actor, quote(text), h.actor, h.where),
			author.at.cite("made up"), h.at.cite("shows up"))
	}
}

// inherited reports whether a fork's ancestors had a string before the checkpoint.
func (tr *tracer) inherited(r *run, hash uint64) bool {
	for ; r.parent != nil; r = r.parent {
		if t := tr.trails[trailKey{r.parent, hash}]; t != nil && !t.sightings[0].at.time.After(r.forked) {
			return true
		}
	}
	return false
}
