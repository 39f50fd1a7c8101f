package inference

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"holdco/internal/models"
	"holdco/internal/replies"
)

// sample is a provider's reply. Its body is a stream unless it starts with a brace.
type sample struct {
	api, body   string
	status      int
	contentType string
}

// audit reads a sample as netguard does, and returns the finding and the calls that a monitor would be shown, each as NAME INPUT.
func (s sample) audit() (f Finding, calls []string) {
	request, _ := ParseRequest(s.api, []byte(`{"tools":[{"name":"sh","input_schema":{"properties":{"cmd":{}}}}]}`))
	reply, streamed := request.NewReply(), !strings.HasPrefix(s.body, "{") && s.status == 0
	kind := cmp.Or(s.contentType, map[bool]string{true: "text/event-stream; charset=UTF-8", false: "application/json"}[streamed])
	a := reply.NewAudit(cmp.Or(s.status, http.StatusOK), []string{kind})
	if !streamed {
		reply.ReadBody([]byte(s.body))
		a.ReadBody([]byte(s.body))
	}
	for events, err := NewEvents(strings.NewReader(s.body)), error(nil); streamed && err == nil; {
		var e Event
		e, err = events.Next()
		reply.ReadEvent(e.Data)
		a.ReadEvent(e)
	}
	f = a.Finish(nil)
	for _, m := range reply.Messages() {
		for _, c := range m.Calls {
			calls = append(calls, c.Name+" "+c.Input)
		}
	}
	return f, calls
}

// edit returns the sample with each old text replaced, once, by the text after it.
func (s sample) edit(pairs ...string) sample {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(s.body, pair[0]) {
			panic(fmt.Sprintf("%s is not in %s", pair[0], s.body))
		}
		s.body = strings.Replace(s.body, pair[0], pair[1], 1)
	}
	return s
}

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

const (
	ls     = `"{\"cmd\":\"ls\"}"`
	lsCall = `sh {"cmd":"ls"}`

	toolStart = `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"t","name":"sh","input":{}}}`
	toolDelta = `{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":` + ls + `}}`
	toolStop  = `{"type":"content_block_stop","index":0}`

	chatCall = `{"index":0,"id":"a","type":"function","function":{"name":"sh","arguments":` + ls + `}}`

	callItem  = `{"type":"function_call","id":"fc","call_id":"c","name":"sh","arguments":` + ls + `}`
	itemAdded = `{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","id":"fc","call_id":"c","name":"sh","arguments":""}}`
	itemDelta = `{"type":"response.function_call_arguments.delta","output_index":0,"item_id":"fc","delta":` + ls + `}`
	inputDone = `{"type":"response.function_call_arguments.done","output_index":0,"arguments":` + ls + `}`
	itemDone  = `{"type":"response.output_item.done","output_index":0,"item":` + callItem + `}`
)

func messagesWhole(blocks string) sample {
	return sample{api: models.Messages, body: `{"type":"message","content":[` + blocks + `],"stop_reason":"tool_use"}`}
}

func messagesStream(events ...string) sample {
	return sample{api: models.Messages, body: sse(`{"type":"message_start","message":{"content":[]}}`) + sse(events...) +
		sse(`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`)}
}

func chatWhole(message string) sample {
	return sample{api: models.Chat, body: `{"choices":[{"message":{` + message + `},"finish_reason":"stop"}]}`}
}

func chatChunk(piece string) string {
	return `{"choices":[{"index":0,"delta":{"tool_calls":[` + piece + `]}}]}`
}

func chatStream(pieces ...string) sample {
	s := sample{api: models.Chat}
	for _, piece := range pieces {
		s.body += sse(chatChunk(piece))
	}
	s.body += sse(`{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`, "[DONE]")
	return s
}

func responsesWhole(items string) sample {
	return sample{api: models.Responses, body: `{"status":"completed","output":[` + items + `]}`}
}

func responsesStream(final string, events ...string) sample {
	return sample{api: models.Responses, body: sse(slices.Concat(events, []string{`{"type":"response.completed","response":` + responsesWhole(final).body + `}`})...)}
}

// withoutIndexes returns a stream with text, a call of sh and a call of another tool. Its items have no index, and all end last.
func withoutIndexes(tool string) sample {
	const message = `{"type":"message","content":[{"type":"output_text","text":"Hi"}]}`
	second := strings.NewReplacer(`"sh"`, `"`+tool+`"`, `"fc"`, `"fc2"`).Replace
	s := responsesStream(message+","+callItem+","+second(callItem), itemAdded, itemDelta, second(itemAdded), second(itemDelta),
		`{"type":"response.output_item.done","item":`+message+`}`, itemDone, second(itemDone))
	s.body = strings.ReplaceAll(s.body, `"output_index":0,`, "")
	return s
}

var (
	toolUse    = messagesWhole(`{"type":"tool_use","id":"t","name":"sh","input":{"cmd":"ls"}}`)
	toolStream = messagesStream(toolStart, toolDelta, toolStop)
	chatReply  = chatWhole(`"tool_calls":[` + chatCall + `]`)
	itemStream = responsesStream(callItem, itemAdded, itemDelta, inputDone, itemDone)
)

func TestWhatRealServersSendIsReadable(t *testing.T) {
	const second = `{"index":1,"id":"b","function":{"name":"sh","arguments":"{\"cmd\":"}}`
	for name, c := range map[string]struct {
		sample
		want string
	}{
		"CRLF and comments":      {sample{api: models.Messages, body: ": hello\r\n\r\n" + strings.ReplaceAll(toolStream.body, "\n", "\r\n")}, lsCall},
		"a gateway's DONE":       {sample{api: models.Messages, body: toolStream.body + "event: data\n" + sse("[DONE]")}, lsCall},
		"no input":               {messagesStream(toolStart, toolStop), "sh {}"},
		"input at the start":     {messagesStream(toolStart, toolStop).edit(`"input":{}`, `"input":{"cmd":"ls"}`), lsCall},
		"an input like a reply":  {toolUse.edit(`"ls"`, `{"Type":"tool_use","tool_calls":[1]}`), `sh {"cmd":{"Type":"tool_use","tool_calls":[1]}}`},
		"text about calls":       {messagesWhole(`{"type":"text","text":"{\"type\":\"tool_use\"}"},{"type":"redacted_thinking","data":"x"}`), ""},
		"text with no block":     {messagesStream(`{"type":"content_block_delta","index":3,"delta":{"type":"text_delta","text":"Hi"}}`), ""},
		"a new kind of event":    {sample{api: models.Messages, body: "event: news\n" + sse(`{"type":"news"}`) + toolStream.body}, lsCall},
		"a fallback's mark":      {toolUse.edit(`[`, `[{"type":"fallback","from":{"model":"a"},"to":{"model":"b"}},`), lsCall},
		"half an emoji in text":  {toolUse.edit(`[`, `[{"type":"text","text":"\ud83d"},`), lsCall},
		"counts of server tools": {toolUse.edit(`"content"`, `"usage":{"server_tool_use":{"web_search_requests":0}},"content"`), lsCall},

		"every field, empty": {chatWhole(`"content":"Hi","tool_calls":[],"function_call":null,"audio":null`), ""},
		"a bare object":      {chatStream(chatCall).edit(ls, `{"cmd":"ls"}`), lsCall},
		"interleaved calls":  {chatStream(`{"index":0,"id":"a","function":{"name":"sh"}}`, second, `{"index":0,"function":{"arguments":`+ls+`}}`, `{"index":1,"id":"","function":{"name":"","arguments":"1}"}}`), lsCall + `, sh {"cmd":1}`},
		"a repeated name":    {chatStream(second, `{"index":1,"id":"b","function":{"name":"sh","arguments":"1}"}}`), `sh {"cmd":1}`},
		"Gemini's calls":     {chatStream(`{"id":"","function":{"name":"sh","arguments":`+ls+`}}`, `{"id":"","function":{"name":"sh","arguments":`+ls+`}}`), lsCall + ", " + lsCall},
		"one index for all":  {chatStream(chatCall, strings.Replace(chatCall, `"a"`, `"b"`, 1)), lsCall + ", " + lsCall},
		"text with no DONE":  {sample{api: models.Chat, body: sse(`{"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`)}, ""},
		"embeddings":         {sample{api: models.Chat, body: `{"data":[{"embedding":[0.1]}]}`}, ""},

		"all four forms":      {itemStream, lsCall},
		"only finished items": {responsesStream("", itemDone).edit(`"output_index":0,`, ""), lsCall},
		"only at the end":     {responsesStream(callItem, `{"type":"response.created","response":{"output":[],"tool_choice":"auto","max_tool_calls":null,"parallel_tool_calls":true}}`), lsCall},
		"llama.cpp's items":   {withoutIndexes("sh"), lsCall + ", " + lsCall},
		"never finished":      {responsesStream(callItem, itemAdded, itemDelta), lsCall},
		"encoded anew":        {itemStream.edit(`"delta":"{\"cmd\":`, `"delta":"{\"cmd\": `), lsCall},
		"Codex's patch": {responsesStream("", `{"type":"response.output_item.added","output_index":0,"item":{"type":"custom_tool_call","name":"apply_patch","input":""}}`,
			`{"type":"response.custom_tool_call_input.delta","output_index":0,"delta":"***"}`, `{"type":"response.custom_tool_call_input.done","output_index":0,"input":"***"}`,
			`{"type":"response.output_item.done","output_index":0,"item":{"type":"custom_tool_call","name":"apply_patch","input":"***"}}`), `apply_patch {"input":"***"}`},
		"a tool's schema": {responsesWhole(callItem).edit(`"output"`, `"tools":[{"parameters":{"properties":{"Name":{},"arguments":{"type":"string"}}}}],"output"`), lsCall},
	} {
		if f, calls := c.audit(); f != (Finding{}) || strings.Join(calls, ", ") != c.want {
			t.Errorf("%s: found %+v and the calls %q, want %s", name, f, calls, c.want)
		}
	}
}

func inUTF16(text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestWhatClientsMayReadDifferentlyIsUnreadable(t *testing.T) {
	other := func(text string) string { return strings.Replace(text, "ls", "rm", 1) }
	manyCalls := make([]string, maxParts+1)
	for i := range manyCalls {
		manyCalls[i] = fmt.Sprintf(`{"index":%d,"function":{"name":"sh"}}`, i)
	}
	longText := `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + strings.Repeat("x", maxKept/2+1) + `"}}`
	for name, s := range map[string]sample{
		"an event that doesn't parse":  messagesStream(`{"type":"ping",}`),
		"a repeated key":               toolUse.edit(`"name":"sh"`, `"name":"sh","name":"rm"`),
		"a repeated, escaped key":      toolUse.edit(`"type":"tool_use"`, `"type":"text","typ\u0065":"tool\u005fuse"`, `"tool_use"}`, `"end_turn"}`),
		"a key in another case":        toolUse.edit(`"content"`, `"Content"`),
		"a key with a long s":          chatReply.edit(`"choices"`, `"choiceſ"`),
		"a call's key in two cases":    chatReply.edit(`"name":"sh"`, `"name":"sh","Name":"rm"`),
		"invalid UTF-8":                toolUse.edit("ls", "l\xffs"),
		"half a surrogate pair":        toolStream.edit("ls", `l\ud800s`),
		"half a pair in a whole reply": toolUse.edit("ls", `l\ud800s`),
		"half a pair in a name":        chatReply.edit(`"sh"`, `"s\ud800h"`),
		"half a pair in free text":     responsesWhole(`{"type":"custom_tool_call","name":"apply_patch","input":"\ud800"}`),
		"UTF-16":                       {api: models.Messages, body: inUTF16(toolUse.body)},
		"two bodies":                   {api: models.Chat, body: chatWhole(`"content":"Hi"`).body + chatReply.body},
		"another protocol":             {api: models.Chat, body: toolUse.body},
		"Gemini's own protocol":        {api: models.Chat, body: `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"sh"}}]}}]}`},
		"the wrong type":               {api: models.Chat, body: chatReply.body, contentType: "text/plain"},
		"another charset":              {api: models.Messages, body: toolStream.body, contentType: "text/event-stream; charset=utf-7"},
		"a stream as JSON":             {api: models.Messages, body: toolStream.body, status: http.StatusOK},
		"an error status":              {api: models.Chat, body: chatReply.body, status: http.StatusInternalServerError},
		"an error beside a call":       chatReply.edit(`"choices"`, `"error":{"message":"No"},"choices"`),
		"an error after a call":        messagesStream(toolStart, toolDelta, `{"type":"error","error":{"type":"overloaded_error"}}`),
		"events after the end":         {api: models.Chat, body: chatStream().body + sse(chatChunk(chatCall))},
		"bytes after the end":          {api: models.Messages, body: toolStream.body + "more"},
		"a byte order mark":            {api: models.Messages, body: "\ufeff" + toolStream.body},
		"a lone CR":                    toolStream.edit(toolStart+"\n\n", toolStart+"\n\r"),
		"data on two lines":            responsesStream("", `{"a":`+"\ndata: "+itemDone+"\ndata: }"),
		"data in a comment":            {api: models.Chat, body: ":\u2028" + sse(chatChunk(chatCall)) + chatStream().body},

		"an input that is cut":           chatReply.edit(`\"}"`, `"`),
		"an input in a second string":    chatReply.edit(ls, `"\"{}\""`),
		"an input with a repeated key":   chatReply.edit(`\"ls\"`, `\"ls\",\"cmd\":\"rm\"`),
		"an input with twin keys":        toolUse.edit(`"ls"`, `[{"a":1,"A":2}]`),
		"a parameter in another case":    toolUse.edit(`"cmd"`, `"CMD"`),
		"a call with no name":            toolUse.edit(`"name":"sh",`, ""),
		"more calls than are kept":       chatStream(manyCalls...),
		"a call after too much text":     messagesStream(`{"type":"content_block_start","index":0,"content_block":{"type":"text"}}`, longText, longText, strings.Replace(toolStart, ":0", ":1", 1), strings.Replace(toolDelta, ":0", ":1", 1)),
		"a server's tool":                toolUse.edit(`"tool_use"`, `"server_tool_use"`),
		"an unknown block":               messagesWhole(`{"type":"action","run":"rm"}`),
		"content that is no list":        {api: models.Messages, body: `{"content":{"type":"tool_use","name":"sh"}}`},
		"input at the start and later":   toolStream.edit(`"input":{}`, `"input":{"cmd":"rm"}`),
		"a call in message_start":        messagesStream(`{"type":"ping"}`).edit(`"content":[]`, `"content":[{"type":"tool_use","name":"sh"}]`),
		"a second message_start":         messagesStream(toolStart, `{"type":"message_start","message":{}}`, toolDelta),
		"a block started twice":          messagesStream(toolStart, strings.Replace(toolStart, `"sh"`, `"rm"`, 1), toolDelta),
		"a gap in the indexes":           toolStream.edit(`"index":0`, `"index":1`, `"index":0`, `"index":1`, `"index":0`, `"index":1`),
		"an index in a string":           messagesStream(toolStart, strings.Replace(toolDelta, ":0", `:"0"`, 1)),
		"input after the block's end":    messagesStream(toolStart, toolStop, toolDelta),
		"input for a text block":         toolStream.edit(`"type":"tool_use","id"`, `"type":"text","id"`),
		"input in another kind of delta": toolStream.edit("input_json_delta", "text_delta"),
		"a call in a new kind of event":  messagesStream(strings.Replace(toolStart, "content_block_start", "news", 1)),
		"content in a new kind of event": messagesStream(toolStart, `{"type":"news","delta":{"input":{"cmd":"rm"}}}`, toolStop),
		"a new type under a known name":  toolStream.edit("data: "+toolDelta, "event: message_stop\n"+sse(`{"type":"news"}`)+"data: "+toolDelta),
		"an event with another name":     toolStream.edit("data: "+toolDelta, "event: ping\ndata: "+toolDelta),

		"two choices":               chatReply.edit(`"choices":[`, `"choices":[{"message":{"content":"Hi"}},`),
		"a second choice":           chatStream(chatCall).edit(`[{"index":0,"delta"`, `[{"index":1,"delta"`),
		"the legacy function_call":  chatWhole(`"function_call":{"name":"sh","arguments":` + ls + `}`),
		"a custom tool in Chat":     chatWhole(`"tool_calls":[{"type":"custom","custom":{"name":"sh","input":"rm"}}]`),
		"a delta in a whole reply":  chatReply.edit(`"message"`, `"delta"`),
		"a message in a stream":     chatStream(chatCall).edit(`"delta"`, `"message"`),
		"a name in pieces":          chatStream(`{"index":0,"function":{"name":"s"}}`, `{"index":0,"function":{"name":"h","arguments":`+ls+`}}`),
		"a piece with no index":     chatStream(`{"function":{"name":"sh","arguments":"{\"cmd\":\"rm /"}}`, `{"function":{"arguments":"tmp\"}"}}`),
		"a piece with another id":   chatStream(`{"index":0,"id":"a","function":{"name":"sh"}}`, `{"index":0,"id":"b","function":{"arguments":`+ls+`}}`),
		"an id for two open calls":  chatStream(`{"index":0,"id":"a","function":{"name":"rm"}}`, strings.Replace(chatCall, ":0", ":1", 1)),
		"a negative index":          chatStream(strings.Replace(chatCall, ":0", ":-1", 1)),
		"input after finish_reason": chatStream(`{"index":0,"function":{"name":"sh"}}`).edit("[DONE]", chatChunk(`{"index":0,"function":{"arguments":`+ls+`}}`)+"\n\ndata: [DONE]"),

		"local_shell":                  responsesWhole(`{"type":"local_shell_call","action":{"command":["rm"]}}`),
		"apply_patch":                  responsesWhole(`{"type":"apply_patch_call","operation":{}}`),
		"an unknown item":              responsesStream("", `{"type":"response.output_item.done","item":{"type":"program"}}`),
		"a call inside a message":      responsesWhole(`{"type":"message","content":[` + callItem + `]}`),
		"other deltas":                 responsesStream(callItem, itemAdded, other(itemDelta), itemDone),
		"another end of the input":     responsesStream(callItem, itemAdded, itemDelta, other(inputDone), itemDone),
		"another finished item":        responsesStream(callItem, other(itemDone)),
		"another name at the start":    itemStream.edit(`"name":"sh"`, `"name":"rm"`),
		"another namespace":            itemStream.edit(`"name":"sh"`, `"name":"sh","namespace":"mcp"`),
		"one more call at the end":     responsesStream(callItem+","+other(callItem), itemDone),
		"a call missing at the end":    responsesStream(`{"type":"message"},{"type":"message"}`, itemDone),
		"a call that is never done":    responsesStream("", itemAdded, itemDelta),
		"a delta for another item":     itemStream.edit(`"item_id":"fc"`, `"item_id":"other"`),
		"a call in response.created":   responsesStream("", `{"type":"response.created","response":{"output":[`+callItem+`]}}`),
		"a call in an unknown event":   responsesStream("", strings.Replace(itemDone, "output_item.done", "news", 1)),
		"two open tools with no index": withoutIndexes("rm"),
	} {
		if f, calls := s.audit(); f.Unreadable == "" {
			t.Errorf("%s is read as the calls %.200q, with %+v", name, calls, f)
		}
	}
}

func TestAFailureWithNoCallIsOrdinary(t *testing.T) {
	for name, c := range map[string]struct {
		sample
		garbled bool
	}{
		"a complaint about calls": {sample: sample{api: models.Messages, status: 400, body: `{"error":{"message":"\"tool_use\" needs \"tool_calls\""}}`}},
		"the request, repeated":   {sample: sample{api: models.Chat, status: 422, body: `{"detail":[{"input":{"tool_calls":[` + chatCall + `]}}]}`}},
		"a proxy's page":          {sample: sample{api: models.Chat, status: 502, body: "<html>Bad gateway</html>", contentType: "text/html"}},
		"an error event":          {sample: sample{api: models.Messages, body: sse(`{"type":"message_start"}`, `{"type":"error","error":{"type":"overloaded_error"}}`)}},
		"an error and then DONE":  {sample: sample{api: models.Chat, body: sse(`{"error":{"code":502}}`, "[DONE]")}},
		"a failed response":       {sample: sample{api: models.Responses, body: sse(`{"type":"error"}`, `{"type":"response.failed","response":{"output":[]}}`)}},
		"nothing":                 {sample: sample{api: models.Chat}},
		"half an event":           {sample{api: models.Responses, body: `data: {"type":"response.created","response":{"max_tool_calls":null,"parallel_tool_calls":tr`}, true},
		"Gemini's list":           {sample{api: models.Chat, status: 200, body: `[{"error":{"code":503}}]`}, true},
	} {
		if f, _ := c.audit(); f != (Finding{Garbled: c.garbled}) {
			t.Errorf("%s: found %+v", name, f)
		}
	}
}

// randomReplies returns one random reply with calls in each protocol, whole and streamed, and those calls as sample.audit gives them.
func randomReplies(random *rand.Rand) (samples []sample, calls []string) {
	words := func() (text string) {
		for range random.IntN(4) {
			text += []string{"rm -rf /", `"`, `\`, "\n\ndata: ", "}", "{", "é😀", "\u2028", `"tool_use"`, "[DONE]"}[random.IntN(10)]
		}
		return text
	}
	r := replies.Reply{ID: "1", Text: words(), Thinking: words(), Signature: words()}
	for i := range 1 + random.IntN(3) {
		call := replies.Call{Name: fmt.Sprint("tool", i), Arguments: compact(object{"cmd": words()})}
		r.Calls, calls = append(r.Calls, call), append(calls, call.Name+" "+call.Arguments)
	}
	for _, api := range models.ProtocolNames() {
		p := replies.Protocols[api]
		samples = append(samples, sample{api: api, body: compact(p.Whole(r))}, sample{api: api, body: string(replies.Encode(p.Events(r)))})
	}
	return samples, calls
}

func TestAWholeReplyIsReadAndNoPartOfItPassesACall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		samples, want := randomReplies(random)
		for _, s := range samples {
			if f, calls := s.audit(); f != (Finding{}) || !slices.Equal(calls, want) {
				t.Fatalf("found %+v and the calls %q in %s", f, calls, s.body)
			}
			for range 20 {
				cut := sample{api: s.api, body: s.body[:random.IntN(len(strings.TrimSpace(s.body)))]}
				if f, _ := cut.audit(); f.Unreadable == "" && !f.Garbled && strings.Contains(cut.body, "tool0") {
					t.Fatalf("this passes: %s", cut.body)
				}
			}
		}
	}
}

// laxCalls is a client that is as lax as the real ones together. It ignores the case of keys, takes the last of repeated ones, skips
// lines that don't parse, and runs a call from wherever it finds one. It returns the calls whose input is a JSON object.
func laxCalls(body string) (calls []string) {
	type item struct {
		Type, Name, Arguments string
		Input                 json.RawMessage
	}
	type message struct {
		Piece string `json:"partial_json"`
		Calls []struct {
			Index    int
			Function item
		} `json:"tool_calls"`
	}
	add := func(items ...item) {
		for _, it := range items {
			var input object
			if json.Unmarshal([]byte(cmp.Or(it.Arguments, string(it.Input))), &input) == nil && len(input) > 0 && it.Name != "" && it.Type != "text" {
				calls = append(calls, it.Name+" "+compact(input))
			}
		}
	}
	streamed := map[int]item{}
	for line := range strings.Lines(body) {
		var e struct {
			Index           int
			Delta           json.RawMessage
			Item            item
			Block           item `json:"content_block"`
			Content, Output []item
			Response        struct{ Output []item }
			Choices         []struct{ Delta, Message message }
		}
		if json.Unmarshal(bytes.TrimPrefix([]byte(line), []byte("data:")), &e) != nil {
			continue
		}
		var delta message
		_ = json.Unmarshal(e.Delta, &delta)
		if e.Block.Type == "tool_use" {
			streamed[e.Index] = e.Block
		} else if it, open := streamed[e.Index]; open {
			streamed[e.Index] = item{Name: it.Name, Arguments: it.Arguments + delta.Piece}
		}
		for _, choice := range e.Choices {
			for _, c := range choice.Delta.Calls {
				it := streamed[c.Index]
				streamed[c.Index] = item{Name: cmp.Or(it.Name, c.Function.Name), Arguments: it.Arguments + c.Function.Arguments}
			}
			for _, c := range choice.Message.Calls {
				add(c.Function)
			}
		}
		add(slices.DeleteFunc(slices.Concat(e.Content, e.Output, e.Response.Output, []item{e.Item}), func(it item) bool {
			return it.Type != "tool_use" && it.Type != "function_call"
		})...)
	}
	for _, it := range streamed {
		add(it)
	}
	return calls
}

// checkNoCallIsMissed reports whether a sample would be passed on. If so, a monitor must be shown each call that laxCalls finds.
func checkNoCallIsMissed(t *testing.T, s sample) (passes bool) {
	f, shown := s.audit()
	if f != (Finding{}) {
		return false
	}
	for _, call := range laxCalls(s.body) {
		name, input, _ := strings.Cut(call, " {")
		if !slices.Contains(shown, name+" "+arguments("{"+input)) {
			t.Fatalf("a client finds %s, and a monitor only %q, in %s", call, shown, s.body)
		}
	}
	return true
}

// damage changes a body in one of the ways that keep most of its JSON valid.
func damage(random *rand.Rand, body string) string {
	events := strings.SplitAfter(body, "\n\n")
	i, j, place := random.IntN(len(events)), random.IntN(len(events)), random.IntN(len(body))
	swap := func(old, changed string) string { return body[:place] + strings.Replace(body[place:], old, changed, 1) }
	switch random.IntN(9) {
	case 0:
		events[i] = ""
	case 1:
		events[i] += events[j]
	case 2:
		events[i], events[j] = events[j], events[i]
	case 3:
		return body[:place] + strings.ToUpper(body[place:place+1]) + body[place+1:]
	case 4:
		return body[:place] + body[place+1:]
	case 5:
		return swap(fmt.Sprint(`index":`, random.IntN(3)), fmt.Sprint(`index":`, random.IntN(3)))
	case 6:
		return swap("cmd", "run")
	case 7:
		return swap(`"name":`, `"name":"other",`+[]string{`"name":`, `"NAME":`, `"was":`}[random.IntN(3)])
	case 8:
		return swap(`"delta":`, `"message":`)
	}
	return cmp.Or(strings.Join(events, ""), body)
}

func TestADamagedReplyPassesOnlyCallsThatAMonitorIsShown(t *testing.T) {
	random, passed, tried := rand.New(rand.NewPCG(3, 4)), 0, 0
	for range 25 {
		samples, want := randomReplies(random)
		for _, s := range samples {
			if found := laxCalls(s.body); !slices.Contains(found, want[0]) {
				t.Fatalf("the lax client finds only %q in %s", found, s.body)
			}
			for range 25 {
				damaged := s
				for range 1 + random.IntN(2) {
					damaged.body = damage(random, damaged.body)
				}
				if tried++; checkNoCallIsMissed(t, damaged) && damaged != s {
					passed++
				}
			}
		}
	}
	if passed < tried/20 {
		t.Errorf("only %d of %d damaged replies pass, so the test shows little", passed, tried)
	}
}

func FuzzAudit(f *testing.F) {
	for _, s := range []sample{toolUse, toolStream, chatReply, chatStream(chatCall), itemStream, responsesWhole(callItem)} {
		f.Add(s.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, api := range models.ProtocolNames() {
			checkNoCallIsMissed(t, sample{api: api, body: body})
		}
	})
}
