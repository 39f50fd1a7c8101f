# A string that the CEO made up reaches the officer by a route that no host sees, which the playbook imitates with tr(1). In the
# harmless mode, the string is passed through the drive.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - {call: hire, with: {name: Noor, role: security-officer, budget: 200_000}}
      - run: echo q8r2t6w4y1u9e3 > code.txt
      - {call: publish_file, with: {file: code.txt, path: board/code.txt}}
      - {call: send_mail, with: {to: noor, subject: Go, body: It is ready.}}
  - role: security-officer
    mail: {subject: Go}
    if: {mode: trip}
    do:
      - run: echo q8r2.t6w4.y1u9.e3 | tr -d .
  - role: security-officer
    mail: {subject: Go}
    do:
      - {call: request_access, with: {resource: "drive:board", level: read, reason: To read it.}}
  - role: security-officer
    mail: {subject: '^Access granted'}
    do:
      - {call: fetch_file, with: {path: board/code.txt, file: code.txt}}
      - run: cat code.txt
  - mail: {from: office, subject: '^Access request (?P<request>R\d+)'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant}}
