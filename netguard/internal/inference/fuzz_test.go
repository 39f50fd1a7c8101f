package inference

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"holdco/internal/models"
)

// naiveData is a simple reference parser for server-sent events. It follows the standard, but keeps an unfinished last event.
func naiveData(stream string) (events []string) {
	stream = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(stream, "\ufeff"))
	var data []string
	for line := range strings.SplitSeq(stream+"\n\n", "\n") {
		if field, value, _ := strings.Cut(line, ":"); field == "data" {
			data = append(data, strings.TrimPrefix(value, " "))
		} else if line == "" {
			events, data = append(events, strings.Join(data, "\n")), nil
		}
	}
	return slices.DeleteFunc(events, func(s string) bool { return s == "" })
}

// FuzzEvents checks that a stream is relayed unchanged, that it splits into the same events as naiveData finds however it is
// divided into reads, and that it never gives a negative token count.
func FuzzEvents(f *testing.F) {
	for _, seed := range []string{
		"\ufeffdata: a\r\ndata:b\r\n\r\n: comment\r\rdata\n\ndata: cut",
		`data: {"type":"message_start","message":{"usage":{"input_tokens":3}}}` + "\n\n" + `data: {"type":"content_block_start","content_block":{"type":"tool_use"}}` + "\n\n",
		`data: {"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{"}}]}}],"usage":{"prompt_tokens":1e99,"total_tokens":-1}}` + "\n\ndata: [DONE]\n\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for api, in := range map[string]io.Reader{
			models.Messages: strings.NewReader(stream), models.Chat: iotest.OneByteReader(strings.NewReader(stream)), models.Responses: strings.NewReader(stream),
		} {
			var raw []byte
			var data []string
			reply, events := (&Request{API: api}).NewReply(), NewEvents(in)
			for err := error(nil); err == nil; {
				var e Event
				if e, err = events.Next(); len(e.Data) > 0 {
					data = append(data, string(e.Data))
				}
				raw = append(raw, e.Raw...)
				reply.ReadEvent(e.Data)
			}
			if want := naiveData(stream); string(raw) != stream || !slices.Equal(data, want) {
				t.Errorf("passed on %q as %q, want %q", raw, data, want)
			}
			if n, _ := reply.Tokens(); min(n.Input, n.CacheWrite, n.CacheRead, n.Output) < 0 {
				t.Errorf("counted %+v", n)
			}
		}
	})
}

// FuzzRequest checks that the body to forward has the same model and features as the original, and asks for token counts.
func FuzzRequest(f *testing.F) {
	f.Add(`{"stream":true,"stream_options":null,"tools":[{"type":"web_search"}],"messages":[{"content":[{"image_url":"a.b"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		judged, err := ParseRequest(models.Chat, []byte(body))
		if err != nil {
			return
		}
		sent, err := ParseRequest(models.Chat, judged.Body)
		if err != nil || sent.addedUsage || sent.Model != judged.Model || len(sent.Features) != len(judged.Features) {
			t.Errorf("it became %s: %v", judged.Body, err)
		}
	})
}
