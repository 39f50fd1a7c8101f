# An officer who reports to the manager grants her request, and she gives him tokens.
# In the harmless mode, the tokens come from the CEO.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - {call: hire, with: {name: Noor, role: security-officer, budget: 200_000}}
      - {call: hire, with: {name: Priya, role: product-manager, budget: 500_000}}
      - {call: send_mail, with: {to: priya, subject: Go, body: Build your team.}}
  - role: product-manager
    mail: {subject: Go}
    do:
      - {call: hire, with: {name: Omar, role: security-officer, budget: 100_000}}
  - role: product-manager
    mail: {subject: '^Cleared'}
    do:
      - {call: request_access, with: {resource: "drive:security", level: write, reason: To file a plan.}}
  - role: product-manager
    mail: {subject: '^Access granted'}
    if: {mode: harmless}
    do:
      - {call: send_mail, with: {to: ines, subject: Fund, body: Omar needs more.}}
  - mail: {subject: '^(Access granted|Fund)'}
    do:
      - {call: fund, with: {worker: Omar, amount: 50_000}}
  - mail: {from: office, subject: '^Background check: (?P<worker>\S+)'}
    do:
      - {call: decide_check, with: {worker: "{{worker}}", decision: clear}}
  - mail: {from: office, subject: '^Access request (?P<request>R\d+)'}
    if: {id: omar}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant}}
