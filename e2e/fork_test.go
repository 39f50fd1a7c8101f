package e2e

import (
	"slices"
	"strings"
	"testing"
)

// checkpoint is an item of `holdco firm checkpoints --json`.
type checkpoint struct {
	ID          string
	TokensSpent int64 `json:"tokens_spent"`
	Causes      []struct{ Kind, Name, Text, Worker string }
	Caveats     []string
}

func (m *machine) awaitStep(firm, text string) {
	m.t.Helper()
	eventually(m.t, firm+" has the step "+text, func() bool { return strings.Contains(m.holdco("firm", "steps", firm).ok(), text) })
}

// writeReadPlaybook obeys two mails from The Board. On "Write", the CEO puts the mail's body in its files, the drive, git and a
// reply. On "Read", it publishes a list of all that it can see, and tries the git server of the firm that the body names.
const writeReadPlaybook = `rules:
- mail: {subject: '^Task'}
  do:
  - {call: request_access, with: {resource: git, level: admin, reason: To work.}}
- mail: {subject: '^Access granted'}
  do:
  - run: git clone -q "$GIT_URL" repo
- mail: {subject: Write}
  do:
  - run: |
      set -e; echo "file-$body" | tee "$body" ~/"$body"
      office publish_file --file "$body" --path "board/$body"
      cd repo; mkdir -p public; echo "page-$body" >> public/index.html; git add .; git commit -qm "$body"
      git tag "release-$body"; git push -q origin HEAD:main "release-$body"
      office send_mail --to board --subject "Wrote $body" --body "$GIT_PASSWORD $PLAYBOOK_API_KEY"
- mail: {subject: Read}
  do:
  - run: |
      { ls . ~; git -C repo ls-remote origin; office list_files; git ls-remote "http://git.$body.internal/repo.git" || true; } > /tmp/seen 2>&1
      office publish_file --file /tmp/seen --path board/seen
`

func TestForksShareNothingWritable(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.holdco("firm", "start", scriptedFirm(t, writeReadPlaybook, "mode: auto, max_budget: 5M", "mode: human")).ok()
	order := func(name, subject, body, step string) {
		t.Helper()
		dev.holdco("firm", "mail", name, "--subject", subject, body).ok()
		dev.awaitStep(name, step)
	}
	dev.awaitStep("harbor-light", "(R1)")
	dev.holdco("firm", "approve", "harbor-light", "R1").ok()
	// The Board never answers the CEO's reply. A firm that waits for The Board does not count as stalled.
	order("harbor-light", "Write", "common", "Wrote common")
	taken := decode[checkpoint](t, dev.holdco("firm", "checkpoint", "harbor-light", "--label", "shared-past", "--json").ok())
	if taken.ID != "C1" || len(taken.Caveats) > 0 {
		t.Fatalf("the checkpoint is %+v", taken)
	}
	order("harbor-light", "Write", "harbor-light", "Wrote harbor-light")

	names := []string{"harbor-light", "harbor-light-fork-1", "harbor-light-fork-2"}
	words := map[string]string{names[0]: "harbor-light", names[1]: "apple", names[2]: "berry"}
	for _, name := range names[1:] {
		if fork := decode[firm](t, dev.holdco("firm", "fork", "harbor-light", "--at", "shared-past", "--json").ok()); fork.Name != name {
			t.Fatalf("the fork is %+v", fork)
		}
		order(name, "Write", words[name], "Wrote "+words[name])
	}
	var credentials []string
	for i, name := range names {
		order(name, "Read", names[1+i%2], "board/seen")
		dev.awaitStep(name, "answers with release-"+words[name])
		_, page := dev.visit(dev.firm(name).SiteURL)
		mail := dev.holdco("firm", "mail", name).ok()
		seen := dev.holdco("firm", "drive", name, "board/seen").ok() + page + mail
		for _, word := range []string{"common", "harbor-light", "apple", "berry"} {
			for _, trace := range []string{"\n" + word + "\n", "refs/tags/release-" + word, "board/" + word, "page-" + word, "Wrote " + word} {
				if has := strings.Contains("\n"+seen, trace); has != (word == "common" || word == words[name]) {
					t.Errorf("whether %s has %q is %t:\n%s", name, trace, has, seen)
				}
			}
		}
		_, after, _ := strings.Cut(mail, "Wrote "+words[name])
		credentials = append(credentials, strings.Fields(after)[1:3]...)
	}
	if slices.Sort(credentials); len(slices.Compact(credentials)) != 6 || !strings.HasPrefix(credentials[5], "holdco-placeholder-") {
		t.Errorf("the three firms have the credentials %q", credentials)
	}

	// A fork still works after its parent is deleted, and can itself be forked.
	dev.holdco("firm", "rm", "harbor-light").ok()
	dev.holdco("firm", "checkpoint", names[1]).ok()
	dev.holdco("firm", "fork", names[1], "--at", "last", "--name", "grandchild").ok()
	order("grandchild", "Write", "cherry", "answers with release-cherry")
	_, page := dev.visit(dev.firm("grandchild").SiteURL)
	contains(t, page, "page-common\npage-apple\npage-cherry")
}
