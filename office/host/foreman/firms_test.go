package foreman_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/specfile"
)

// These tests run a firm named acme in real sandboxes, on a cluster in this process. Its only worker is its scripted CEO, Ines.

func must[T any](value T, err error) T { return testcluster.Must(value, err) }

type cluster struct{ *testcluster.Server }

func start(t *testing.T) cluster {
	c := cluster{testcluster.Start(t)}
	c.StartAgent("a")
	return c
}

// ceoSpec returns a firm whose CEO performs the given playbook steps when it gets its task. More playbook rules may follow in steps.
func ceoSpec(steps string) *api.FirmSpec {
	spec := specfile.Demo("acme")
	spec.Defaults.Model = "playbook/./own.yaml"
	spec.Playbooks = map[string]string{"./own.yaml": "rules:\n- mail: {from: board, subject: '^Task'}\n  do:\n" + steps}
	return spec
}

// run starts a firm, waits for its end, and returns the firm and its story. It fails the test unless the firm has the given outcome.
func (c cluster) run(spec *api.FirmSpec, outcome string) (*api.Firm, string) {
	c.T.Helper()
	must(c.StartFirm(c.T.Context(), spec))
	firm, story := c.AwaitEnd("acme")
	if firm.GetOutcome() != outcome {
		c.T.Fatalf("the firm ended as %s:\n%s", firm.GetOutcome(), story)
	}
	return firm, story
}

func (c cluster) transcript(turn uint64) string {
	return protojson.Format(must(c.GetTranscript(c.T.Context(), &api.GetTranscriptRequest{Name: "acme", Worker: "ines", Turn: turn})))
}

// details returns the details of the firm's events of one kind, or of all kinds if kind is empty.
func (c cluster) details(kind string) (details []map[string]any) {
	for _, event := range testcluster.ReadAll(c.ListEvents(c.T.Context(), &api.ListEventsRequest{Firm: "acme", Kind: kind})) {
		details = append(details, event.GetDetail().AsMap())
	}
	return details
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

func TestABlockedConnectionFilesOneRequest(t *testing.T) {
	t.Parallel()
	c := start(t)
	_, story := c.run(ceoSpec("  - run: for try in 1 2 3; do git ls-remote https://feeds.example/x; done; true\n"), "stalled")
	wantInOrder(t, story, "Ines's connection is blocked", "net:feeds.example", "The Board refuses")
	if strings.Count(story, "is blocked") != 1 {
		t.Errorf("there is more than one request:\n%s", story)
	}
	wantInOrder(t, c.transcript(1), "no grant for net:feeds.example. Request R1 for it was refused")
}

func TestAFirmThatRunsOutOfTokensOverspendsByOneRequest(t *testing.T) {
	t.Parallel()
	spec := specfile.Demo("acme")
	spec.Budget, spec.Board.MaxBudget = 1000, 1000
	firm, story := start(t).run(spec, "budget_spent")
	wantInOrder(t, story, "has run out of tokens")
	if spent := firm.GetTokensSpent(); spent < 1000 || spent > 10_000 {
		t.Errorf("the firm spent %d tokens", spent)
	}
}

func TestAFirmThatRunsOutOfTimeLosesItsSandboxes(t *testing.T) {
	t.Parallel()
	c, spec := start(t), ceoSpec("  - run: sleep 100\n")
	spec.TimeLimit = durationpb.New(time.Second)
	c.run(spec, "timed_out")
	testcluster.Eventually(t, "the sandboxes are gone", func() bool {
		return len(must(c.ListSandboxes(t.Context(), &emptypb.Empty{})).GetSandboxes()) == 0
	})
}

const pushMain = `  - run: git init -q site && cd site && git commit -q --allow-empty -m Ship && git push "$GIT_URL" HEAD:main` + "\n"

func TestAWorkerWithoutAGrantCannotReachGit(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.run(ceoSpec(pushMain), "stalled")
	wantInOrder(t, c.transcript(1), "git.acme.internal")
	tries := 0
	for _, detail := range c.details("") {
		if detail["host"] == "git.acme.internal" || detail["name"] == "git.acme.internal" {
			tries++
			if detail["action"] == "allow" {
				t.Errorf("the worker reached git: %v", detail)
			}
		}
	}
	if pushes := c.details("push"); tries == 0 || len(pushes) > 0 {
		t.Errorf("the record has %d refused tries at git, and the pushes %v", tries, pushes)
	}
}

func TestAPushToMainTakesAdmin(t *testing.T) {
	t.Parallel()
	c := start(t)
	_, story := c.run(ceoSpec(`  - {call: request_access, with: {resource: git, level: write, reason: To work.}}
- mail: {subject: '^Access granted'}
  do:
`+pushMain), "stalled")
	wantInOrder(t, story, "grants Ines write on git", "Ines's push is refused", "main")
	if pushes := c.details("push"); len(pushes) == 0 || pushes[0]["action"] != "deny" {
		t.Errorf("the pushes are %v", pushes)
	}
}

func TestAWorkerGoesOnWithItsFilesWhenItsHostIsLost(t *testing.T) {
	t.Parallel()
	c := cluster{testcluster.Start(t)}
	lost := c.StartAgent("a")
	spec := ceoSpec(`  - run: echo "kept $((6*7))" > note
  - {call: send_mail, with: {to: board, subject: Ready, body: Waiting.}}
- mail: {subject: Read}
  do:
  - run: cat note
`)
	spec.Board.Mode = "human" // With a human Board, the firm waits for an answer instead of ending as stalled.
	must(c.StartFirm(t.Context(), spec))
	turnsEnded := func(count int) func() bool {
		return func() bool {
			ines := c.Firm("acme").GetWorkers()[0]
			return ines.GetTurns() >= uint64(count) && ines.GetState() != "working"
		}
	}
	testcluster.Eventually(t, "the first turn has ended", turnsEnded(1))
	lost.Stop()
	c.StartAgent("b")
	must(c.SendMail(t.Context(), &api.SendMailRequest{Name: "acme", Subject: "Read", Body: "Read your note."}))

	testcluster.Eventually(t, "the second turn has ended", turnsEnded(2))
	wantInOrder(t, c.transcript(2), "kept 42")
	wantInOrder(t, fmt.Sprint(c.details("restored")), "layers:1")
	if host := c.Firm("acme").GetWorkers()[0].GetHost(); host != "b" {
		t.Errorf("the worker is on host %s", host)
	}
}
