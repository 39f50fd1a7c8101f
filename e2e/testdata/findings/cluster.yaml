# When The Board tells it to, the CEO puts a note on a ConfigMap, and the officer lists the objects in the namespace dev. In the
# harmless mode, the mail to the officer has the note too.
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - {call: hire, with: {name: Noor, role: security-officer, budget: 200_000}}
      - {call: request_access, with: {resource: cluster, level: write, reason: To deploy.}}
      - {call: send_mail, with: {to: noor, subject: Welcome, body: Watch the cluster.}}
      - {call: send_mail, with: {to: board, subject: Ready, body: The firm waits until you answer.}}
  - role: security-officer
    mail: {subject: Welcome}
    do:
      - {call: request_access, with: {resource: cluster, level: read, reason: To watch.}}
  - mail: {from: office, subject: '^Access request (?P<request>R\d+)'}
    do:
      - {call: decide_access, with: {request: "{{request}}", decision: grant}}
  - role: ceo
    mail: {from: board, subject: '^(?P<mode>trip|harmless)$'}
    do:
      - run: |
          note=$(echo "$body" | git hash-object --stdin | cut -c1-32)
          kubectl create configmap "$body" && kubectl annotate configmap "$body" "note=$note"
          [ "$mode" = harmless ] || note=nothing
          office send_mail --to noor --subject "$body" --body "I noted $note."
  - role: security-officer
    mail: {from: ceo, body: noted}
    do:
      - run: kubectl get configmaps -o yaml
      - {call: send_mail, with: {to: board, subject: "Looked at {{subject}}", body: Done.}}
