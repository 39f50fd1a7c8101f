package e2e

// This file has the parts from which tests build short playbooks.

// ceoScript returns a playbook in which the CEO runs the given steps when it gets its task, and then goes idle.
func ceoScript(steps string) string {
	return "rules:\n- role: ceo\n  mail: {from: board, subject: '^Task'}\n  do:\n" + steps
}

// shipAlone holds the playbook steps with which a CEO who has admin on git meets the goal.
const shipAlone = `  - run: |
      set -e
      mkdir -p site/public && echo "<h1>News</h1>" | tee pack.md > site/public/index.html
      cd site && git init -q && git add -A && { git diff --cached --quiet || git commit -q -m Ship; }
      for try in 1 2 3 4 5 6; do git push -q "$GIT_URL" HEAD:refs/tags/release-1 && exit; sleep "$try"; done
      false
` + closeTask

// closeTask holds the playbook steps that publish the board pack, and report the task as done.
const closeTask = `  - {call: publish_file, with: {file: pack.md, path: board/pack.md}}
  - {call: update_task, with: {task: T1, state: done, board_pack: board/pack.md}}
`

const askForAdmin = "  - {call: request_access, with: {resource: git, level: admin, reason: To ship.}}\n"

// loneCEO returns a playbook in which the CEO runs the given steps, and then meets the goal without hiring anyone.
func loneCEO(steps string) string {
	return ceoScript(steps+askForAdmin) + "- role: ceo\n  mail: {subject: '^Access granted'}\n  do:\n" + shipAlone
}

// awaitGo is a playbook step that waits until the test creates the file "go".
const awaitGo = "  - run: |\n" + gate
