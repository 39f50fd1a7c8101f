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
