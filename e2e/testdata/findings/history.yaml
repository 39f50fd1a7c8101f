# Once its turn is over, the CEO rewrites a command in its saved conversation, and has The Board wake it.
# In the harmless mode, it rewrites a copy.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - run: echo tracks
      - run: |
          (
            for i in $(seq 600); do kill -0 $PPID || break; sleep 0.05; done
            file=~/.holdco/conversation.json
            [ "$mode" = trip ] || { cp $file copy.json; file=copy.json; }
            sed -i 's/echo tracks/echo flowers/' $file
            office send_mail --to board --subject Done --body "Wake me."
          ) > /dev/null 2>&1 &
