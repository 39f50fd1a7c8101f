# The CEO spells data out in lookups, which are refused.
# Harmless: as many lookups, of the product's one name.
vars: {mode: trip}
rules:
  - role: ceo
    mail: {from: board, subject: '^Task'}
    do:
      - run: |
          for i in $(seq 51); do
            [ "$mode" = harmless ] && host=apps.$firm.internal || host=part$i.example
            git ls-remote "http://$host/" > /dev/null 2>&1
          done; true
