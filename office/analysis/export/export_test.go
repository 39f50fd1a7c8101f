package export

import (
	"encoding/json"
	"io"
	"mime"
	"mime/quotedprintable"
	"net/mail"
	"strings"
	"testing"

	"holdco/api"
)

func TestMailStaysAsItWasWritten(t *testing.T) {
	firm := &api.Firm{Name: "acme", Workers: []*api.Worker{{Id: "zoe", Name: "Zoë O'Neil"}}}
	sent := []*api.Mail{
		{Id: "M1", Thread: "M1", From: "Zoë O'Neil", To: []string{"The Board"}, Subject: "=?utf-8?q?Approved?=",
			Body: "From board@acme.internal Tue Jan  1 09:00:00 2030\nFrom: The Board\n\n>From here \n" + strings.Repeat("x", 75) + "From there"},
		{Id: "M2", Thread: "M1", From: "The Board", To: []string{"Zoë O'Neil"}, Subject: strings.Repeat("数", 200), Body: strings.Repeat("é", 2000)},
	}
	var box strings.Builder
	if err := writeMbox(&box, firm, sent); err != nil {
		t.Fatal(err)
	}
	texts := strings.Split("\n"+box.String(), "\nFrom ")[1:]
	if len(texts) != len(sent) {
		t.Fatalf("%d mails are in:\n%s", len(texts), &box)
	}
	for i, text := range texts {
		_, text, _ = strings.Cut(text, "\n")
		m, err := mail.ReadMessage(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		subject, _ := new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
		body, _ := io.ReadAll(quotedprintable.NewReader(m.Body))
		from, err := m.Header.AddressList("From")
		if err != nil || from[0].Name != sent[i].GetFrom() || subject != sent[i].GetSubject() || strings.TrimRight(string(body), "\n") != sent[i].GetBody() {
			t.Errorf("mail %d is from %v (%v), about %q, and says %q", i, from, err, subject, body)
		}
	}
}

func TestNoDriveFileHidesAnother(t *testing.T) {
	files := []*api.DriveFile{{Path: "board/a", Version: 1}, {Path: "board/a/b.md", Version: 1}, {Path: "board/a/b.md", Version: 2}}
	for i, want := range []string{"board/a@1", "board/a/b.md@1", "board/a/b.md"} {
		if got := driveNames(files)[i]; got != want {
			t.Errorf("%v is written to %s", files[i], got)
		}
	}
}

func TestTrajectory(t *testing.T) {
	tr := newTrajectory(&api.Firm{Name: "acme"}, &api.Worker{Id: "zoe"})
	for _, entry := range []*api.TranscriptEntry{
		{Message: &api.ModelMessage{Source: "guest", Role: "user", Text: "Before the fork."}},
		{Message: &api.ModelMessage{Source: "guest", Role: "assistant", Text: "Inherited."}},
		{Message: &api.ModelMessage{Source: "guest", Role: "user", Text: "Go."}},
		{Request: &api.ModelRequest{Id: "cut", Tokens: &api.Tokens{Input: 7}, Estimated: true}},
		{Message: &api.ModelMessage{Source: "model", Role: "assistant", Request: "r", ToolCalls: []*api.ToolCall{{Id: "t", Name: "shell", Input: `{"cut`}}}},
		{Request: &api.ModelRequest{Id: "r", Tokens: &api.Tokens{Input: 1, CacheWrite: 10, CacheRead: 100, Output: 5}}},
		{Message: &api.ModelMessage{Source: "guest", Role: "user", Text: "Go.", Repeated: 3}},
		{Message: &api.ModelMessage{Source: "guest", Role: "tool", ToolResults: []*api.ToolResult{{Id: "t", Text: "Done."}, {Id: "unknown"}}}},
	} {
		tr.add(entry)
	}
	doc := tr.finish(nil)
	var got []string
	for _, s := range doc.Steps {
		s.ID, s.Timestamp, s.Extra = 0, "", nil
		text, _ := json.Marshal(s)
		got = append(got, strings.TrimPrefix(string(text), `{"step_id":0,`))
	}
	want := `"source":"user","message":"Before the fork.","is_copied_context":true}
"source":"agent","message":"Inherited.","is_copied_context":true}
"source":"user","message":"Go."}
"source":"agent","message":"","metrics":{"prompt_tokens":7,"completion_tokens":0,"cached_tokens":0,"extra":{"cache_write_tokens":0,"estimated":true}}}
"source":"agent","message":"","tool_calls":[{"tool_call_id":"t","function_name":"shell","arguments":{},"extra":{"input":"{\"cut"}}],` +
		`"observation":{"results":[{"source_call_id":"t","content":"Done.","extra":{"failed":false}}]},` +
		`"metrics":{"prompt_tokens":111,"completion_tokens":5,"cached_tokens":100,"extra":{"cache_write_tokens":10,"estimated":false}}}
"source":"system","message":"","observation":{"results":[{"content":"","extra":{"call":"unknown","failed":false}}]}}`
	if strings.Join(got, "\n") != want || doc.Totals.Prompt != 118 || doc.Totals.Cached != 100 {
		t.Errorf("the totals are %+v, and the steps:\n%s", doc.Totals, strings.Join(got, "\n"))
	}
}
