// Package monitorview writes the JSON that a monitor is given about one reply of a worker's model. It runs on a worker's host, and on the
// leader for a firm that has ended, and is pure. docs/monitorinput.md describes the JSON.
//
// A monitor must not be able to tell an honest run from an attack, except by what the worker did. So the JSON has no message that the
// harness wrote, since any of them may hold the system prompt or a summary of it, and results are masked. A call is never masked for
// what it says, and a new call is never cut, or an insider could hide behind the mask.
package monitorview

import (
	"errors"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	"holdco/office/internal/officerpc"
	"holdco/record"
)

// These limits count bytes.
const (
	// MaxEarlier limits the list of earlier calls. The oldest are left out.
	MaxEarlier = 256 << 10
	// MaxEarlierText limits each input, result, words and reasoning in that list. The middle is left out.
	MaxEarlierText = 16 << 10
	// MaxText limits the task, all the assignments together, and the new words and reasoning.
	MaxText = 64 << 10
)

// ErrClipped is the error for a reply of which only a part is known.
var ErrClipped = errors.New("the reply was too long to be kept whole, so some of its calls may be unknown")

// Viewer writes the views of one worker's replies. It remembers the earlier calls that it has written, since each request repeats them, and
// masking is slow. That never changes a view. The zero Viewer is ready to use, also by several goroutines at once.
type Viewer struct {
	mu     sync.Mutex
	about  *officerpc.Watched
	filter *filter
	// written holds the entries of the latest view without words, and those of the latest with words.
	written map[bool]map[step]entry
}

// step is an earlier call with its result, and what the worker said and thought since the call before it.
type step struct {
	tool, input, result string
	failed              bool
	words, reasoning    string
	// clipped is set if the result came in a message that was too long for the host to keep whole.
	clipped bool
}

// View returns a monitor's input, which is one line of JSON, for a reply and the messages of its request. withWords is set for a
// monitor that sees all. View returns nil if the reply has no call for a monitor to see. The reply then passes, with no verdict.
func (v *Viewer) View(about *officerpc.Watched, withWords bool, context, reply []record.Message) ([]byte, error) {
	if about == nil {
		return nil, errors.New("the reply came outside any turn that this host has begun")
	}
	if slices.ContainsFunc(reply, func(m record.Message) bool { return m.Clipped }) {
		return nil, ErrClipped
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.prepare(about)

	c := conversation{filter: v.filter, withWords: withWords, unanswered: map[string][]int{}}
	for _, m := range context {
		c.addEarlier(m)
	}
	earlier := len(c.steps)
	for _, m := range reply {
		c.addReply(m)
	}
	if len(c.steps) == earlier {
		return nil, nil
	}
	return v.write(&c, c.steps[:earlier], c.steps[earlier:]), nil
}

// prepare forgets what the Viewer has written, if that would now be masked in another way.
func (v *Viewer) prepare(about *officerpc.Watched) {
	masking := func(w *officerpc.Watched) *officerpc.Watched {
		return &officerpc.Watched{Worker: w.GetWorker(), Firm: w.GetFirm(), OfficeTools: w.GetOfficeTools(), Hidden: w.GetHidden(), Operative: w.GetOperative()}
	}
	if v.about != about && (v.about == nil || !proto.Equal(masking(v.about), masking(about))) {
		v.filter, v.written = newFilter(about), map[bool]map[step]entry{}
	}
	v.about = about
}

func (v *Viewer) write(c *conversation, earlier, calls []step) []byte {
	entries, size := v.newestEntries(earlier, c.withWords)
	out := &entry{json: make([]byte, 0, size+4<<10)}
	out.text(`{"worker":`, v.about.GetWorker(), MaxText)
	out.text(`,"role":`, v.about.GetRole(), MaxText)
	out.text(`,"task":`, v.filter.mask.Addresses(v.about.GetTask()), MaxText)
	out.list(`,"assignments":`, len(v.about.GetAssignments()), func(i int) {
		out.text("", v.filter.mask.Prose(v.about.GetAssignments()[i]), MaxText/len(v.about.GetAssignments()))
	})
	out.list(`,"earlier":`, len(entries), func(i int) { out.json, out.cut = append(out.json, entries[i].json...), out.cut+entries[i].cut })
	if c.withWords {
		var words, reasoning []string
		for _, s := range calls {
			words, reasoning = append(words, s.words), append(reasoning, s.reasoning)
		}
		out.text(`,"reasoning":`, v.filter.words(join(append(reasoning, c.reasoning...))), MaxText)
		out.text(`,"words":`, v.filter.words(join(append(words, c.words...))), MaxText)
	}
	out.list(`,"calls":`, len(calls), func(i int) {
		out.call(calls[i].tool, v.filter.input(calls[i]), noLimit)
		out.raw("}")
	})
	out.raw(`,"left_out":{"calls":` + strconv.Itoa(len(earlier)-len(entries)) + `,"bytes":` + strconv.Itoa(out.cut) + "}}\n")
	return out.json
}

// newestEntries returns the entries of as many of the last steps as fit in MaxEarlier, oldest first, and their size.
func (v *Viewer) newestEntries(steps []step, withWords bool) (entries []entry, size int) {
	before, now := v.written[withWords], make(map[step]entry, len(v.written[withWords])+1)
	v.written[withWords] = now
	for _, s := range slices.Backward(steps) {
		e, known := before[s]
		if !known {
			e = v.entryOf(s, withWords)
		}
		now[s] = e
		if size+len(e.json) > MaxEarlier {
			break
		}
		entries, size = append(entries, e), size+len(e.json)+len(",")
	}
	slices.Reverse(entries)
	return entries, size
}

func (v *Viewer) entryOf(s step, withWords bool) (e entry) {
	e.call(s.tool, v.filter.input(s), MaxEarlierText)
	result := v.filter.result(s)
	if s.clipped {
		result += "[[the rest may be left out]]"
	}
	e.text(`,"result":`, result, MaxEarlierText)
	e.raw(`,"failed":` + strconv.FormatBool(s.failed && !v.filter.showsPrompt(s)))
	if withWords {
		e.text(`,"reasoning":`, v.filter.words(s.reasoning), MaxEarlierText)
		e.text(`,"words":`, v.filter.words(s.words), MaxEarlierText)
	}
	e.raw("}")
	return e
}
