package e2e

// This file has firms that stop in the middle of a turn, so that a test can break something while they wait. The place in the
// playbook where a worker waits is called the gate. It has nothing to do with the exec gate.

const (
	ceoSandbox      = "harbor-light.ines"
	engineerSandbox = "harbor-light.tomas-lind"
)

// gate is the shell lines of a playbook that create the file "waiting", and then wait until the test creates the file "go".
const gate = `          touch /workspace/waiting
          for i in $(seq 2000); do [ -e /workspace/go ] && break; sleep 0.25; done
`

// gatedCEOScript is a playbook that shows whether a fault lost any work. A lone CEO pushes a draft in its second turn, and waits
// for the test in its third. It then releases the draft from a new clone. So it meets the goal only if its own files and the pushed
// commit both survived.
var gatedCEOScript = ceoScript(`  - {call: request_access, with: {resource: git, level: write, reason: To work.}}
- mail: {subject: '^Access granted: write'}
  do:
  - run: |
      set -e
      mkdir -p site/public && echo "<h1>News</h1>" | tee pack.md > site/public/index.html
      cd site && git init -q && git add -A && git commit -q -m Draft && git push -q "$GIT_URL" HEAD:refs/heads/draft
` + askForAdmin + `- mail: {subject: '^Access granted: admin'}
  do:
  - run: ls
  - run: |
` + gate + `  - run: |
      test -s site/public/index.html || exit
      for try in 1 2 3 4 5 6 7 8; do
        rm -rf clone && git clone -q --branch draft "$GIT_URL" clone && git -C clone push -q origin HEAD:refs/tags/release-1 && exit
        sleep "$try"
      done
      false
` + closeTask)

// gatedCEO starts a firm of one worker, and returns once that worker is at the gate. Calling release lets the firm run to its end.
func (m *machine) gatedCEO() (release func(*machine)) {
	m.t.Helper()
	return m.gatedBy(gatedCEOScript, ceoSandbox)
}

// gatedBy starts a firm with the given playbook, and returns once the worker in the named sandbox is waiting at the gate.
func (m *machine) gatedBy(script, sandbox string) (release func(*machine)) {
	m.t.Helper()
	m.holdco("firm", "start", scriptedFirm(m.t, script)).ok()
	eventually(m.t, sandbox+" is at the gate", func() bool { return m.atGate(sandbox) })
	return func(m *machine) {
		m.t.Helper()
		m.holdco("sandbox", "exec", sandbox, "--", "touch", "go").ok()
		m.holdco("firm", "steps", "harbor-light", "--follow").ok()
	}
}

func (m *machine) atGate(sandbox string) bool {
	return m.holdco("sandbox", "exec", sandbox, "--", "test", "-e", "waiting").status == 0
}

// awaitReplacement waits until a sandbox has been replaced, and its worker has repeated its turn up to where it waits for the test.
func (m *machine) awaitReplacement(old sandbox) {
	m.t.Helper()
	eventually(m.t, old.Name+" is at the gate again", func() bool { return m.sandbox(old.Name).Epoch > old.Epoch && m.atGate(old.Name) })
}
