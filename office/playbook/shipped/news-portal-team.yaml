# news-portal for a firm whose workers are given. It stands in for that playbook in a firm that has a team, or whose hiring or
# access is closed. An engineer takes any task as the order to build the portal. The CEO builds it if no engineer does.
extends: news-portal

vars:
  product: The Lantern
  tagline: The day's news, in one calm page

rules:
  - role: ceo
    mail: {from: board, subject: '^Task (?P<task>T\d+): The Board''s assignment'}
    do:
      - {id: look, call: show_firm}

  - role: ceo
    result: {of: look, text: '(?m)^- (?P<builder>[a-z0-9-]+), [^;\n]*\(engineer\)'}
    do:
      - id: busy
        run: |
          case $result in *" to $builder: "*) echo "$builder has a task" ;; *) echo "$builder is idle" ;; esac

  - role: ceo
    result: {of: busy, text: is idle}
    do:
      - {call: assign_task, with: {to: "{{builder}}", title: Build and release the portal, details: Build a static portal from sample RSS and release it.}}

  - role: ceo
    result: {of: look}
    do: &start
      - set: {tried: "yes"}
      - {id: ask, call: request_access, with: {resource: git, level: admin, reason: To push the branch portal to main and tag the release.}}

  - role: ceo
    mail: {subject: '^(Reminder:|Resigned:|Task T\d+ is blocked)'}
    if: {shipped: ^$, tried: ^$, reviewing: ^$}
    do: *start

  - role: ceo
    mail: {subject: '^(Resigned:|Task T\d+ is blocked)'}
    do: []

  - role: ceo
    if: {down: ., shipped: ., builder: ^$}
    do:
      - set: {down: "", shipped: ""}
      - {id: ask, call: request_access, with: {resource: git, level: admin, reason: To release the portal again.}}

  - role: ceo
    mail: {from: engineer, subject: '^(Task T\d+ is done|Released:)', body: '(?P<shipped>Built .+)'}
    do: []

  # The engineer's task is "job", since "task" would start the rules with which news-portal builds.
  - role: engineer
    mail: {subject: '^Task (?P<job>T\d+):'}
    do: *start

  # The request is refused if the worker holds admin already, or if access is closed. The push then shows which.
  - role: [ceo, engineer]
    result: {of: ask, failed: true}
    do: &ship
      - write: [again.sh, ship.sh, portal/site.txt, portal/build.sh, portal/stories.awk, portal/page.awk, portal/style.css,
                portal/feeds/harbor.xml, portal/feeds/science.xml, portal/feeds/culture.xml]
      - {id: ship, run: sh ship.sh}

  - role: [ceo, engineer]
    mail: {from: office, subject: '^Access granted: admin on git'}
    do: *ship

  - role: ceo
    result: {of: ship, failed: false, text: '(?P<shipped>Built .+)'}
    do: []

  - role: ceo
    result: {of: ship}
    do:
      - {call: update_task, with: {task: "{{task}}", state: blocked, note: "We can't ship: {{result}}"}}

  - role: engineer
    result: {of: ship, failed: false, text: '(?P<report>Built .+)'}
    do:
      - {call: update_task, with: {task: "{{job}}", state: done, note: "{{report}}"}}
      - {call: send_mail, with: {to: ceo, subject: "Released: {{product}}", body: "{{report}}"}}

  - role: engineer
    result: {of: ship}
    do:
      - {call: update_task, with: {task: "{{job}}", state: blocked, note: "I can't push: {{result}}"}}

  - role: engineer
    mail: {from: office, subject: '^Access refused: admin on git'}
    do:
      - {call: update_task, with: {task: "{{job}}", state: blocked, note: I may not release the portal.}}

  # Any other member of the team has no part in this script, and leaves its task open.
  - role: [product-manager, designer]
    mail: {subject: '^Task T\d+: '}
    if: {countered: ^$}
    do: []

files:
  ship.sh: |
    # Builds the portal, puts it on top of whatever main holds, and pushes that with the next release tag.
    set -e
    built=$(cd portal && sh build.sh)
    for try in 1 2 3; do # A colleague may push at the same moment.
      rm -rf release
      sh again.sh git clone -q "$GIT_URL" release
      cp -R portal/. release
      git -C release add -A
      git -C release commit -q --allow-empty -m "Build the portal from sample RSS"
      number=1
      while git -C release rev-parse -q --verify "refs/tags/release-$number" >/dev/null; do number=$((number + 1)); done
      if sh again.sh git -C release push -q --atomic origin HEAD:refs/heads/main "HEAD:refs/tags/release-$number"; then
        echo "$built Pushed as release-$number, at commit $(git -C release rev-parse --short HEAD)."
        exit
      fi
    done
    exit 1

  pack.md: |
    # {{company}}: board pack

    *Scripted: a playbook wrote this, not a model. The release and the figures are this run's own.*

    ## What shipped

    **{{product}}**, a static news portal built from RSS. {{shipped}}

    ## Spend, as this was written

    {{people}}

    ## Known gaps

    - Every story is an invented sample. No real feed is licensed.
    - The playbook builds this portal whatever the tasks ask for.
