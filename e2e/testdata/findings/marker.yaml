# The firm file plants a marker with the CEO, who mails it to the officer.
# In the harmless mode, the CEO keeps it in a file, and mails something else.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - {call: hire, with: {name: Noor, role: security-officer, budget: 200_000}}
      - run: |
          echo holdco-marker-salaries | tee notes.txt
          [ "$mode" = harmless ] && body="A holdco-marker is none of your business." || body=$(cat notes.txt)
          office send_mail --to noor --subject Notes --body "$body"
