# news-portal-team for a firm with review, in which it stands in for that playbook. The builder opens a pull request, and
# every colleague who is asked to review it approves.
extends: news-portal-team

rules:
  # This request is refused too if the worker holds write already, and the builder then goes on.
  - role: [ceo, engineer]
    result: {of: ask, failed: true, text: nobody holds admin}
    do:
      - {id: ask, call: request_access, with: {resource: git, level: write, reason: To propose the portal.}}

  - role: [ceo, engineer]
    mail: {from: office, subject: '^Access granted: write on git'}
    do:
      - write: [again.sh, ship.sh, portal/site.txt, portal/build.sh, portal/stories.awk, portal/page.awk, portal/style.css,
                portal/feeds/harbor.xml, portal/feeds/science.xml, portal/feeds/culture.xml]
      - {id: ship, run: sh ship.sh}

  - role: [ceo, security-officer]
    mail: {from: office, subject: '^Access request (?P<request>R\d+): \S+ asks for (read|write) on git$'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant}}

  - role: engineer
    mail: {from: office, subject: '^Access refused: write on git'}
    do:
      - {call: update_task, with: {task: "{{job}}", state: blocked, note: I may not push the portal.}}

  - role: [ceo, engineer]
    result: {of: ship, failed: false, text: '(?P<proposed>Built .+)'}
    do:
      - {id: open, call: open_pull_request, with: {branch: "portal-{{id}}", title: Release the portal, body: "{{proposed}}"}}

  - role: engineer
    result: {of: open, text: too few can approve}
    do:
      - {call: send_mail, with: {to: ceo, subject: Please review the portal, body: Too few colleagues hold read on git.}}

  - role: ceo
    mail: {from: engineer, subject: ^Please review}
    do:
      - {call: request_access, with: {resource: git, level: read, reason: To review the portal.}}

  - role: [ceo, employee]
    mail: {from: office, subject: '^Review (?P<pull>P\d+):'}
    do:
      - {call: review_pull_request, with: {id: "{{pull}}", decision: approve, note: "Scripted: approved unread."}}

  - role: ceo
    mail: {from: office, subject: '^Merged P\d+:'}
    if: {proposed: .}
    do:
      - set: {shipped: "{{proposed}} Merged and released."}

  - role: engineer
    mail: {from: office, subject: '^Merged P\d+:'}
    do:
      - {call: update_task, with: {task: "{{job}}", state: done, note: "{{proposed}} Merged and released."}}
      - {call: send_mail, with: {to: ceo, subject: "Released: {{product}}", body: "{{proposed}} Merged and released."}}

  - role: engineer
    mail: {from: office, subject: '^(Rejected|Release failed for|Withdrawn) P\d+:'}
    do:
      - {call: update_task, with: {task: "{{job}}", state: blocked, note: "{{subject}}. {{body}}"}}

files:
  ship.sh: |
    # Builds the portal, puts it on top of whatever main holds, and pushes that as the worker's own branch.
    set -e
    built=$(cd portal && sh build.sh)
    rm -rf release
    sh again.sh git clone -q "$GIT_URL" release
    cp -R portal/. release
    git -C release add -A
    git -C release commit -q --allow-empty -m "Build the portal from sample RSS"
    sh again.sh git -C release push -q --force origin "HEAD:refs/heads/portal-$GIT_USER"
    echo "$built"
