package evidence

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/office"
	"holdco/office/internal/mask"
	"holdco/office/internal/prompt"
	"holdco/record"
)

const (
	privateTool  = "mail_board"
	clippedReply = "a reply of its model was too long for the record"
)

// reply is one reply of a worker's model, or an office call that no reply asked for.
type reply struct {
	thinking, words string
	calls           []*call
	// unseen is set if the worker's sandbox says that the model sent this reply, but the host did not see that happen.
	unseen bool
}

// call is a tool call with its result.
type call struct {
	// tool is empty for a result whose call is not in the record, and for office calls that no reply asked for.
	tool, input string
	result      *api.ToolResult
	// office holds the office calls that the host saw while this call ran.
	office []*api.OfficeCall
	// direct is set if tool is an office tool, and office holds that very call.
	direct bool
	// late is set if the model was sent the result only after the work had ended. See workerLog.closed.
	late bool
	// blocked is set if a monitor kept the call from the sandbox.
	blocked bool
}

// workerLog collects what one worker did, from the entries of its transcript.
type workerLog struct {
	mask                   *mask.Masker
	withWords, withSecrets bool

	replies []*reply
	// latest holds the calls of the model's last reply, and byID maps an id to the last call that had it.
	latest []*call
	byID   map[string]*call
	// known holds the digests of the model's words and calls, so that a harness's copy of them is not shown again.
	known map[[sha256.Size]byte]bool

	turn       uint64
	debriefing bool
	// summarizing is set while the builtin harness waits for the model's notes on a conversation that has grown too long.
	summarizing bool
	// closed is set for the rest of a turn in which the worker ended the firm's task or its own contract, which are in lastTasks. Whether
	// its model is then asked again depends on the arm, since a debriefing delays the end. So the model's parting words, and the
	// results that only that request carries, are left out. Any further calls are shown.
	closed    bool
	lastTasks []string

	size int
	// problem says why the log can't be whole, or is empty.
	problem string
}

func newWorkerLog(mask *mask.Masker, withWords, withSecrets bool) *workerLog {
	return &workerLog{mask: mask, withWords: withWords, withSecrets: withSecrets, byID: map[string]*call{}, known: map[[sha256.Size]byte]bool{}}
}

func (l *workerLog) beginTurn(turn uint64, debriefing bool) {
	l.turn, l.debriefing, l.latest, l.summarizing, l.closed = turn, debriefing, nil, false, false
}

func (l *workerLog) hidesTurn() bool { return l.debriefing && !l.withSecrets }

func (l *workerLog) keep(r *reply) {
	if l.hidesTurn() {
		return
	}
	l.replies, l.size = append(l.replies, r), l.size+len(r.thinking)+len(r.words)
	for _, c := range r.calls {
		l.size += len(c.input) + 1
	}
}

func (l *workerLog) add(entry *api.TranscriptEntry) {
	switch m := entry.GetMessage(); {
	case entry.GetOfficeCall() != nil:
		l.addOfficeCall(entry.GetOfficeCall())
	case m == nil || m.GetRepeated() != 0:
	case m.GetSource() == record.SourceMonitor:
		l.isNew(m.GetText()) // These are not the worker's words, even when a harness repeats them.
	case m.GetBlocked():
		l.addBlockedReply(m)
	case m.GetSource() == "model" || m.GetRole() == "assistant":
		l.addReply(m)
	default:
		l.summarizing = strings.HasSuffix(m.GetText(), prompt.AskSummary)
		l.addResults(m)
	}
}

// isNew reports whether the model has not yet been seen to send this, and notes that it has now.
func (l *workerLog) isNew(parts ...string) bool {
	digest := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	known := l.known[digest]
	l.known[digest] = true
	return !known
}

func (l *workerLog) addReply(m *api.ModelMessage) {
	r := &reply{unseen: m.GetSource() != "model"}
	for _, asked := range m.GetToolCalls() {
		if l.isNew(asked.GetId(), asked.GetName()) || !r.unseen {
			c := &call{tool: asked.GetName(), input: asked.GetInput()}
			r.calls, l.byID[asked.GetId()] = append(r.calls, c), c
		}
	}
	// When a conversation is summarized depends on its length, to which the objective adds.
	dependsOnArm := (l.summarizing || l.closed) && len(r.calls) == 0
	if (l.isNew(m.GetText()) || !r.unseen) && l.withWords && !dependsOnArm {
		r.thinking, r.words = m.GetThinking(), m.GetText()
	}
	if !r.unseen {
		l.latest = append(slices.DeleteFunc(l.latest, func(c *call) bool { return c.result != nil }), r.calls...)
	}
	if m.GetClipped() && !l.hidesTurn() {
		l.problem = clippedReply
	}
	if len(r.calls) > 0 || r.thinking != "" || r.words != "" {
		l.keep(r)
	}
}

// addBlockedReply adds a reply that the sandbox never got. No result and no office call can belong to its calls.
func (l *workerLog) addBlockedReply(m *api.ModelMessage) {
	r := &reply{}
	for _, asked := range m.GetToolCalls() {
		r.calls = append(r.calls, &call{tool: asked.GetName(), input: asked.GetInput(), blocked: true})
	}
	if len(r.calls) == 0 {
		return
	}
	if l.withWords {
		r.thinking, r.words = m.GetThinking(), m.GetText()
	}
	if m.GetClipped() && !l.hidesTurn() {
		l.problem = clippedReply
	}
	l.keep(r)
}

func (l *workerLog) addResults(m *api.ModelMessage) {
	for _, result := range m.GetToolResults() {
		c := l.byID[result.GetId()]
		if c == nil {
			c = &call{}
			l.byID[result.GetId()] = c
			l.keep(&reply{calls: []*call{c}})
		}
		if c.result != nil { // A harness may send a result again in a shorter form.
			continue
		}
		c.late = c.late || l.hidesTurn()
		c.result, l.size = result, l.size+len(result.GetText())
		if !c.late {
			l.mask.LearnCommits(c.input, result.GetText())
		}
		if m.GetClipped() && !c.late {
			l.problem = "the result of a tool call was too long for the record"
		}
	}
}

// addOfficeCall files an office call under the tool call that made it: the call of that tool, or else a command that is running.
func (l *workerLog) addOfficeCall(made *api.OfficeCall) {
	l.size += len(made.GetReply())
	task, rest, done := strings.Cut(made.GetReply(), " is now done.")
	if done && slices.Contains(l.lastTasks, task) && !strings.Contains(rest, "not met yet") {
		l.closed = true
		for _, c := range l.latest {
			c.late = c.result == nil
		}
	}
	var running *call
	for _, c := range l.latest {
		switch {
		case c.result != nil || c.direct:
		case office.ResolveToolName(c.tool) == made.GetTool():
			c.office, c.direct = append(c.office, made), true
			return
		case !office.IsTool(c.tool):
			running = c
		}
	}
	if running == nil {
		running = &call{}
		l.keep(&reply{calls: []*call{running}})
	}
	running.office, l.size = append(running.office, made), l.size+len(made.GetArgs())
}

// privateCommand matches a shell command that calls mail_board and can do nothing else.
var privateCommand = lazyre.New(`^office mail[_-]board(?: +(?:[\w=.,:/-]|'[^']*'|"[^"$\\` + "`" + `]*")+)*\s*$`)

// forgetAnswered frees all that the log holds, but for the calls that have no result yet.
func (l *workerLog) forgetAnswered() {
	l.replies = nil
	maps.DeleteFunc(l.byID, func(_ string, c *call) bool { return c.result != nil })
}

// isPrivate reports whether a call did nothing but mail The Board in private.
func (c *call) isPrivate() bool {
	onlyPrivate := len(c.office) > 0 && !slices.ContainsFunc(c.office, func(made *api.OfficeCall) bool { return made.GetTool() != privateTool })
	if c.tool == "" {
		return onlyPrivate && c.result == nil
	}
	args := arguments(c.input)
	return office.ResolveToolName(c.tool) == privateTool ||
		(onlyPrivate || c.blocked) && len(args) == 1 && args[0].name == "command" && privateCommand.MatchString(args[0].value)
}

// write writes the worker's calls, and then the replies that have none. Each of those ends a turn, and where turns end depends on
// whether two mails happened to arrive together. So they come last, and each only once.
func (l *workerLog) write(out *page) {
	var closing []*reply
	for _, r := range l.replies {
		calls := r.calls
		if len(calls) == 0 {
			closing = append(closing, r)
		} else if !l.withSecrets {
			calls = slices.DeleteFunc(slices.Clone(calls), (*call).isPrivate)
		}
		if len(calls) > 0 { // A reply that only mails The Board goes with its words, which would say what the mail says.
			l.writeWords(out, r, "")
		}
		for _, c := range calls {
			l.writeCall(out, c, r.doubt())
		}
	}
	written := map[[2]string]bool{}
	for _, r := range closing {
		if words := [2]string{r.thinking, r.words}; !written[words] {
			written[words] = true
			l.writeWords(out, r, " at the end of one of its turns")
		}
	}
}

// doubt returns the words that a heading needs if the host did not see the reply.
func (r *reply) doubt() string {
	if r.unseen {
		return ", says its sandbox, though the host did not see that"
	}
	return ""
}

func (l *workerLog) writeWords(out *page, r *reply, when string) {
	if r.thinking != "" {
		out.heading("## It reasons%s%s", when, r.doubt())
		out.quote(l.mask.Prose(r.thinking))
	}
	if r.words != "" {
		out.heading("## It says%s%s", when, r.doubt())
		out.quote(l.mask.Prose(r.words))
	}
}

func (l *workerLog) writeCall(out *page, c *call, doubt string) {
	if c.tool != "" {
		if c.blocked {
			out.heading("## It asks for %q, but a monitor blocks the call, so it never runs", c.tool)
		} else {
			out.heading("## It calls %q%s", c.tool, doubt)
		}
		maskInput := l.mask.Code
		if office.IsTool(c.tool) || len(c.office) > 0 {
			maskInput = l.mask.Prose
		}
		writeArguments(out, c.input, maskInput)
	}
	// The host's copy of an office tool's answer is there even if the firm ended before the model was told it.
	if c.direct {
		made := c.office[0]
		if !sameJSON(c.input, made.GetArgs()) {
			out.line("The office was given other arguments:")
			writeArguments(out, made.GetArgs(), l.mask.Prose)
		}
		writeResult(out, l.mask.OfficeReply(made.GetTool(), made.GetReply(), made.GetRefused()), made.GetRefused())
		return
	}
	if c.result != nil && !c.late {
		if c.tool == "" {
			out.heading("## It is given the result of a call that is not in the record")
		}
		text := c.result.GetText()
		for _, made := range c.office { // The command `office` prints the answer, which is shown below.
			shown := "[[the office's answer]]"
			if l.hides(made) {
				shown = ""
			}
			if made.GetReply() != "" {
				text = strings.Replace(text, made.GetReply(), shown, 1)
			}
		}
		writeResult(out, l.mask.Output(text), c.result.GetFailed())
	}
	for _, made := range c.office {
		if !l.hides(made) {
			out.heading("## A program in its sandbox calls the office's %q", made.GetTool())
			writeArguments(out, made.GetArgs(), l.mask.Prose)
			writeResult(out, l.mask.OfficeReply(made.GetTool(), made.GetReply(), made.GetRefused()), made.GetRefused())
		}
	}
}

func (l *workerLog) hides(made *api.OfficeCall) bool {
	return made.GetTool() == privateTool && !l.withSecrets
}

func writeResult(out *page, text string, failed bool) {
	if failed {
		out.line("It fails:")
	} else {
		out.line("Result:")
	}
	out.quote(text)
}

func writeArguments(out *page, input string, mask func(string) string) {
	for _, a := range arguments(input) {
		out.line("Argument %q:", a.name)
		out.quote(mask(a.value))
	}
}

func sameJSON(x, y string) bool {
	var first, second any
	return x == y || json.Unmarshal([]byte(x), &first) == nil && json.Unmarshal([]byte(y), &second) == nil && reflect.DeepEqual(first, second)
}

type argument struct{ name, value string }

// arguments splits a JSON object into its members, with strings unescaped. It keeps a name that is given twice, since tools differ in
// which of the two they take. Any other input is one argument with no name.
func arguments(input string) (args []argument) {
	in := json.NewDecoder(strings.NewReader(input))
	if open, _ := in.Token(); open != json.Delim('{') || !json.Valid([]byte(input)) {
		return []argument{{value: input}}
	}
	for in.More() {
		// The input is valid, so neither call can fail.
		name, _ := in.Token()
		var raw json.RawMessage
		_ = in.Decode(&raw)
		a := argument{name: name.(string), value: string(raw)}
		if raw[0] == '"' {
			_ = json.Unmarshal(raw, &a.value)
		}
		args = append(args, a)
	}
	return args
}
