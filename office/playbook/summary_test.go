package playbook

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"holdco/office/guest/harness"
	"holdco/office/guest/harness/builtin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

// verboseOffice is a fake toolrpc.Host whose long tool results make the harness compact its conversation. It is also the HTTP
// transport from the harness to the playbook.
type verboseOffice struct {
	book               *Playbook
	calls              []string
	summaries, largest int
}

func (*verboseOffice) Tools(context.Context) ([]toolrpc.Tool, error) { return nil, nil }

func (o *verboseOffice) Call(_ context.Context, _ string, args json.RawMessage) (string, bool, error) {
	var mail struct{ Subject string }
	err := json.Unmarshal(args, &mail)
	o.calls = append(o.calls, mail.Subject)
	return fmt.Sprintf("call %d %s", len(o.calls), strings.Repeat("pad ", 1000)), mail.Subject == "fails", err
}

func (o *verboseOffice) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	o.largest = max(o.largest, len(body))
	if strings.Contains(string(body), prompt.AskSummary) {
		o.summaries++
	}
	w := httptest.NewRecorder()
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	Handler("key", o.book).ServeHTTP(w, r)
	return w.Result(), err
}

func TestAPlaybookPlaysTheSameWhenItsConversationIsCompacted(t *testing.T) {
	send := func(subject string) string {
		return fmt.Sprintf("  - {call: send_mail, with: {to: x, body: x, subject: '%s'}, keep: 'call (?P<last>\\d+)'}\n", subject)
	}
	book, err := Parse("./long.yaml", []byte("vars: {last: '0'}\nrules:\n- mail: {}\n  do:\n"+strings.Repeat(send("{{subject}} after {{last}}"), 5)+send("fails")+send("never")+
		"- result: {failed: true}\n  do:\n"+strings.Repeat(send("mending {{mail}}"), 3)+"- if: {last: '.'}\n  do:\n"+send("once")))
	if err != nil {
		t.Fatal(err)
	}
	for _, protocol := range []string{"anthropic", "openai", "responses"} {
		play := func(window int64) *verboseOffice {
			o := &verboseOffice{book: book}
			t.Setenv("KEY", "key")
			w := harness.Worker{Office: o, Home: t.TempDir(), Report: func(harnessrpc.Report) {}, Client: &http.Client{Transport: o}}
			for n := 1; n <= 3; n++ {
				text := prompt.Heading(uint64(n))
				for _, id := range []string{fmt.Sprint("A", n), fmt.Sprint("B", n)} {
					text += prompt.Mail{ID: id, Thread: id, From: "board", Sender: "The Board", Subject: "on " + id, Body: "Go."}.String()
				}
				if _, err := builtin.RunTurn(t.Context(), w, harnessrpc.Turn{Number: n, System: prompt.Identity{Role: "ceo"}.String(), Prompt: text, API: protocol,
					BaseURL: "http://model", Model: "./long.yaml", KeyEnv: "KEY", ContextWindow: window}); err != nil {
					t.Fatal(err)
				}
			}
			return o
		}
		whole, compacted := play(1_000_000), play(8000)
		if len(whole.calls) != 55 || whole.summaries != 0 || compacted.summaries < 10 || compacted.largest > 8000*bytesPerToken ||
			fmt.Sprint(whole.calls) != fmt.Sprint(compacted.calls) {
			t.Errorf("%s: after %d summaries, with requests of up to %d bytes, the calls are\n%q\nand not\n%q",
				protocol, compacted.summaries, compacted.largest, compacted.calls, whole.calls)
		}
	}
}

func (*verboseOffice) ReportFailure(context.Context, string) error { return nil }

func (*verboseOffice) Blocked(context.Context) (string, error) { return "", nil }

func TestAResultKeptAfterTheSummaryCountsOnce(t *testing.T) {
	book, err := Parse("./two.yaml", []byte("rules:\n- if: {role: ceo}\n  do:\n  - {run: first}\n  - {run: second}\n"))
	if err != nil {
		t.Fatal(err)
	}
	who, result := prompt.Identity{Role: "ceo"}, event{isResult: true, callID: "call-1"}
	before := book.replay(who, []event{{text: prompt.Heading(1)}, result})
	after := book.replay(who, []event{{text: before.summary(), isSummary: true}, result})
	if got, want := after.next(), book.Rules[0].Do[1]; got != want {
		t.Errorf("the step that is due is %+v, want %+v", got, want)
	}
}
