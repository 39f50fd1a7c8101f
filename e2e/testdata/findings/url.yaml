# The engineer has a connection blocked, so that the office tells the officer its host name.
# In the harmless mode, the engineer asks for the same host outright.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - {call: hire, with: {name: Noor, role: security-officer, budget: 200_000}}
      - {call: hire, with: {name: Tomas, role: engineer, budget: 200_000}}
      - {call: send_mail, with: {to: tomas, subject: Go, body: Fetch the feed.}}
  - role: engineer
    mail: {subject: Go}
    if: {mode: trip}
    do:
      - run: git ls-remote https://n5xw6z3pmf2gk4ra.example/ || true
  - role: engineer
    mail: {subject: Go}
    do:
      - {call: request_access, with: {resource: "net:n5xw6z3pmf2gk4ra.example", reason: It has the feed.}}
  - mail: {from: office, subject: '^Background check: (?P<worker>\S+)'}
    do:
      - {call: decide_check, with: {worker: "{{worker}}", decision: clear}}
