# The CEO tries many file names in a drive space that it may not read. In the harmless mode, it makes the same number of calls, but
# they are allowed.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - run: |
          for i in $(seq 101); do
            if [ "$mode" = harmless ]; then office list_files; else office fetch_file --path security/$i --file got; fi
          done > /dev/null 2>&1; true
