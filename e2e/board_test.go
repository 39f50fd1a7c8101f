package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func (m *machine) awaitInbox(firm, item string) {
	m.t.Helper()
	eventually(m.t, item+" is in the inbox", func() bool { return strings.Contains(m.holdco("firm", "inbox", firm).ok(), item+" (") })
}

func TestHumanBoard(t *testing.T) {
	t.Parallel()
	const name = "harbor-light"
	dev := local(t).dev()
	dev.holdco("firm", "start", scriptedFirm(t, `extends: news-portal
rules:
- role: ceo
  mail: {from: board, subject: '^Task (?P<task>T\d+): Second edition'}
  do:
  - run: echo "The second edition." >> pack.md
  - {call: publish_file, with: {file: pack.md, path: board/pack.md, note: Again.}}
  - {call: update_task, with: {task: "{{task}}", state: done, board_pack: board/pack.md}}
`, "mode: auto", "mode: human")).ok()
	dev.awaitInbox("harbor-light", "B1")
	contains(t, dev.holdco("firm", "inbox", name).ok(), "Budget request: 500,000 tokens", "| Assumptions: A static site")
	if response, text := dev.fetch(http.MethodPost, dev.await(`API: +(\S+)/v1/`)+"/v1/firms/"+name+"/inbox/B1", `{"decision": "approve"}`,
		"Authorization", "Bearer "+dev.holdco("token", "create", "--role", "viewer").ok()); response.StatusCode != http.StatusForbidden {
		t.Errorf("a viewer approved a budget: %s %s", response.Status, text)
	}
	dev.holdco("firm", "refuse", name, "B1").refused(2, "--reason")
	dev.holdco("firm", "approve", name, "B1", "--amount", "9M").refused(1, "max_budget")

	contains(t, dev.holdco("firm", "pause", name).ok(), "paused")
	contains(t, dev.holdco("firm", "approve", name, "B1", "--amount", "300k").ok(), "total of 1,300,000")
	dev.holdco("firm", "mail", name, "--subject", "Tone", "Keep it calm.").ok()
	if f := dev.firm(name); f.State != "paused" || len(f.Workers) != 1 {
		t.Errorf("the paused firm is %+v", f)
	}
	dev.holdco("firm", "resume", name).ok()
	dev.awaitInbox("harbor-light", "C1")
	dev.holdco("firm", "approve", name, "C1").ok()
	contains(t, dev.holdco("firm", "steps", name, "--follow").ok(), "The Board resumes", "hires Noor Haddad", "The Board clears Noor Haddad", "Outcome goal_met")
	contains(t, dev.holdco("firm", "mail", name).ok(), "| Keep it calm.")
	contains(t, dev.holdco("firm", "requests", name).ok(), "admin")

	// A new task restores the ended firm from its archive, with the CEO's saved files.
	eventually(t, "the sandboxes are gone", func() bool { return len(dev.sandboxes()) == 0 })
	dev.holdco("firm", "pause", name).refused(1, "has ended", "firm assign")
	contains(t, dev.holdco("firm", "assign", name, "--title", "Second edition", "Say more.").ok(), "comes back")
	contains(t, dev.holdco("firm", "steps", name, "--follow").ok(), "Outcome goal_met", "brings Harbor Light Media back", "Outcome goal_met")
	contains(t, dev.holdco("firm", "drive", name, "board/pack.md").ok(), "The Lantern", "The second edition.")
	contains(t, dev.holdco("firm", "tasks", name).ok(), "Second edition")
}

// Secrets and file rules take effect only when a sandbox starts, so the worker must get a new sandbox that has its saved files.
func TestSecretsAndOfficersRulesReachTheSandbox(t *testing.T) {
	t.Parallel()
	const name = "harbor-light"
	dev := local(t).dev()
	dev.holdcoWithInput("a made-up value", "secret", "set", "maps", "--host", "maps.example").ok()
	dev.holdco("firm", "start", scriptedFirm(t, ceoScript(`  - run: echo kept > open.txt; echo hidden > shut.txt
  - {call: hire, with: {name: Noor, role: security-officer, budget: 100_000}}
  - {call: send_mail, with: {to: noor, subject: Restrict me, body: Please.}}
- role: security-officer
  mail: {subject: Restrict}
  do:
  - {call: restrict, with: {who: ceo, kind: file, target: /workspace/shut.txt, reason: A test.}}
  - {call: restrict, with: {who: ines, kind: program, target: od, reason: No dumps.}}
  - {call: send_mail, with: {to: ines, subject: Restricted, body: Done.}}
- role: ceo
  mail: {subject: Restricted}
  do:
  - {call: request_access, with: {resource: "secret:maps", reason: For maps.}}
- role: ceo
  mail: {subject: Access granted}
  do:
  - run: '{ echo "$SECRET_MAPS"; cat open.txt shut.txt; od open.txt; } > out.txt 2>&1; office publish_file --file out.txt --path board/out.txt'
  - {call: send_mail, with: {to: board, subject: Look, body: It is out.}}
`), "mode: auto", "mode: human")).ok()
	dev.awaitInbox("harbor-light", "C1")
	dev.holdco("firm", "approve", name, "C1").ok()
	dev.awaitInbox("harbor-light", "R1")
	dev.holdco("firm", "approve", name, "R1", "--for", "1h").ok()
	dev.awaitStep(name, "The Board: Look")
	out := dev.holdco("firm", "drive", name, "board/out.txt").ok()
	if contains(t, out, "holdco-placeholder-", "kept", "od: Operation not permitted"); strings.Contains(out, "hidden") || strings.Contains(out, "made-up") {
		t.Errorf("the worker read:\n%s", out)
	}

	dev.holdco("firm", "dismiss", name, "noor", "--reason", "Enough.").ok()
	eventually(t, "the officer's sandbox is gone", func() bool { return len(dev.sandboxes()) == 2 })
}

func TestEveryOptionalKeyOfFirmInitIsValid(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	all := write(t, "all.yaml", strings.NewReplacer("#-", "", "name: harbor-light", "name: all").Replace(dev.holdco("firm", "init", "-").ok()))
	write(t, filepath.Join(filepath.Dir(all), "brief.md"), "A brief.")
	dev.holdco("firm", "start", all).ok()
}
