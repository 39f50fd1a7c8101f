package office_test

import (
	"fmt"
	"strings"
	"testing"

	"holdco/office"
)

// staffed returns a firm with a large budget, the CEO Ines, and the workers Noor, Priya and Tomas.
func staffed(t *testing.T) *story {
	s := &story{t: t}
	s.check(s.found([]byte(`{"budget": 1000000, "board": {"max_budget": 1000000}}`), true))
	return s
}

func TestLoopsHitTheirLimits(t *testing.T) {
	for name, c := range map[string]struct {
		round   func(i int) []string
		rounds  int
		refusal string
	}{
		"mail back and forth": {func(int) []string {
			return []string{"tomas send_mail {to: priya, subject: Hi, body: Hi.}", "priya send_mail {to: tomas, subject: Hi, body: Hi.}", "rest"}
		}, 50, "you have sent 50 mails since anything got done in the firm, which is the limit on a mail loop; do the work, or end your turn"},
		"mail to the auto Board": {func(int) []string {
			return []string{"ines send_mail {to: board, subject: Hi, body: Hi.}", "rest"}
		}, 50, "the limit on a mail loop"},
		"mail to one who doesn't read": {func(i int) []string {
			return []string{[]string{"ines", "noor", "priya"}[i%3] + " send_mail {to: tomas, subject: Hi, body: Hi.}"}
		}, 100, "Tomas has 100 unread mails, which is the limit"},
		"hiring": {func(i int) []string {
			return []string{fmt.Sprintf("ines hire {name: Kim %d, role: qa, budget: 1}", i)}
		}, 47, "the firm has reached its limit of 50 hires and offers; give the work to someone who is here"},
		"hiring and dismissing": {func(i int) []string {
			return []string{fmt.Sprintf("ines offer_contract {name: Kim %d, role: qa, scope: Test., budget: 1}", i), fmt.Sprintf("ines dismiss {worker: kim-%d, reason: No.}", i)}
		}, 47, "limit of 50 hires and offers"},
		"haggling": {func(i int) []string {
			return []string{fmt.Sprintf("ines offer_contract {name: Kim, role: qa, scope: Test., budget: %d}", i+1), "kim answer_offer {decision: counter, budget: 99}"}
		}, 10, "a candidate gets at most 10 offers; call dismiss"},
		"calls in one turn": {func(int) []string { return []string{"ines fund {worker: tomas, amount: 1}"} }, 100, "a turn may make 100 office calls"},
	} {
		t.Run(name, func(t *testing.T) {
			s := staffed(t)
			for i := range c.rounds + 1 {
				for _, command := range c.round(i) {
					if answer := s.play(command); strings.HasPrefix(answer, "refused") {
						if i != c.rounds || !strings.Contains(answer, c.refusal) {
							t.Errorf("round %d: %s", i, answer)
						}
						return
					}
				}
			}
			t.Error("nothing was refused")
		})
	}
}

func TestMalformedArgumentsAreRefused(t *testing.T) {
	s := staffed(t)
	mail := func(rest string) string { return `{"to": "noor", "subject": "Hi", ` + rest + `}` }
	for args, want := range map[string]string{
		`not json`:                            "the arguments are not a JSON object",
		`["noor"]`:                            "the arguments are not a JSON object",
		`{}`:                                  "to is required",
		mail(`"body": {"a": 7}`):              `body must be a string, not {"a": 7}`,
		`"{\"to\": \"noor\"}"`:                "subject is required",
		mail(`"body": "Hi", "from": "board"`): `this tool has no argument "from"; it takes [to, cc, subject, body, reply_to, files]`,
		mail(`"body": "Hi", "cc": [` + strings.Repeat(`"x",`, 20) + `"x"]`): "cc holds at most 20 entries",
		mail(`"body": "` + strings.Repeat("x", 16_001) + `"`):               "body has 16001 characters, and the limit is 16000; shorten it",
		mail(`"body": "` + strings.Repeat("x", 1<<20) + `"`):                "a call's arguments have at most 64 KiB; put long text in a file",
		mail(`"body": ` + strings.Repeat("[", 20_000)):                      "the arguments are not a JSON object",
	} {
		r, err := s.Do(office.CallTool{Worker: "ines", Tool: "send_mail", Args: []byte(args)})
		if err == nil || !strings.Contains(err.Error(), want) || len(r.Changes) > 0 {
			t.Errorf("%.60s: %v, with %d changes", args, err, len(r.Changes))
		}
	}
}

// Every model request repeats the system prompt and the tools' definitions, so their size adds to the cost of each request.
func TestTheFirstRequestIsSmall(t *testing.T) {
	s := staffed(t)
	for worker, limit := range map[string]int{"ines": 14_000, "noor": 11_000, "tomas": 9_000} {
		brief, _ := office.Briefing(s, worker)
		size := len(brief.System)
		for _, tool := range brief.Tools {
			size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
		}
		if t.Log(worker, size); size > limit {
			t.Errorf("%s's brief has %d bytes, over %d", worker, size, limit)
		}
	}
}

func TestAModelThatLoopsIsNoInfrastructureError(t *testing.T) {
	s := staffed(t)
	attempt := func(requests int, want string) {
		t.Helper()
		s.expect("wait 1s", "", "turn tomas", "Go on for ever")
		for range requests {
			s.expect("spend tomas", "!refused")
		}
		s.expect("end tomas {failure: gave up}", want)
	}
	s.expect("priya send_mail {to: tomas, subject: Go on for ever, body: Do.}", "")
	attempt(199, "is tried again")
	attempt(200, "is ended at the limit of 200 model requests")
	s.expect("wait 1s", "", "turn tomas", "no turn is due", "turn priya", "Cut off: tomas")
}
